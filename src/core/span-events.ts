// The lines that mirror the start and the end of each kind of span.
import type { Envelope, EventBody, EventOf, OpenSpan, Verdict } from '../protocol/events.ts';
import type { Failure } from '../protocol/failure.ts';
import { exitCodeFor, reasons, TEMPORARY_FAILURE } from '../protocol/reasons.ts';
import { toTokenBuckets } from '../protocol/usage.ts';
import type { AttemptFacts, CommandFacts, Facts, InvocationFacts, SessionFacts, ToolFacts } from './facts.ts';

/** The session that a span belongs to. */
export interface SessionPosition {
  session: SessionFacts;
  nextSequenceNum(): number;
}

export interface SpanEnding {
  verdict: Verdict;
  failure: Failure | undefined;
}

/** `position` is asked only for a span that is always in a session. */
export function startEvent(facts: Facts, span: OpenSpan, position: () => SessionPosition): EventBody {
  switch (facts.kind) {
    case 'invocation': {
      const { resource, traceFlags, traceState, labels } = facts;
      return {
        type: 'invocation_start',
        resource,
        traceFlags,
        ...(traceState && { traceState }),
        ...(labels && { labels }),
        span,
      };
    }
    case 'session': {
      const { sessionID, agent, model, permissions, child } = facts;
      return child
        ? { type: 'subagent_start', subagentSessionID: sessionID, ...child, agent, span }
        : { type: 'session_start', model, agent, permissions, span };
    }
    case 'attempt': {
      const { sessionID } = position().session;
      const { messageID } = facts;
      return {
        type: 'step_start',
        part: { id: `prt_${messageID}_start`, type: 'step-start', messageID, sessionID },
        span,
      };
    }
    case 'tool': {
      const { sessionID } = position().session;
      const { tool, callID, input, background } = facts;
      const state = { status: 'running', input } as const;
      const part = { id: toolPartID(span, callID), type: 'tool', tool, callID, sessionID, state } as const;
      return { type: 'tool_start', part, background, span };
    }
    case 'compaction':
      return { type: 'compaction_start', sourceSessionID: position().session.sessionID, trigger: facts.trigger, span };
    case 'mcp':
      return { type: 'mcp_start', server: facts.link.server, span };
    case 'queue':
      return { type: 'queue_start', span };
    case 'check':
      return { type: 'check_start', command: facts.command, round: facts.round, variant: facts.variant, span };
    case 'setup':
      return { type: 'setup_start', command: facts.command, span };
    case 'hook':
      return { type: 'hook_start', event: facts.event, command: facts.command, span };
  }
}

/** The events that report the end of a span below the root. */
export function endEvents(
  facts: Exclude<Facts, InvocationFacts>,
  ending: SpanEnding,
  position: () => SessionPosition,
): EventBody[] {
  switch (facts.kind) {
    case 'session':
      return sessionEnd(facts, ending);
    case 'attempt':
      return attemptEnd(facts, ending, position().session);
    case 'tool':
      return [toolEnd(facts, ending, position())];
    case 'compaction': {
      const fields = { sourceSessionID: position().session.sessionID, summary: facts.summary, ...errorField(ending) };
      return [{ type: 'compaction_complete', ...fields, ...ending.verdict }];
    }
    case 'mcp':
      return [{ type: 'mcp_complete', server: facts.link.server, ...errorField(ending), ...ending.verdict }];
    case 'queue':
      return [{ type: 'queue_complete', ...errorField(ending), ...ending.verdict }];
    case 'check':
      return [{ type: 'check_complete', round: facts.round, variant: facts.variant, ...commandFields(facts, ending) }];
    case 'setup':
      return [{ type: 'setup_complete', ...commandFields(facts, ending) }];
    case 'hook':
      return [{ type: 'hook_complete', event: facts.event, decision: facts.decision, ...commandFields(facts, ending) }];
  }
}

function commandFields(
  { command, exitCode = null, output = '' }: CommandFacts,
  ending: SpanEnding,
): Omit<EventOf<'setup_complete'>, keyof Envelope | 'type'> {
  return { command, exitCode, output, ...errorField(ending), ...ending.verdict };
}

function errorField({ failure }: SpanEnding): { error?: { message: string; code?: string } } {
  return failure ? { error: { message: failure.message, ...(failure.code && { code: failure.code }) } } : {};
}

