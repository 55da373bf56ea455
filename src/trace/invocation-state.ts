import { CheckRound } from '../core/check-round.ts';
import type { EndEvent, EventOf, RunEvent, StartEvent } from '../protocol/events.ts';
import type { Reason } from '../protocol/reasons.ts';
import { addUsage, noUsage, type Usage } from '../protocol/usage.ts';
import { isEnd, isStart, millis, type SpanKind, spanLines } from './spans.ts';

/** The lines that a span writes just before its end line. */
const CLOSING_LINES = ['step_finish', 'error', 'session_error', 'invocation_error'] as const;
type ClosingLine = (typeof CLOSING_LINES)[number];

const MUTATING_TOOLS = new Set(['edit', 'write', 'move', 'delete', 'apply_patch', 'bash']);

export const isClosingLine = (type: string): type is ClosingLine => CLOSING_LINES.includes(type as ClosingLine);

/** A span that has started and not ended. */
export interface SpanState {
  readonly start: StartEvent;
  readonly kind: SpanKind;
  readonly parent: SpanState | undefined;
  /** The session, root or child, that this span is or is in. */
  session: SpanState | undefined;
  openChildren: number;
  /** The total usage of the children that have ended. */
  usage: Usage;
  /** Its own start, or the latest end among its children. */
  latest: number;
  closingLines: { [Type in ClosingLine]?: EventOf<Type> };
  /** The last model attempt among its direct children, not counting side calls. */
  lastAttempt?: { line: number; reason: Reason; finish: string | undefined };
  /** For a session, the `sequenceNum` of its next line. */
  sequenceNum: number;
}

/** The state of one invocation after the lines so far. For a span that has ended, it keeps only the id. */
export class InvocationState {
  /** In the order they started, so a parent comes before its children. */
  readonly open = new Map<string, SpanState>();
  readonly ended = new Set<string>();
  last: RunEvent | undefined;
  denials = 0;
  queuedMs: number | undefined;
  failedSession: { line: number; reason: Reason } | undefined;
  /** The line on which a tool that changes things first succeeded. */
  sideEffect: number | undefined;
  /** The line on which an MCP tool first succeeded. A private checkout does not hold its effects. */
  outsideEffect: number | undefined;
  readonly checks: CheckRound = new CheckRound();
  readonly #mcpTools = new Set<string>();

  add(event: RunEvent, line: number): void {
    this.last = event;
    if (isStart(event)) return this.#start(event);
    const entry = this.open.get(event.spanID);
    if (!entry) return;
    if ('sequenceNum' in event && entry.session) entry.session.sequenceNum = event.sequenceNum + 1;
    if (isEnd(event)) this.#end(entry, event, line);
    else if (isClosingLine(event.type)) entry.closingLines = { ...entry.closingLines, [event.type]: event };
    else if (event.type === 'permission_rejected') this.denials++;
    else if (event.type === 'tool_catalog') {
      for (const { name, source } of event.tools) if (source === 'mcp') this.#mcpTools.add(name);
    }
  }

  #start(start: StartEvent): void {
    const { kind } = spanLines[start.type];
    const parent = this.open.get(start.span.parentSpanID ?? '');
    const entry: SpanState = {
      start,
      kind,
      parent,
      session: parent?.session,
      openChildren: 0,
      usage: noUsage,
      latest: millis(start.span.startTimeUnixNano),
      closingLines: {},
      sequenceNum: 0,
    };
    if (kind === 'session' || kind === 'child') entry.session = entry;
    if (parent) parent.openChildren++;
    this.open.set(start.spanID, entry);
  }

  #end({ parent }: SpanState, end: EndEvent, line: number): void {
    this.open.delete(end.spanID);
    this.ended.add(end.spanID);
    if (!parent) return;
    parent.openChildren--;
    parent.usage = addUsage(parent.usage, end.usage);
    parent.latest = Math.max(parent.latest, millis(end.span.endTimeUnixNano));
    const reason = end.terminalReason;
    if (end.type === 'message_complete' || end.type === 'subagent_message_complete') {
      if (!end.side) parent.lastAttempt = { line, reason, finish: end.finish };
    } else if (end.type === 'session_complete' && reason !== 'completed') {
      this.failedSession ??= { line, reason };
    } else if (end.type === 'queue_complete') {
      this.queuedMs = end.durationMs;
    } else if (end.type === 'check_complete') {
      this.checks.add(end, reason === 'completed');
    } else if (end.type === 'tool_use' && reason === 'completed') {
      const isMcp = this.#mcpTools.has(end.part.tool);
      if (isMcp) this.outsideEffect ??= line;
      if (isMcp || MUTATING_TOOLS.has(end.part.tool)) this.sideEffect ??= line;
    }
  }
}
