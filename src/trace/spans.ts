// Which lines start and end each kind of span.
import type { EndEvent, RunEvent, StartEvent } from '../protocol/events.ts';

export const spanLines = {
  invocation_start: { kind: 'invocation', ends: ['invocation_complete'] },
  session_start: { kind: 'session', ends: ['session_complete'] },
  subagent_start: { kind: 'child', ends: ['subagent_complete'] },
  step_start: { kind: 'attempt', ends: ['message_complete', 'subagent_message_complete'] },
  tool_start: { kind: 'tool', ends: ['tool_use'] },
  compaction_start: { kind: 'compaction', ends: ['compaction_complete'] },
} as const satisfies Record<StartEvent['type'], { kind: string; ends: EndEvent['type'][] }>;

export type SpanKind = (typeof spanLines)[StartEvent['type']]['kind'];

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
