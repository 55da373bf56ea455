// What the terminal and the page both show of a trace: which spans, where on the time axis, and in what words.
import { addUsage, noUsage } from '../protocol/usage.ts';
import { formatCount, formatDuration, formatUsage, plural } from './format.ts';
import type { Trace, TraceSpan } from './tree.ts';

/** Deeper spans are indented no further, and give their depth as a number. */
export const MAX_INDENT = 10;
/** A longer path to the failure is shown by its two ends. */
const MAX_PATH = 8;

export type SpanOutcome = 'ok' | 'failed' | 'open';
export const marks: Record<SpanOutcome, string> = { ok: '✓', failed: '✗', open: '○' };

/** A span that is drawn. */
export interface SpanRow {
  span: TraceSpan;
  root: TraceSpan;
  /** On the path to its invocation's failure. */
  onFailurePath: boolean;
}

/** Consecutive spans that are folded into one line. */
export type Gap = SpanRow[];

export function spanOutcome({ reason }: TraceSpan): SpanOutcome {
  return reason === undefined ? 'open' : reason === 'completed' ? 'ok' : 'failed';
}

export const indentLevel = ({ depth }: TraceSpan): number => Math.min(depth, MAX_INDENT);
export const formatLabel = ({ depth, name }: TraceSpan): string => (depth > MAX_INDENT ? `[${depth}] ${name}` : name);
export const formatSpanDuration = ({ start, end }: TraceSpan): string => formatDuration(end - start);
export const formatNote = ({ subject, usage }: TraceSpan): string => subject ?? (usage.calls ? formatUsage(usage) : '');

/** Where a span lies within its invocation, from 0 to 1. */
export function timeExtent({ span, root }: SpanRow): [from: number, to: number] {
  const at = (time: number): number => Math.min(1, Math.max(0, (time - root.start) / (root.end - root.start) || 0));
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
    spans.filter(({ reason }) => reason !== 'completed'),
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

function failures(spans: TraceSpan[]): string {
  const failed = spans.filter((span) => spanOutcome(span) === 'failed').length;
  return failed ? `, ${formatCount(failed)} failed` : '';
}

export function gapLabel(gap: Gap): string {
  return `… ${plural(gap.length, 'more span')}${failures(gap.map(({ span }) => span))}`;
}

export interface TraceSummary {
  state: SpanOutcome;
  /** Such as `model_error, exit 1`. It is the verifier's verdict, whatever the root span claims. */
  verdict: string;
  /** What went wrong, with the run or with its stream. */
  messages: string[];
  /** The names on the path to the failure. */
  path: string[];
  /** The lines about the checks and the changed files, of the run that failed or else the last. */
  job: string[];
  spans: string;
  duration: string;
  usage: string;
}

/** `live` says that the stream is still being written, so that stopping short is no failure. */
export function summarizeTrace({ spans, report }: Trace, live = false): TraceSummary {
  const roots = spans.filter(({ parent }) => !parent);
  const running = live && report.state === 'short';
  const failed = running ? undefined : roots.find(({ reason }) => reason !== 'completed');
  const path = failurePath(failed).map(({ name }) => name);
  if (path.length > MAX_PATH) path.splice(MAX_PATH / 2, path.length - MAX_PATH, '…');
  const messages = [report.state !== 'whole' && !running && report.message, failed?.message];
  return {
    state: running ? 'open' : report.exitCode === 0 ? 'ok' : 'failed',
    verdict: running ? 'running' : `${report.reason ?? 'damaged stream'}, exit ${report.exitCode}`,
    messages: messages.filter((message) => typeof message === 'string'),
    path,
    job: (failed ?? roots.at(-1))?.job ?? [],
    spans: `${plural(spans.length, 'span')}${failures(spans)}`,
    duration: formatDuration(roots.reduce((ms, { start, end }) => ms + end - start, 0)),
    usage: formatUsage(roots.reduce((sum, { usage }) => addUsage(sum, usage), noUsage)),
  };
}
