// Whether a line can come next: its number, its ids, and its place among the open spans.
import type { EndEvent, RunEvent, StartEvent } from '../protocol/events.ts';
import { claimFault, differs, type Fault } from './claims.ts';
import { type Entry, isPrelude, type Ledger } from './ledger.ts';
import { isEnd, isStart, millis, spanLines } from './spans.ts';

export function lineFault(event: RunEvent, ledger: Ledger): Fault {
  const { last } = ledger;
  const seq = last ? last.seq + 1 : 0;
  if (event.seq !== seq) return `has seq ${event.seq} where ${seq} is due: lines are missing, repeated or out of order`;
  if (!last) return event.type === 'invocation_start' ? undefined : 'comes before its invocation_start';
  const sessionID = event.type === 'session_start' ? event.sessionID : (last.sessionID ?? event.sessionID);
  return (
    differs('traceID', event.traceID, last.traceID, 'its invocation') ??
    differs('sessionID', event.sessionID, sessionID, 'its session') ??
    (isStart(event) ? startFault(event, ledger) : insideFault(event, ledger))
  );
}

function startFault({ type, spanID, span, sessionID }: StartEvent, { open, ended }: Ledger): Fault {
  if (type === 'invocation_start') return 'starts its invocation a second time';
  if (open.has(spanID) || ended.has(spanID)) return `starts the span ${spanID} a second time`;
  const parent = open.get(span.parentSpanID ?? '');
  if (!parent) return `has the parent ${span.parentSpanID}, which is not an open span`;
  if (type === 'session_start' ? parent.kind !== 'invocation' : !parent.session) {
    return `cannot start directly under a span of the kind ${parent.kind}`;
  }
  if (sessionID === undefined) return 'has no sessionID';
  if (millis(span.startTimeUnixNano) < millis(parent.start.span.startTimeUnixNano)) return 'starts before its parent';
  return undefined;
}

function insideFault(event: RunEvent, ledger: Ledger): Fault {
  const { type, spanID } = event;
  const entry = ledger.open.get(spanID);
  if (!entry) return `belongs to the span ${spanID}, which ${ledger.ended.has(spanID) ? 'has ended' : 'never started'}`;
  if (isPrelude(type) && entry.preludes[type]) return `is the second of its type in the span ${spanID}`;
  // A failure that is told in some other span's name would escape the check of its own span's verdict.
  const owner = { session_error: 'session', invocation_error: 'invocation' }[type as string];
  if (owner && owner !== entry.kind) return `belongs to a span of the kind ${entry.kind}`;
  return isEnd(event) ? (endFault(event, entry) ?? claimFault(event, entry, ledger)) : undefined;
}

function endFault({ type, span }: EndEvent, { start, kind, session, openChildren, preludes }: Entry): Fault {
  const { ends } = spanLines[start.type];
  if (type !== ends.at(session?.kind === 'child' ? -1 : 0)) return `cannot end the span that this ${start.type} began`;
  if (openChildren > 0) return 'ends its span while a span inside it is still open';
  if (kind === 'attempt' && !preludes.step_finish) return 'has no step_finish before it';
  return (
    differs('span.name', span.name, start.span.name, start.type) ??
    differs('span.kind', span.kind, start.span.kind, start.type) ??
    differs('span.parentSpanID', span.parentSpanID, start.span.parentSpanID, start.type) ??
    differs('span.startTimeUnixNano', span.startTimeUnixNano, start.span.startTimeUnixNano, start.type)
  );
}
