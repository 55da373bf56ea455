// A trace in a terminal.
import { clip } from '../util/text.ts';
import { formatDuration, formatTokens, formatKnownCost } from './format.ts';
import { summarizeJob } from './job-summary.ts';
import {
  countSpans,
  formatEnding,
  formatLabel,
  formatNote,
  formatSpanDuration,
  gapLabel,
  indentLevel,
  marks,
  outline,
  type SpanOutcome,
  spanOutcome,
  type SpanRow,
  timeExtent,
} from './outline.ts';
import { summarizeTrace } from './summary.ts';
import type { Trace } from './tree.ts';

const MAX_ROWS = 200;
const MIN_COLUMNS = 64;
const BAR = { min: 8, max: 40 };
const MIN_LABEL = 20;
const NOTE = { min: 20, max: 38 };
const MAX_CHANGED_FILES = 50;
const GUTTER = '  ';

const colours = { ok: 32, failed: 31, cancelled: 39, open: 33, dim: 2, bold: 1 } satisfies Record<
  SpanOutcome | 'dim' | 'bold',
  number
>;

type Paint = (colour: keyof typeof colours, text: string) => string;

function formatTitle({ span }: SpanRow): string {
  return `${'  '.repeat(indentLevel(span))}${marks[spanOutcome(span)]} ${formatLabel(span)}`;
}

const formatReason = ({ span }: SpanRow): string => formatEnding(span);
const widest = (rows: SpanRow[], cell: (row: SpanRow) => string): number =>
  Math.max(0, ...rows.map((row) => cell(row).length));

function drawBar(row: SpanRow, width: number): string {
  const [from, to] = timeExtent(row);
  const first = Math.min(width - 1, Math.floor(from * width));
  const length = Math.max(1, Math.round(to * width) - first);
  return `${' '.repeat(first)}${(row.span.reason ? '━' : '┅').repeat(length)}`.padEnd(width);
}

/** A cost that does not fit is left out whole, since half a figure misleads. */
function fittedNote({ span }: SpanRow, width: number): string {
  const note = formatNote(span);
  return note.length <= width ? note : clip(formatNote({ ...span, usage: { ...span.usage, costUSD: null } }), width);
}

/** Lays rows out in columns that fit them all. The note goes last, where wide characters cannot shift a column. */
function rowPrinter(rows: SpanRow[], columns: number, paint: Paint): (row: SpanRow) => string {
  const reason = widest(rows, formatReason);
  const duration = widest(rows, ({ span }) => formatSpanDuration(span));
  const free = columns - reason - duration - GUTTER.length * 4;
  const notes = widest(rows, ({ span }) => formatNote(span));
  const title = Math.min(widest(rows, formatTitle), Math.max(MIN_LABEL, free - Math.min(notes, NOTE.min) - BAR.min));
  const bar = Math.min(BAR.max, Math.max(BAR.min, free - title - Math.min(notes, NOTE.max)));
  return (row) => {
    const state = spanOutcome(row.span);
    const name = clip(formatTitle(row), title).padEnd(title);
    const cells = [
      row.onFailurePath ? paint('bold', paint(state, name)) : name,
      paint(state, drawBar(row, bar)),
      formatSpanDuration(row.span).padStart(duration),
      paint(state === 'ok' ? 'dim' : state, formatReason(row).padEnd(reason)),
      fittedNote(row, free - title - bar),
    ];
    return cells.join(GUTTER).trimEnd();
  };
}

export function drawWaterfall(trace: Trace, options: { columns: number; color: boolean }): string {
  const paint: Paint = (colour, text) => (options.color ? `\x1b[${colours[colour]}m${text}\x1b[0m` : text);
  const items = outline(trace, MAX_ROWS);
  const rows = items.filter((item): item is SpanRow => !Array.isArray(item));
  const print = rowPrinter(rows, Math.max(MIN_COLUMNS, options.columns), paint);
  const lines = items.map((item) =>
    Array.isArray(item) ? paint('dim', `${'  '.repeat(indentLevel(item[0]!.span))}${gapLabel(item)}`) : print(item),
  );
  const { state, verdict, messages, path, root, durationMs, queuedMs, usage } = summarizeTrace(trace);
  const cost = usage.costUSD === null ? 'cost unknown' : formatKnownCost(usage);
  const totals = [
    formatDuration(durationMs) + (queuedMs > 0 ? ` after ${formatDuration(queuedMs)} in the queue` : ''),
    countSpans(trace.spans),
    formatTokens(usage) + (usage.calls ? `, ${cost}` : ''),
  ];
  if (lines.length > 0) lines.push('');
  lines.push([paint(state, `${marks[state]} ${verdict}`), ...totals].join(' · '));
  if (path.length > 0) lines.push(`  at ${path.map((span) => span?.name ?? '…').join(' › ')}`);
  for (const message of messages) lines.push(message.replace(/^/gm, '  '));
  for (const line of summarizeJob(root?.run?.result ?? {}, MAX_CHANGED_FILES)) lines.push(`  ${line}`);
  if (rows.length < trace.spans.length) lines.push(paint('dim', '  --html FILE lists every span.'));
  return `${lines.join('\n')}\n`;
}
