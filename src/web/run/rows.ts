// Which rows the conversation and the waterfall have. Both are flat lists, so that only those in sight need be drawn.
import type { Note, TraceSpan } from '../../trace/tree.ts';

export interface Row {
  key: string;
  span: TraceSpan;
  /** How far it is indented. */
  level: number;
  /** The row shows this note of its span, in place of the span. */
  note?: Note;
}

export const toRow = (span: TraceSpan, level: number = span.depth): Row => ({ key: span.id, span, level });

/** A run and its main session are the conversation itself, and have no row in it. */
export const isFrame = ({ kind }: TraceSpan): boolean => kind === 'invocation' || kind === 'session';

export function listWaterfallRows(spans: TraceSpan[], folded: ReadonlySet<TraceSpan>): Row[] {
  const rows: Row[] = [];
  let foldedDepth = Infinity;
  for (const span of spans) {
    if (span.depth > foldedDepth) continue;
    rows.push(toRow(span));
    foldedDepth = folded.has(span) ? span.depth : Infinity;
  }
  return rows;
}

/** What lies beneath a call is listed only while that call is open. A turn that only made calls is told by its calls. */
export function listConversationRows(
  roots: TraceSpan[],
  opened: ReadonlySet<TraceSpan>,
  selected: TraceSpan | undefined,
): Row[] {
  const rows: Row[] = [];
  // A loop, since a tree can be deeper than the call stack.
  const waiting = roots.map((root) => toRow(root, 0)).toReversed();
  for (let row = waiting.pop(); row; row = waiting.pop()) {
    const { span, level, note } = row;
    const isSilent = span.kind === 'attempt' && span.reason === 'completed' && !span.hasText;
    const isHidden = isFrame(span)
      ? span.parent || roots.length === 1
      : isSilent && !opened.has(span) && span !== selected;
    if (note || !isHidden) rows.push(row);
    if (note || !(isFrame(span) || span.kind === 'child' || opened.has(span))) continue;
    const inner = span.kind === 'child' || isFrame(span) ? level : level + 1;
    const notes = span.notes ?? [];
    let left = notes.length;
    for (let position = span.children.length; position >= 0; position--) {
      while (notes[left - 1]?.position === position)
        waiting.push({ key: `${span.id}-${--left}`, span, level: inner, note: notes[left]! });
      if (position > 0) waiting.push(toRow(span.children[position - 1]!, inner));
    }
  }
  return rows;
}