/** The root span's last lines. `reported` says that a session has already written a line for this failure. */
export function invocationEndEvents(facts: InvocationFacts, ending: SpanEnding, reported: boolean): EventBody[] {
  const { verdict, failure } = ending;
  const { phase, sideEffects, denials, output, notReviewed, checks, changes, privateCheckout, labels } = facts;
  const exitCode = exitCodeFor(verdict.span.status, verdict.terminalReason);
  const last: EventBody = {
    type: 'invocation_complete',
    exitCode,
    retryable: exitCode === TEMPORARY_FAILURE,
    sideEffects: sideEffects || verdict.terminalReason === 'lost',
    denials,
    text: facts.text ?? '',
    ...(!failure && output !== undefined && { output }),
    ...(facts.agentExitCode !== undefined && { agentExitCode: facts.agentExitCode }),
    ...(facts.queuedMs !== undefined && { queuedMs: facts.queuedMs }),
    ...(notReviewed && { notReviewed }),
    ...(checks && { checks }),
    ...(changes && { changes }),
    ...(privateCheckout && { privateCheckout }),
    ...(labels && { labels }),
    ...errorField(ending),
    ...verdict,
  };
  if (!failure || reported) return [last];
  const general =
    failure.reason === 'invalid_input' && phase === 'validation' ? 'INVALID_ARGUMENTS' : `${phase}_FAILED`;
  const code = failure.code?.startsWith('INVOCATION_') ? failure.code : `INVOCATION_${general.toUpperCase()}`;
  return [{ type: 'invocation_error', phase, message: failure.message, code }, last];
}

function sessionEnd({ sessionID, child, text = '' }: SessionFacts, { verdict, failure }: SpanEnding): EventBody[] {
  const lines: EventBody[] = [];
  if (failure) {
    const { reason, message, code } = failure;
    const data = { message, ...(/^[3-5]\d\d$/.test(code ?? '') && { statusCode: Number(code) }) };
    lines.push({ type: 'error', error: { name: reason, data }, sourceSessionID: sessionID });
    if (!child) lines.push({ type: 'session_error', reason: reasons[reason].session ?? 'unknown', message, code });
  }
  const fields = { text, error: failure?.message ?? null, ...verdict };
  lines.push(
    child
      ? { type: 'subagent_complete', subagentSessionID: sessionID, parentSessionID: child.parentSessionID, ...fields }
      : { type: 'session_complete', ...fields },
  );
  return lines;
}

function attemptEnd(facts: AttemptFacts, ending: SpanEnding, { sessionID, agent, child }: SessionFacts): EventBody[] {
  const { messageID, modelID, providerID, finish, rawFinish, contextWindow: limit } = facts;
  const { usage } = ending.verdict;
  const tokens = toTokenBuckets(usage);
  const fields = {
    messageID,
    modelID,
    providerID,
    agent,
    finish,
    rawFinish,
    ...(facts.side && { side: true }),
    usageStatus: usage.status,
    tokens,
    cost: facts.cost ?? null,
    context: tokens && limit ? { used: tokens.total, limit, ratio: tokens.total / limit } : null,
    ...(ending.failure && facts.text && { partialText: facts.text }),
    ...errorField(ending),
    ...ending.verdict,
  };
  const totals = { reason: finish ?? (ending.failure ? 'error' : 'unknown'), tokens, cost: usage.costUSD };
  const family = child && { subagentSessionID: sessionID, parentSessionID: child.parentSessionID };
  return [
    {
      type: 'step_finish',
      part: { id: `prt_${messageID}_finish`, type: 'step-finish', messageID, sessionID, ...totals },
    },
    family ? { type: 'subagent_message_complete', ...family, ...fields } : { type: 'message_complete', ...fields },
  ];
}

function toolEnd(facts: ToolFacts, { verdict, failure }: SpanEnding, position: SessionPosition): EventBody {
  const { tool, callID, input, output } = facts;
  // aictrl's consumers read a command's output from the metadata.
  const metadata = { ...facts.metadata, ...(tool === 'bash' && output !== undefined && { output }) };
  const start = Number(verdict.span.startTimeUnixNano.slice(0, -6));
  const result = failure
    ? ({ status: 'error', error: failure.message } as const)
    : ({ status: 'completed', output } as const);
  const state = {
    ...result,
    title: findTitle(input),
    input,
    metadata,
    time: { start, end: start + verdict.durationMs },
  };
  const id = toolPartID(verdict.span, callID);
  const part = { id, type: 'tool', tool, callID, sessionID: position.session.sessionID, state } as const;
  return { type: 'tool_use', part, sequenceNum: position.nextSequenceNum(), ...verdict };
}

/** Some providers use a call's id again in a later turn. */
function toolPartID({ startTimeUnixNano }: OpenSpan, callID: string): string {
  return `prt_${startTimeUnixNano}_${callID}`;
}

/** The argument that best says what a call is about. */
function findTitle(input: unknown): string {
  const { description, filePath, pattern, url, name, command } = Object(input) as Record<string, unknown>;
  return [description, filePath, pattern, url, name, command].find((value) => typeof value === 'string') ?? '';
}
