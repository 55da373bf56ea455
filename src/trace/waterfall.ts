// A trace in a terminal.
import { clip } from '../util/text.ts';
import {
  durationOf,
  extentOf,
  gapLabel,
  indentOf,
  labelOf,
  marks,
  noteOf,
  outline,
  type Row,
  type State,
  stateOf,
  summaryOf,
} from './outline.ts';
import type { Trace } from './tree.ts';

const MAX_ROWS = 200;
const MIN_COLUMNS = 64;
const BAR = { min: 8, max: 40 };
const MIN_LABEL = 20;
const NOTE = { min: 20, max: 38 };
const GUTTER = '  ';

const colours = { ok: 32, failed: 31, open: 33, dim: 2, bold: 1 } satisfies Record<State | 'dim' | 'bold', number>;

type Paint = (colour: keyof typeof colours, text: string) => string;

function titleOf({ span }: Row): string {
  return `${'  '.repeat(indentOf(span))}${marks[stateOf(span)]} ${labelOf(span)}`;
}

const reasonOf = ({ span }: Row): string => span.reason ?? 'open';
const widest = (rows: Row[], cell: (row: Row) => string): number => Math.max(0, ...rows.map((row) => cell(row).length));

function barOf(row: Row, width: number): string {
  const [from, to] = extentOf(row);
  const first = Math.min(width - 1, Math.floor(from * width));
  const length = Math.max(1, Math.round(to * width) - first);
  return `${' '.repeat(first)}${(row.span.reason ? '━' : '┅').repeat(length)}`.padEnd(width);
}

/** A cost that does not fit is left out whole, since half a figure misleads. */
function fittedNote({ span }: Row, width: number): string {
  const note = noteOf(span);
  return note.length <= width ? note : clip(noteOf({ ...span, usage: { ...span.usage, costUSD: null } }), width);
}

/** Lays rows out in columns that fit them all. The note goes last, where wide characters cannot shift a column. */
export function rowPrinter(rows: Row[], columns: number, paint: Paint = (_, text) => text): (row: Row) => string {
  const reason = widest(rows, reasonOf);
  const duration = widest(rows, ({ span }) => durationOf(span));
  const free = columns - reason - duration - GUTTER.length * 4;
  const notes = widest(rows, ({ span }) => noteOf(span));
  const title = Math.min(widest(rows, titleOf), Math.max(MIN_LABEL, free - Math.min(notes, NOTE.min) - BAR.min));
  const bar = Math.min(BAR.max, Math.max(BAR.min, free - title - Math.min(notes, NOTE.max)));
  return (row) => {
    const state = stateOf(row.span);
    const name = clip(titleOf(row), title).padEnd(title);
    const cells = [
      row.blamed ? paint('bold', paint(state, name)) : name,
      paint(state, barOf(row, bar)),
      durationOf(row.span).padStart(duration),
      paint(state === 'ok' ? 'dim' : state, reasonOf(row).padEnd(reason)),
      fittedNote(row, free - title - bar),
    ];
    return cells.join(GUTTER).trimEnd();
  };
}

export function drawWaterfall(trace: Trace, options: { columns: number; color: boolean }): string {
  const paint: Paint = (colour, text) => (options.color ? `\x1b[${colours[colour]}m${text}\x1b[0m` : text);
  const items = outline(trace, MAX_ROWS);
  const rows = items.filter((item): item is Row => !Array.isArray(item));
  const print = rowPrinter(rows, Math.max(MIN_COLUMNS, options.columns), paint);
  const lines = items.map((item) =>
    Array.isArray(item) ? paint('dim', `${'  '.repeat(indentOf(item[0]!.span))}${gapLabel(item)}`) : print(item),
  );
  const { state, verdict, messages, path, spans, duration, usage } = summaryOf(trace);
  if (lines.length > 0) lines.push('');
  lines.push(`${paint(state, `${marks[state]} ${verdict}`)} · ${duration} · ${spans} · ${usage}`);
  if (path.length > 0) lines.push(`  at ${path.join(' › ')}`);
  for (const message of messages) lines.push(message.replace(/^/gm, '  '));
  if (rows.length < trace.spans.length) lines.push(paint('dim', '  --html FILE lists every span.'));
  return `${lines.join('\n')}\n`;
}
