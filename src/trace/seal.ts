// Ends a stream whose writer cannot, with the lines that the writer would have used.
import type { Facts, SessionFacts } from '../core/facts.ts';
import { Feed } from '../core/feed.ts';
import { parseParent, readResource } from '../core/resource.ts';
import { Scope } from '../core/scope.ts';
import { Secrets } from '../core/secrets.ts';
import { endEvents, invocationEndEvents } from '../core/span-events.ts';
import { InvocationTracer } from '../core/tracer.ts';
import { endAttributes, readVerdict } from '../core/verdict.ts';
import type { EventBody, RunEvent, StartEvent } from '../protocol/events.ts';
import { Failure, type FailureReason } from '../protocol/failure.ts';
import { singleCallUsage, unknownCounts } from '../protocol/usage.ts';
import type { Env } from '../util/env.ts';
import { type Entry, isPrelude, Ledger } from './ledger.ts';

/** What stands in for the first line of a run that never wrote one. */
export interface Unstarted {
  invocationID: string;
  command: string;
  traceparent?: string | undefined;
  env?: Env;
}

/** The lines that make `events` a whole stream that ends in `failure`. There are none if it is whole already. */
export function seal(events: Iterable<RunEvent>, failure: Failure, fallback: Unstarted): RunEvent[] {
  const ledgers = new Map<string, Ledger>();
  for (const event of events) {
    const ledger = ledgers.get(event.invocationID) ?? new Ledger();
    ledgers.set(event.invocationID, ledger);
    ledger.add(event, event.seq + 1);
  }
  if (ledgers.size === 0) return neverStarted(failure, fallback);
  return [...ledgers.values()].flatMap((ledger) => sealLedger(ledger, failure));
}

const bareRoot = { kind: 'invocation', resource: {}, attributes: {}, sideEffects: false, denials: 0 } as const;

function neverStarted(failure: Failure, { invocationID, command, traceparent, env = {} }: Unstarted): RunEvent[] {
  const lines: RunEvent[] = [];
  const feed = new Feed([{ write: (event) => void lines.push(event) }], new Secrets(), invocationID);
  const parent = parseParent(traceparent);
  const root = new Scope(
    { ...bareRoot, command, resource: readResource(env), traceFlags: parent?.traceFlags ?? 1, phase: 'bootstrap' },
    new InvocationTracer(feed, { parent, capturesContent: false }),
  );
  root.abort(failure);
  root.close();
  return lines;
}

/** The same for a reader that has kept one invocation's ledger, and not its events. */
export function sealLedger(ledger: Ledger, failure: Failure): RunEvent[] {
  const { schemaVersion, invocationID, traceID, sessionID, timestamp } = ledger.last!;
  const open = [...ledger.open.values()];
  // Spans end at the last sign of life, however much later the death is noticed.
  const ended = Math.ceil(open.reduce((time, { latest }) => Math.max(time, latest), timestamp)) + 1;
  const lines: RunEvent[] = [];
  for (const entry of open.toReversed()) {
    const { spanID } = entry.start;
    for (const { type, ...fields } of endOf(entry, ledger, failure, `${ended}000000`)) {
      // The writer may have died between two of a span's end lines.
      if (isPrelude(type) && entry.preludes[type]) continue;
      const seq = ledger.last!.seq + 1;
      const envelope = { timestamp: Date.now(), schemaVersion, seq, invocationID, traceID, spanID, sessionID };
      const line = { type, ...envelope, ...fields } as RunEvent;
      ledger.add(line, seq + 1);
      lines.push(line);
    }
  }
  return lines;
}

function endOf(entry: Entry, ledger: Ledger, cause: Failure, endTimeUnixNano: string): EventBody[] {
  const { start, session } = entry;
  // The first cause wins: a session that had begun to tell of its own failure keeps it.
  const told = entry.preludes.error?.error;
  const failure = told ? new Failure(told.name as FailureReason, told.data.message) : cause;
  const facts = factsOf(start, ledger);
  const usage = facts.kind === 'attempt' ? singleCallUsage(unknownCounts, null) : entry.usage;
  const { status, attributes } = endAttributes(facts.kind, failure, usage);
  const span = { ...start.span, endTimeUnixNano, status, attributes: { ...start.span.attributes, ...attributes } };
  const ending = { verdict: readVerdict(facts.kind, span, usage), failure };
  if (facts.kind === 'invocation')
    return invocationEndEvents(facts, ending, ledger.failedSession?.reason === cause.reason);
  const place = {
    session: factsOf(session!.start, ledger) as SessionFacts,
    nextSequenceNum: () => session!.sequenceNum,
  };
  return endEvents(facts, ending, place);
}

/** As much as a start line tells. */
function factsOf(start: StartEvent, { denials, last }: Ledger): Facts {
  switch (start.type) {
    case 'invocation_start': {
      // A tool may have run whose lines were never stored.
      const phase = last?.sessionID ? 'session' : 'bootstrap';
      return { ...bareRoot, command: '', traceFlags: start.traceFlags, phase, sideEffects: true, denials };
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
  }
}
