// What the terminal and the page both show of a trace: which spans, where on the time axis, and in what words.
import { addUsage, noUsage } from '../protocol/usage.ts';
import { formatCount, formatDuration, formatUsage, plural } from './format.ts';
import type { Trace, TraceSpan } from './tree.ts';

/** Deeper spans are indented no further, and give their depth as a number. */
export const MAX_INDENT = 10;
/** A longer path to the failure is shown by its two ends. */
const MAX_PATH = 8;

export type State = 'ok' | 'failed' | 'open';
export const marks: Record<State, string> = { ok: '✓', failed: '✗', open: '○' };

export interface Row {
  span: TraceSpan;
  root: TraceSpan;
  /** On the path to its invocation's failure. */
  blamed: boolean;
}

/** Spans in a row that there is no room for. */
export type Gap = Row[];

export function stateOf({ reason }: TraceSpan): State {
  return reason === undefined ? 'open' : reason === 'completed' ? 'ok' : 'failed';
}

export const indentOf = ({ depth }: TraceSpan): number => Math.min(depth, MAX_INDENT);
export const labelOf = ({ depth, name }: TraceSpan): string => (depth > MAX_INDENT ? `[${depth}] ${name}` : name);
export const durationOf = ({ start, end }: TraceSpan): string => formatDuration(end - start);
export const noteOf = ({ subject, usage }: TraceSpan): string => subject ?? (usage.calls ? formatUsage(usage) : '');

/** Where a span lies within its invocation, from 0 to 1. */
export function extentOf({ span, root }: Row): [from: number, to: number] {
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

/** At most `room` rows in full: the paths to failure first, then other failures, then the start and the end. */
export function outline({ spans }: Trace, room: number): (Row | Gap)[] {
  const blamed = new Set(spans.filter(({ parent }) => !parent).flatMap(failurePath));
  const shown = new Set<TraceSpan>();
  const fill = (candidates: TraceSpan[], limit: number): void => {
    for (let taken = 0; taken < candidates.length && shown.size < limit; taken++) {
      let span = candidates.at(taken % 2 ? (taken - 1) / 2 : -1 - taken / 2);
      // With its ancestors, as far as that leaves room for others.
      for (let up = 0; span && up <= MAX_INDENT && shown.size < limit; up++, span = span.parent) shown.add(span);
    }
  };
  fill([...blamed], room / 2);
  fill(
    spans.filter(({ reason }) => reason !== 'completed'),
    room * 0.75,
  );
  fill(spans, room);

  const items: (Row | Gap)[] = [];
  let root = spans[0]!;
  for (const span of spans) {
    if (!span.parent) root = span;
    const row = { span, root, blamed: blamed.has(span) };
    const last = items.at(-1);
    if (shown.has(span)) items.push(row);
    else if (Array.isArray(last)) last.push(row);
    else items.push([row]);
  }
  return items;
}

function failures(spans: TraceSpan[]): string {
  const failed = spans.filter((span) => stateOf(span) === 'failed').length;
  return failed ? `, ${formatCount(failed)} failed` : '';
}

export function gapLabel(gap: Gap): string {
  return `… ${plural(gap.length, 'more span')}${failures(gap.map(({ span }) => span))}`;
}

export interface Summary {
  state: State;
  /** Such as `model_error, exit 1`. It is the verifier's verdict, whatever the root span claims. */
  verdict: string;
  /** What went wrong, with the run or with its stream. */
  messages: string[];
  /** The names on the path to the failure. */
  path: string[];
  spans: string;
  duration: string;
  usage: string;
}

/** `live` says that the stream is still being written, so that stopping short is no failure. */
export function summaryOf({ spans, report }: Trace, live = false): Summary {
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
    spans: `${plural(spans.length, 'span')}${failures(spans)}`,
    duration: formatDuration(roots.reduce((ms, { start, end }) => ms + end - start, 0)),
    usage: formatUsage(roots.reduce((sum, { usage }) => addUsage(sum, usage), noUsage)),
  };
}
