// The verifier's rules. The first half checks that a line can come next: its number, its ids and its place among the
// open spans. The second half checks an end line against its own fields and the lines before it.
import type { EndEvent, EventOf, RunEvent, RunResult, StartEvent } from '../protocol/events.ts';
import { exitCodeFor, reasons, TEMPORARY_FAILURE } from '../protocol/reasons.ts';
import { singleCallUsage, toTokenBuckets, type Usage } from '../protocol/usage.ts';
import { type InvocationState, isClosingLine, type SpanState } from './invocation-state.ts';
import { failureMessage, isEnd, isStart, mayStartUnder, millis, spanLines } from './spans.ts';

/** What is wrong with this line, given the lines before it. Undefined if nothing is. */
export function findLineFault(event: RunEvent, invocation: InvocationState): Fault {
  const { last } = invocation;
  const seq = last ? last.seq + 1 : 0;
  if (event.seq !== seq) return `has seq ${event.seq} where ${seq} is due: lines are missing, repeated or out of order`;
  if (!last) return event.type === 'invocation_start' ? undefined : 'comes before its invocation_start';
  const sessionID = event.type === 'session_start' ? event.sessionID : (last.sessionID ?? event.sessionID);
  return (
    differs('traceID', event.traceID, last.traceID, 'its invocation') ??
    differs('sessionID', event.sessionID, sessionID, 'its session') ??
    (isStart(event) ? startFault(event, invocation) : insideFault(event, invocation))
  );
}

function startFault({ type, spanID, span, sessionID }: StartEvent, { open, ended }: InvocationState): Fault {
  if (type === 'invocation_start') return 'starts its invocation a second time';
  if (open.has(spanID) || ended.has(spanID)) return `starts the span ${spanID} a second time`;
  const parent = open.get(span.parentSpanID ?? '');
  if (!parent) return `has the parent ${span.parentSpanID}, which is not an open span`;
  if (!mayStartUnder(type, parent.kind, parent.session !== undefined)) {
    return `cannot start directly under a span of the kind ${parent.kind}`;
  }
  if (sessionID === undefined && (parent.session || type === 'session_start')) return 'has no sessionID';
  if (millis(span.startTimeUnixNano) < millis(parent.start.span.startTimeUnixNano)) return 'starts before its parent';
  return undefined;
}

function insideFault(event: RunEvent, invocation: InvocationState): Fault {
  const { type, spanID } = event;
  const entry = invocation.open.get(spanID);
  if (!entry)
    return `belongs to the span ${spanID}, which ${invocation.ended.has(spanID) ? 'has ended' : 'never started'}`;
  if (isClosingLine(type) && entry.closingLines[type]) return `is the second of its type in the span ${spanID}`;
  // A failure that is told in some other span's name would escape the check of its own span's verdict.
  const owner = { session_error: 'session', invocation_error: 'invocation' }[type as string];
  if (owner && owner !== entry.kind) return `belongs to a span of the kind ${entry.kind}`;
  return isEnd(event) ? (endFault(event, entry) ?? contradictionFault(event, entry, invocation)) : undefined;
}

function endFault({ type, span }: EndEvent, { start, kind, session, openChildren, closingLines }: SpanState): Fault {
  const { ends } = spanLines[start.type];
  if (type !== ends.at(session?.kind === 'child' ? -1 : 0)) return `cannot end the span that this ${start.type} began`;
  if (openChildren > 0) return 'ends its span while a span inside it is still open';
  if (kind === 'attempt' && !closingLines.step_finish) return 'has no step_finish before it';
  return (
    differs('span.name', span.name, start.span.name, start.type) ??
    differs('span.kind', span.kind, start.span.kind, start.type) ??
    differs('span.parentSpanID', span.parentSpanID, start.span.parentSpanID, start.type) ??
    differs('span.startTimeUnixNano', span.startTimeUnixNano, start.span.startTimeUnixNano, start.type)
  );
}

/** What is wrong with a line, as words to follow its type. Undefined if nothing is. */
export type Fault = string | undefined;

/** The names are repeated here on purpose: a check that shared the writer's table would share its mistakes. */
const usageAttributes = Object.entries({
  status: 'truerun.usage.status',
  inputTokens: 'truerun.usage.input_tokens',
  outputTokens: 'truerun.usage.output_tokens',
  cacheReadTokens: 'truerun.usage.cache_read_tokens',
  cacheWriteTokens: 'truerun.usage.cache_write_tokens',
  reasoningTokens: 'truerun.usage.reasoning_tokens',
  costUSD: 'truerun.usage.cost_usd',
  costStatus: 'truerun.usage.cost_status',
  calls: 'truerun.usage.calls',
  callsWithoutUsage: 'truerun.usage.calls_without_usage',
} satisfies Record<keyof Usage, string>) as [keyof Usage, string][];

const FAILED_FINISHES = new Set(['error', 'content-filter']);

function differs(field: string, found: unknown, expected: unknown, because: string): Fault {
  if ((found ?? null) === (expected ?? null)) return undefined;
  const shown = (value: unknown): string => JSON.stringify(value ?? undefined) ?? 'absent';
  return `has ${field} ${shown(found)}, but ${because} makes it ${shown(expected)}`;
}

