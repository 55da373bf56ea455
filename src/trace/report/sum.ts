// Sums runs up into the rows of a report.
import { Failure } from '../../protocol/failure.ts';
import { addUsage, asLowerBound, noUsage, type Usage } from '../../protocol/usage.ts';
import { oneLine } from '../../util/text.ts';
import { dropCopies, type RunEnding, type RunSummary } from './collect.ts';

export interface ReportRow {
  /** Null for the runs that do not say. */
  key: string | null;
  runs: number;
  completed: number;
  passRate: number;
  /** How many runs ended in each way, the most frequent first. */
  reasons: Partial<Record<RunEnding, number>>;
  usage: Usage;
  /** The cost of all the row's runs, failed ones too, divided by its passes. `usage.costStatus` holds for it too. */
  costPerPassUSD: number | null;
  /** Of the runs whose streams are whole. */
  time: { medianMs: number; p95Ms: number; totalMs: number } | null;
}

/** What `truerun report --format json` prints. */
export interface RunsReport {
  by: string;
  rows: ReportRow[];
  total: ReportRow;
  /** How many further copies of runs were left out. */
  duplicates: number;
  /** One for each run whose stream is cut or damaged. */
  problems: { file: string; message: string }[];
}

/** The parsed value of `--by`. */
export interface Grouping {
  by: string;
  findKey: (run: RunSummary) => string | null;
}

export function parseGrouping(by: string): Grouping {
  const readers = by.split(',').map((field) => parseField(field.trim()));
  const findKey = (run: RunSummary): string | null => {
    const values = readers.map((read) => read(run));
    return values.some((value) => value !== undefined) ? values.map((value) => value ?? 'unknown').join(', ') : null;
  };
  return { by, findKey };
}

function parseField(field: string): (run: RunSummary) => string | undefined {
  if (field === 'model' || field === 'agent') return (run) => run[field];
  const label = /^label:([^=]+)$/.exec(field)?.[1];
  if (label) return ({ labels }) => (Object.hasOwn(labels, label) ? labels[label] : undefined);
  const fix = 'Give model, agent or label:KEY, or several of them with commas between.';
  throw new Failure('invalid_input', `--by cannot group by "${oneLine(field, 60)}". ${fix}`);
}

/** The best pass rate comes first, and the runs without a key come last. */
export function sumRuns(copies: RunSummary[], { by, findKey }: Grouping): RunsReport {
  const runs = dropCopies(copies);
  const groups = new Map<string | null, RunSummary[]>();
  for (const run of runs) {
    const key = findKey(run);
    if (!groups.get(key)?.push(run)) groups.set(key, [run]);
  }
  const rows = [...groups].map(([key, members]) => sumRow(key, members));
  rows.sort(
    (a, b) => Number(a.key === null) - Number(b.key === null) || b.passRate - a.passRate || (a.key! < b.key! ? -1 : 1),
  );
  return {
    by,
    rows,
    total: sumRow(null, runs),
    duplicates: copies.length - runs.length,
    problems: runs.flatMap(({ file, problem }) => (problem ? { file, message: problem } : [])),
  };
}

function sumRow(key: string | null, runs: RunSummary[]): ReportRow {
  const counts = new Map<RunEnding, number>();
  for (const { ending } of runs) counts.set(ending, (counts.get(ending) ?? 0) + 1);
  const completed = counts.get('completed') ?? 0;
  const seen = runs.reduce((sum, run) => addUsage(sum, run.usage), noUsage);
  const usage = runs.some(({ problem }) => problem) ? asLowerBound(seen) : seen;
  return {
    key,
    runs: runs.length,
    completed,
    passRate: completed / runs.length,
    reasons: Object.fromEntries([...counts].toSorted(([a, m], [b, n]) => n - m || (a < b ? -1 : 1))),
    usage,
    costPerPassUSD: usage.costUSD === null || completed === 0 ? null : usage.costUSD / completed,
    time: sumTimes(runs.flatMap(({ durationMs }) => durationMs ?? [])),
  };
}

function sumTimes(durations: number[]): ReportRow['time'] {
  if (durations.length === 0) return null;
  const sorted = durations.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return {
    medianMs: (sorted[Math.floor(middle)]! + sorted[Math.ceil(middle)]!) / 2,
    p95Ms: sorted[Math.ceil(0.95 * sorted.length) - 1]!,
    totalMs: sorted.reduce((sum, ms) => sum + ms, 0),
  };
}
