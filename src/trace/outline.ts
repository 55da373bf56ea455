// What the terminal and the page both show of a trace: which spans, where on the time axis, and in what words.
import { reasons } from '../protocol/reasons.ts';
import { formatCount, plural } from '../util/text.ts';
import { formatDuration, formatUsage } from './format.ts';
import type { Trace, TraceSpan } from './tree.ts';

/** Deeper spans are indented no further, and give their depth as a number. */
export const MAX_INDENT = 10;

export type SpanOutcome = 'ok' | 'failed' | 'cancelled' | 'open';
export const marks: Record<SpanOutcome, string> = { ok: '✓', failed: '✗', cancelled: '⊘', open: '○' };

/** A span that is drawn. */
export interface SpanRow {
  span: TraceSpan;
  root: TraceSpan;
  /** On the path to its invocation's failure. */
  onFailurePath: boolean;
}

/** Consecutive spans that are folded into one line. */
export type Gap = SpanRow[];

/** A command that exits non-zero is marked as failed, although its call completed and the model got its output. */
export function spanOutcome({ reason, exitCode }: Pick<TraceSpan, 'reason' | 'exitCode'>): SpanOutcome {
  if (reason === undefined) return 'open';
  if (reason === 'completed') return exitCode ? 'failed' : 'ok';
  return reasons[reason].stop === 'cancelled' ? 'cancelled' : 'failed';
}

/** How a span ended, such as `model_error` or `exit 127`. */
export function formatEnding({ reason, exitCode }: TraceSpan, live = false): string {
  if (reason === undefined) return live ? 'running' : 'open';
  return reason === 'completed' && exitCode ? `exit ${exitCode}` : reason;
}

/** Whether a failure began in this span. One that only passed through it is not counted again. */
export function isFailureOrigin(span: TraceSpan): boolean {
  const passedOn = ({ kind, reason }: TraceSpan): boolean =>
    reason !== 'completed' && (reason === span.reason || (kind === 'child' && span.kind === 'tool'));
  return spanOutcome(span) === 'failed' && !span.children.some(passedOn);
}

export const indentLevel = ({ depth }: TraceSpan): number => Math.min(depth, MAX_INDENT);
export const formatLabel = ({ depth, name }: TraceSpan): string => (depth > MAX_INDENT ? `[${depth}] ${name}` : name);
export const formatSpanDuration = ({ start, end }: TraceSpan): string => formatDuration(end - start);
export const formatNote = ({ subject, usage }: TraceSpan): string => subject ?? (usage.calls ? formatUsage(usage) : '');

/** When a run began its work. In the service that is the end of its wait in the queue, which is its first span. */
export function findWorkStart({ start, children: [first] }: TraceSpan): number {
  return first?.kind === 'queue' ? first.end : start;
}

/** Where a span lies within its run's work, from 0 to 1. */
export function timeExtent({ span, root }: SpanRow): [from: number, to: number] {
  const start = findWorkStart(root);
  const at = (time: number): number => Math.min(1, Math.max(0, (time - start) / (root.end - start) || 0));
  return [at(span.start), span === root ? 1 : at(span.end)];
}

/** From a root that did not complete, down through the last child that ended the same way. */
export function failurePath(root: TraceSpan | undefined): TraceSpan[] {
  const path: TraceSpan[] = [];
  for (let span = root; span && span.reason !== 'completed';) {
    path.push(span);
    span = span.children.findLast(({ reason }) => reason === root?.reason);
  }
  return path;
}

/** Chooses at most `maxRows` spans to draw: the paths to failure, then other failures, then the start and the end. */
export function outline({ spans }: Trace, maxRows: number): (SpanRow | Gap)[] {
  const onFailurePath = new Set(spans.filter(({ parent }) => !parent).flatMap(failurePath));
  const shown = new Set<TraceSpan>();
  const fill = (candidates: TraceSpan[], limit: number): void => {
    for (let taken = 0; taken < candidates.length && shown.size < limit; taken++) {
      let span = candidates.at(taken % 2 ? (taken - 1) / 2 : -1 - taken / 2);
      // With its ancestors, as far as that leaves room for others.
      for (let up = 0; span && up <= MAX_INDENT && shown.size < limit; up++, span = span.parent) shown.add(span);
    }
  };
  fill([...onFailurePath], maxRows / 2);
  fill(
    spans.filter((span) => spanOutcome(span) !== 'ok'),
    maxRows * 0.75,
  );
  fill(spans, maxRows);

  const items: (SpanRow | Gap)[] = [];
  let root = spans[0]!;
  for (const span of spans) {
    if (!span.parent) root = span;
    const row = { span, root, onFailurePath: onFailurePath.has(span) };
    const last = items.at(-1);
    if (shown.has(span)) items.push(row);
    else if (Array.isArray(last)) last.push(row);
    else items.push([row]);
  }
  return items;
}

/** Such as `12 spans, 1 failed`. */
export function countSpans(spans: TraceSpan[], noun = 'span'): string {
  const failed = spans.filter(isFailureOrigin).length;
  return plural(spans.length, noun) + (failed ? `, ${formatCount(failed)} failed` : '');
}

export function gapLabel(gap: Gap): string {
  const spans = gap.map(({ span }) => span);
  return `… ${countSpans(spans, 'more span')}`;
}