function attributeDiffers({ span }: EndEvent, name: string, expected: unknown, because: string): Fault {
  return differs(name, span.attributes[name], expected, because);
}

function contradictionFault(end: EndEvent, entry: SpanState, invocation: InvocationState): Fault {
  return (
    falseSuccess(end, entry, invocation) ??
    verdictFault(end, entry) ??
    timeFault(end, entry) ??
    usageFault(end, entry) ??
    ownFault(end, entry, invocation)
  );
}

/** Finds a span that reports success after a failure. This check comes first, so that it is the one reported. */
function falseSuccess(
  end: EndEvent,
  { kind, lastAttempt, closingLines }: SpanState,
  { failedSession, checks }: InvocationState,
): Fault {
  const succeeded = end.status === 'completed' || (end.type === 'invocation_complete' && end.exitCode === 0);
  if (!succeeded) return undefined;
  const claim = 'claims success, but';
  if (kind === 'attempt' && 'finish' in end && FAILED_FINISHES.has(end.finish ?? '')) {
    return `${claim} its message finished in ${end.finish}`;
  }
  if (lastAttempt && (kind === 'session' || kind === 'child')) {
    const { line, reason, finish } = lastAttempt;
    if (reason !== 'completed') return `${claim} its last message finished in error (${reason}, line ${line})`;
    if (finish === 'length') return `${claim} its last message was cut by length (line ${line})`;
  }
  if (kind === 'invocation' && failedSession) {
    return `${claim} its session finished in error (${failedSession.reason}, line ${failedSession.line})`;
  }
  if ((end.type === 'check_complete' || end.type === 'setup_complete') && end.exitCode !== 0) {
    return `${claim} its exitCode is ${end.exitCode}`;
  }
  const failedCheck = kind === 'invocation' && checks.results?.find(({ passed }) => !passed);
  if (failedCheck) return `${claim} the check ${JSON.stringify(failedCheck.command)} failed in its last round`;
  const reported = closingLines.invocation_error ?? closingLines.session_error ?? closingLines.error;
  return reported && `${claim} follows its own ${reported.type} line`;
}

function verdictFault(end: EndEvent, { kind }: SpanState): Fault {
  const reason = end.terminalReason;
  const failed = reason !== 'completed';
  const aborted = kind === 'attempt' && reasons[reason].stop === 'cancelled';
  const because = `the reason ${reason}`;
  return (
    differs('status', end.status, failed ? (aborted ? 'aborted' : 'error') : 'completed', because) ??
    differs('span.status', end.span.status, failed ? 'ERROR' : 'OK', because) ??
    attributeDiffers(end, 'truerun.terminal_reason', reason, because) ??
    attributeDiffers(end, 'error.type', failed ? reason : undefined, because) ??
    attributeDiffers(end, 'truerun.invocation.id', end.invocationID, 'its invocationID') ??
    (failed === (failureMessage(end) !== undefined) ? undefined : `has ${failed ? 'no' : 'an'} error, with ${because}`)
  );
}

function timeFault({ span, durationMs }: EndEvent, { latest }: SpanState): Fault {
  const ended = millis(span.endTimeUnixNano);
  if (ended < latest) return 'has an end time before its own start, or before the end of a span inside it';
  const measured = ended - millis(span.startTimeUnixNano);
  if (Math.abs(durationMs - measured) <= 1) return undefined;
  return differs('durationMs', durationMs, Math.round(measured), 'its span');
}

/** The usage of one call, worked out afresh from its counts and its cost. */
function restated({ status, costUSD, ...counts }: Usage): Usage {
  const cost = costUSD === null ? null : { input: costUSD, output: 0, cache: { read: 0, write: 0 } };
  return singleCallUsage(counts, cost, status === 'partial');
}

function usageFault(end: EndEvent, entry: SpanState): Fault {
  const { usage } = end;
  const { costUSD } = usage;
  const own = entry.kind === 'attempt' && usage.calls > 0;
  const expected = own ? restated(usage) : entry.usage;
  const because = own ? 'the rest of its usage' : 'the sum of the spans inside it';
  for (const [field, attribute] of usageAttributes) {
    // Dollars that are summed in another order differ in their last digits.
    const near = field === 'costUSD' && costUSD && Math.abs(costUSD - (expected.costUSD ?? 0)) <= costUSD * 1e-9;
    const fault =
      (near ? undefined : differs(`usage.${field}`, usage[field], expected[field], because)) ??
      attributeDiffers(end, attribute, usage[field], 'its usage');
    if (fault) return fault;
  }
  return undefined;
}

