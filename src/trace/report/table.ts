// A report as text: the cells that the terminal and the page share, and the terminal's table.
import { alignColumns, formatCount, oneLine, plural } from '../../util/text.ts';
import { formatDuration, formatKnownCost, formatPassRate, formatTotalTokens } from '../format.ts';
import type { ReportRow, RunsReport } from './sum.ts';

const MAX_KEY = 80;
const MAX_PROBLEMS = 10;
const MAX_PROBLEM = 300;

export function formatKey({ key }: ReportRow): string {
  return key === null ? '(unknown)' : oneLine(key, MAX_KEY) || '(empty)';
}

export function formatCostPerPass({ completed, costPerPassUSD, usage }: ReportRow): string {
  return completed === 0 ? 'no pass' : formatKnownCost({ ...usage, costUSD: costPerPassUSD });
}

export function formatMedian({ time }: ReportRow): string {
  return time ? formatDuration(time.medianMs) : 'unknown';
}

/** The columns of figures, by their headings. */
export const figures: Record<string, (row: ReportRow) => string> = {
  runs: ({ runs }) => formatCount(runs),
  passed: ({ completed }) => formatCount(completed),
  'pass rate': ({ completed, runs }) => formatPassRate(completed, runs),
  'median time': formatMedian,
  tokens: ({ usage }) => formatTotalTokens(usage),
  cost: ({ usage }) => formatKnownCost(usage),
  'cost per pass': formatCostPerPass,
};

/** `3 check_failed, 1 deadline`. */
export function formatFailures({ reasons }: ReportRow): string {
  const failures = Object.entries(reasons).filter(([reason]) => reason !== 'completed');
  return failures.map(([reason, count]) => `${formatCount(count)} ${reason}`).join(', ');
}

/** Sentences on what was left out or could not be trusted. */
export function listCaveats({ duplicates, problems }: RunsReport): string[] {
  const caveats: string[] = [];
  if (duplicates > 0) caveats.push(`Left out ${plural(duplicates, 'duplicate')}, so that each run counts once.`);
  if (problems.length > 0) {
    const streams = plural(problems.length, 'cut or damaged stream');
    caveats.push(`Counted ${streams} as not passed, with the usage seen as a lower bound:`);
  }
  return caveats;
}

export function formatProblem({ file, message }: RunsReport['problems'][number]): string {
  return oneLine(`${file}: ${message}`, MAX_PROBLEM);
}

export function drawReportTable(report: RunsReport): string {
  const { by, rows, total, problems } = report;
  const toCells = (name: string, row: ReportRow): string[] => [
    name,
    ...Object.values(figures).map((format) => format(row)),
    formatFailures(row),
  ];
  const table = [
    [oneLine(by, MAX_KEY), ...Object.keys(figures), 'failures'],
    ...rows.map((row) => toCells(formatKey(row), row)),
    ...(rows.length > 1 ? [toCells('(all)', total)] : []),
  ];
  const lines = alignColumns(table, (column) => column > 0 && column < table[0]!.length - 1);

  const notes = [...listCaveats(report), ...problems.slice(0, MAX_PROBLEMS).map((each) => `  ${formatProblem(each)}`)];
  if (problems.length > MAX_PROBLEMS) notes.push('  --format json lists them all.');
  return `${[...lines, ...(notes.length > 0 ? ['', ...notes] : [])].join('\n')}\n`;
}
