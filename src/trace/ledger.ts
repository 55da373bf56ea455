import type { EndEvent, EventOf, RunEvent, StartEvent } from '../protocol/events.ts';
import type { Reason } from '../protocol/reasons.ts';
import { addUsage, noUsage, type Usage } from '../protocol/usage.ts';
import { isEnd, isStart, millis, type SpanKind, spanLines } from './spans.ts';

/** The lines that a span writes just before its end line. */
const PRELUDES = ['step_finish', 'error', 'session_error', 'invocation_error'] as const;
type Prelude = (typeof PRELUDES)[number];

export const isPrelude = (type: string): type is Prelude => PRELUDES.includes(type as Prelude);

/** A span that has started and not ended. */
export interface Entry {
  readonly start: StartEvent;
  readonly kind: SpanKind;
  readonly parent: Entry | undefined;
  /** The session, root or child, that this span is or is in. */
  session: Entry | undefined;
  openChildren: number;
  /** Of the children that have ended. */
  usage: Usage;
  /** Its own start, or the latest end among its children. */
  latest: number;
  preludes: { [Type in Prelude]?: EventOf<Type> };
  /** Among its direct children. */
  lastAttempt?: { line: number; reason: Reason; finish: string | undefined };
  /** Of a session: the `sequenceNum` that its next line has. */
  sequenceNum: number;
}

/** Where one invocation stands after the lines so far. Of a span that has ended it keeps only the id. */
export class Ledger {
  /** In the order they started, so a parent comes before its children. */
  readonly open = new Map<string, Entry>();
  readonly ended = new Set<string>();
  last: RunEvent | undefined;
  denials = 0;
  failedSession: { line: number; reason: Reason } | undefined;
  /** The line on which a tool that changes things first succeeded. */
  sideEffect: number | undefined;
  readonly #changers = new Set(['edit', 'write', 'bash']);

  add(event: RunEvent, line: number): void {
    this.last = event;
    if (isStart(event)) return this.#start(event);
    const entry = this.open.get(event.spanID);
    if (!entry) return;
    if ('sequenceNum' in event && entry.session) entry.session.sequenceNum = event.sequenceNum + 1;
    if (isEnd(event)) this.#end(entry, event, line);
    else if (isPrelude(event.type)) entry.preludes = { ...entry.preludes, [event.type]: event };
    else if (event.type === 'permission_rejected') this.denials++;
    else if (event.type === 'tool_catalog') {
      for (const { name, source } of event.tools) if (source === 'mcp') this.#changers.add(name);
    }
  }

  #start(start: StartEvent): void {
    const { kind } = spanLines[start.type];
    const parent = this.open.get(start.span.parentSpanID ?? '');
    const entry: Entry = {
      start,
      kind,
      parent,
      session: parent?.session,
      openChildren: 0,
      usage: noUsage,
      latest: millis(start.span.startTimeUnixNano),
      preludes: {},
      sequenceNum: 0,
    };
    if (kind === 'session' || kind === 'child') entry.session = entry;
    if (parent) parent.openChildren++;
    this.open.set(start.spanID, entry);
  }

  #end({ parent }: Entry, end: EndEvent, line: number): void {
    this.open.delete(end.spanID);
    this.ended.add(end.spanID);
    if (!parent) return;
    parent.openChildren--;
    parent.usage = addUsage(parent.usage, end.usage);
    parent.latest = Math.max(parent.latest, millis(end.span.endTimeUnixNano));
    const reason = end.terminalReason;
    if (end.type === 'message_complete' || end.type === 'subagent_message_complete') {
      parent.lastAttempt = { line, reason, finish: end.finish };
    } else if (end.type === 'session_complete' && reason !== 'completed') {
      this.failedSession ??= { line, reason };
    } else if (end.type === 'tool_use' && reason === 'completed' && this.#changers.has(end.part.tool)) {
      this.sideEffect ??= line;
    }
  }
}
