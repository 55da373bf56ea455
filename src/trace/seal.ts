// Ends a stream whose writer cannot, with the lines that the writer would have used.
import { jobAttributes } from '../core/attributes.ts';
import type { Facts, SessionFacts } from '../core/facts.ts';
import { Feed } from '../core/feed.ts';
import { readResource } from '../core/resource.ts';
import { Scope } from '../core/scope.ts';
import { Secrets } from '../core/secrets.ts';
import { endEvents, invocationEndEvents } from '../core/span-events.ts';
import { parseParent } from '../core/trace-context.ts';
import { InvocationTracer } from '../core/tracer.ts';
import { endAttributes, readVerdict } from '../core/verdict.ts';
import type { EventBody, RunEvent, StartEvent } from '../protocol/events.ts';
import { Failure, type FailureReason } from '../protocol/failure.ts';
import { singleCallUsage, unknownCounts } from '../protocol/usage.ts';
import type { Env } from '../util/env.ts';
import { InvocationState, isClosingLine, type SpanState } from './invocation-state.ts';

/** What `seal` needs to write the stream of a run that never wrote a line. */
export interface UnstartedRun {
  invocationID: string;
  command: string;
  traceparent?: string | undefined;
  /** The caller's `tracestate`, if it may be passed on. */
  traceState?: string | undefined;
  env?: Env;
  /** As for `invoke`. */
  tenant?: string | undefined;
  labels?: Record<string, string> | undefined;
  /** As for `invoke`. The wait ends in the run's failure. */
  queuedAt?: number | undefined;
}

/** The lines that make `events` a whole stream that ends in `failure`. There are none if it is whole already. */
export function seal(events: Iterable<RunEvent>, failure: Failure, fallback: UnstartedRun): RunEvent[] {
  const invocations = new Map<string, InvocationState>();
  for (const event of events) {
    const invocation = invocations.get(event.invocationID) ?? new InvocationState();
    invocations.set(event.invocationID, invocation);
    invocation.add(event, event.seq + 1);
  }
  if (invocations.size === 0) return neverStarted(failure, fallback);
  return [...invocations.values()].flatMap((invocation) => sealInvocation(invocation, failure));
}

const bareRoot = { kind: 'invocation', resource: {}, attributes: {}, sideEffects: false, denials: 0 } as const;

function neverStarted(failure: Failure, run: UnstartedRun): RunEvent[] {
  const { invocationID, command, traceparent, traceState, env = {}, tenant, labels, queuedAt } = run;
  const lines: RunEvent[] = [];
  const feed = new Feed([{ write: (event) => void lines.push(event) }], new Secrets(), invocationID);
  const parent = parseParent(traceparent);
  const traceFlags = parent?.traceFlags ?? 1;
  const resource = readResource(env);
  const root = new Scope(
    { ...bareRoot, command, tenant, labels, queuedAt, resource, traceFlags, traceState, phase: 'bootstrap' },
    new InvocationTracer(feed, { parent, capturesContent: false }),
  );
  root.abort(failure);
  root.recordQueueWait();
  root.close();
  return lines;
}

/** Like `seal`, for a reader that has kept the state of one invocation and not its events. */
export function sealInvocation(invocation: InvocationState, failure: Failure): RunEvent[] {
  const { schemaVersion, invocationID, traceID, sessionID, timestamp } = invocation.last!;
  const open = [...invocation.open.values()];
  // Spans end at the last sign of life, however much later the death is noticed.
  const ended = Math.ceil(open.reduce((time, { latest }) => Math.max(time, latest), timestamp)) + 1;
  const lines: RunEvent[] = [];
  for (const entry of open.toReversed()) {
    const { spanID } = entry.start;
    for (const { type, ...fields } of buildEndEvents(entry, invocation, failure, `${ended}000000`)) {
      // The writer may have died between two of a span's end lines.
      if (isClosingLine(type) && entry.closingLines[type]) continue;
      const seq = invocation.last!.seq + 1;
      const envelope = { timestamp: Date.now(), schemaVersion, seq, invocationID, traceID, spanID, sessionID };
      const line = { type, ...envelope, ...fields } as RunEvent;
      invocation.add(line, seq + 1);
      lines.push(line);
    }
  }
  return lines;
}

function buildEndEvents(
  entry: SpanState,
  invocation: InvocationState,
  cause: Failure,
  endTimeUnixNano: string,
): EventBody[] {
  const { start, session } = entry;
  // The first cause wins: a session that had begun to report its own failure keeps it.
  const reported = entry.closingLines.error?.error;
  const failure = reported ? new Failure(reported.name as FailureReason, reported.data.message) : cause;
  const facts = rebuildFacts(start, invocation);
  const usage = facts.kind === 'attempt' ? singleCallUsage(unknownCounts, null) : entry.usage;
  const { status, attributes } = endAttributes(facts.kind, failure, usage);
  const job = facts.kind === 'invocation' && jobAttributes(facts);
  const span = {
    ...start.span,
    endTimeUnixNano,
    status,
    attributes: { ...start.span.attributes, ...job, ...attributes },
  };
  const ending = { verdict: readVerdict(facts.kind, span, usage), failure };
  if (facts.kind === 'invocation')
    return invocationEndEvents(facts, ending, invocation.failedSession?.reason === cause.reason);
  return endEvents(facts, ending, () => ({
    session: rebuildFacts(session!.start, invocation) as SessionFacts,
    nextSequenceNum: () => session!.sequenceNum,
  }));
}

/** Rebuilds a span's facts, as far as its start line gives them. */
function rebuildFacts(start: StartEvent, { denials, last, checks, queuedMs }: InvocationState): Facts {
  switch (start.type) {
    case 'invocation_start': {
      // A tool may have run whose lines were never stored.
      const phase = last?.sessionID ? 'session' : 'bootstrap';
      const { traceFlags, labels } = start;
      return {
        ...bareRoot,
        command: '',
        traceFlags,
        labels,
        phase,
        sideEffects: true,
        denials,
        queuedMs,
        checks: checks.results,
      };
    }
    case 'session_start':
      return { ...start, kind: 'session', sessionID: start.sessionID! };
    case 'subagent_start': {
      const { agent, subagentSessionID: sessionID } = start;
      return { kind: 'session', sessionID, agent, model: '', permissions: [], child: start };
    }
    case 'step_start': {
      const system = String(start.span.attributes['gen_ai.provider.name']);
      const modelID = String(start.span.attributes['gen_ai.request.model']);
      return { kind: 'attempt', messageID: start.part.messageID, providerID: system, system, modelID, text: '' };
    }
    case 'tool_start': {
      const { tool, callID, state } = start.part;
      return { kind: 'tool', tool, callID, input: state.input, known: true, background: start.background };
    }
    case 'compaction_start':
      return { kind: 'compaction', trigger: start.trigger };
    case 'mcp_start':
      return { kind: 'mcp', link: { server: start.server } };
    case 'queue_start':
      return { kind: 'queue' };
    case 'check_start':
      return { ...start, kind: 'check' };
    case 'setup_start':
      return { ...start, kind: 'setup' };
    case 'hook_start':
      return { ...start, kind: 'hook' };
  }
}