function ownFault(end: EndEvent, entry: SpanState, invocation: InvocationState): Fault {
  switch (end.type) {
    case 'invocation_complete':
      return (
        resultFault(end, entry, invocation) ??
        checksFault(end, invocation) ??
        labelsFault(end, entry) ??
        queueFault(end, invocation)
      );
    case 'session_complete':
    case 'subagent_complete':
      return sessionFault(end, entry);
    case 'message_complete':
    case 'subagent_message_complete':
      return (
        attributeDiffers(end, 'truerun.side_call', end.side, 'its side') ??
        differs('usageStatus', end.usageStatus, end.usage.status, 'its usage') ??
        differs('tokens.total', end.tokens?.total, toTokenBuckets(end.usage)?.total, 'its usage') ??
        attributeDiffers(end, 'gen_ai.usage.input_tokens', end.usage.inputTokens, 'its usage') ??
        attributeDiffers(end, 'gen_ai.usage.output_tokens', end.usage.outputTokens, 'its usage')
      );
    case 'tool_use':
      return differs('part.state.status', end.part.state.status, end.status, 'its status');
    case 'check_complete':
    case 'setup_complete':
    case 'hook_complete':
      return commandFault(end, entry);
    case 'compaction_complete':
    case 'queue_complete':
    case 'mcp_complete':
      return undefined;
  }
}

/** The command is not compared with the start line, since a key in it may have become known, and masked, meanwhile. */
function commandFault(end: EventOf<`${'check' | 'setup' | 'hook'}_complete`>, { start }: SpanState): Fault {
  const round = (event: RunEvent): number | undefined => ('round' in event ? event.round : undefined);
  return (
    differs('round', round(end), round(start), start.type) ??
    attributeDiffers(end, 'process.exit.code', end.exitCode, 'its exitCode')
  );
}

/** The two figures are rounded apart, so they may differ by one. */
function queueFault({ queuedMs }: RunResult, invocation: InvocationState): Fault {
  if (Math.abs((queuedMs ?? 0) - (invocation.queuedMs ?? 0)) <= 1) return undefined;
  return differs('queuedMs', queuedMs, invocation.queuedMs, 'its queue span');
}

function checksFault(result: RunResult, invocation: InvocationState): Fault {
  const { checks } = result;
  const expected = invocation.checks.results;
  const because = 'the last round of check spans';
  const count = (passed: boolean): number | undefined => checks?.filter((check) => check.passed === passed).length;
  const fields = ['command', 'passed', 'exitCode'] as const;
  return (
    differs('checks.length', checks?.length ?? 0, expected?.length ?? 0, because) ??
    expected
      ?.flatMap((check, at) =>
        fields.map((name) => differs(`checks[${at}].${name}`, checks![at]![name], check[name], because)),
      )
      .find(Boolean) ??
    attributeDiffers(result, 'truerun.checks.passed', count(true), 'its checks') ??
    attributeDiffers(result, 'truerun.checks.failed', count(false), 'its checks') ??
    attributeDiffers(result, 'truerun.changes.files', result.changes?.length, 'its changes') ??
    attributeDiffers(result, 'truerun.private_checkout', result.privateCheckout, 'its privateCheckout')
  );
}

/** Only the keys are compared with the first line, for the same reason as in `commandFault`. */
function labelsFault(result: RunResult, { start }: SpanState): Fault {
  const keys = (event: RunEvent): string =>
    Object.keys(('labels' in event && event.labels) || {})
      .toSorted()
      .join();
  return (
    differs('the label keys', keys(result), keys(start), start.type) ??
    Object.entries(result.labels ?? {})
      .map(([key, value]) => attributeDiffers(result, `truerun.label.${key}`, value, 'its labels'))
      .find(Boolean)
  );
}

function sessionFault(
  end: EventOf<'session_complete' | 'subagent_complete'>,
  { kind, closingLines }: SpanState,
): Fault {
  const reason = end.terminalReason;
  if (reason === 'completed') return undefined;
  const because = `the reason ${reason}`;
  const category = kind === 'session' ? (reasons[reason].session ?? 'unknown') : undefined;
  return (
    differs('the error.name before it', closingLines.error?.error.name, reason, because) ??
    differs('the session_error.reason before it', closingLines.session_error?.reason, category, because)
  );
}

function resultFault(result: RunResult, { closingLines }: SpanState, invocation: InvocationState): Fault {
  const { denials, failedSession } = invocation;
  const sideEffect = result.privateCheckout ? invocation.outsideEffect : invocation.sideEffect;
  const reason = result.terminalReason;
  if (reasons[reason].exit === undefined) return `has the reason ${reason}, which only a span below the root can have`;
  if (reason !== 'completed' && !failedSession && !closingLines.invocation_error) {
    return `has the reason ${reason}, but no session_error or invocation_error came before it`;
  }
  if (!result.sideEffects && (sideEffect || reason === 'lost')) {
    return `has sideEffects false, but ${sideEffect ? `the tool on line ${sideEffect} ran` : 'the run was lost'}`;
  }
  const exitCode = exitCodeFor(result.span.status, reason);
  const because = `the reason ${reason}`;
  return (
    differs('exitCode', result.exitCode, exitCode, because) ??
    attributeDiffers(result, 'process.exit.code', exitCode, because) ??
    attributeDiffers(result, 'truerun.agent.exit_code', result.agentExitCode, 'its agentExitCode') ??
    differs('retryable', result.retryable, exitCode === TEMPORARY_FAILURE, because) ??
    differs('denials', result.denials, denials, 'the number of permission_rejected lines')
  );
}
