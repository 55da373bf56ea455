// Which lines start and end each kind of span, and where it may stand.
import type { EndEvent, RunEvent, StartEvent } from '../protocol/events.ts';

interface SpanLines {
  kind: string;
  /** If there are two, the second is for a span in a child session. */
  ends: EndEvent['type'][];
  /** The kinds that its parent may have. Without this, it may stand anywhere inside a session. */
  parents?: string[];
}

/** For each event that starts a span: the span's kind, the events that may end it, and its possible parents. */
export const spanLines = {
  invocation_start: { kind: 'invocation', ends: ['invocation_complete'], parents: [] },
  session_start: { kind: 'session', ends: ['session_complete'], parents: ['invocation'] },
  subagent_start: { kind: 'child', ends: ['subagent_complete'] },
  step_start: { kind: 'attempt', ends: ['message_complete', 'subagent_message_complete'] },
  tool_start: { kind: 'tool', ends: ['tool_use'] },
  compaction_start: { kind: 'compaction', ends: ['compaction_complete'] },
  queue_start: { kind: 'queue', ends: ['queue_complete'], parents: ['invocation'] },
  mcp_start: { kind: 'mcp', ends: ['mcp_complete'], parents: ['invocation', 'tool'] },
  check_start: { kind: 'check', ends: ['check_complete'], parents: ['invocation', 'session'] },
  setup_start: { kind: 'setup', ends: ['setup_complete'], parents: ['invocation', 'session', 'check'] },
  hook_start: { kind: 'hook', ends: ['hook_complete'], parents: ['invocation', 'session', 'child', 'tool'] },
} as const satisfies Record<StartEvent['type'], SpanLines>;

export type SpanKind = (typeof spanLines)[StartEvent['type']]['kind'];

/** Whether the span that this line starts may stand directly beneath a span of that kind. */
export function mayStartUnder(type: StartEvent['type'], parent: SpanKind, inSession: boolean): boolean {
  const { parents }: SpanLines = spanLines[type];
  return parents?.includes(parent) ?? inSession;
}

const startTypes = new Set<string>(Object.keys(spanLines));
const endTypes = new Set<string>(Object.values(spanLines).flatMap(({ ends }) => ends));

export const isStart = (event: RunEvent): event is StartEvent => startTypes.has(event.type);
export const isEnd = (event: RunEvent): event is EndEvent => endTypes.has(event.type);

/** Milliseconds since 1970. The rounding, of under a microsecond, never reverses the order of two times. */
export const millis = (unixNano: string): number => Number(unixNano) / 1e6;

/** What the end line of a failed span says went wrong. */
export function failureMessage(end: EndEvent): string | undefined {
  if (end.type === 'tool_use') return end.part.state.error;
  return typeof end.error === 'string' ? end.error : end.error?.message;
}
