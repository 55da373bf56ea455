import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { Failure } from '../../protocol/failure.ts';
import { readStart, tryStat } from '../../runner/output-paths.ts';
import { collectRuns, type RunSummary } from '../../trace/report/collect.ts';
import { parseGrouping, sumRuns } from '../../trace/report/sum.ts';
import { drawReportTable } from '../../trace/report/table.ts';
import { describeFileError } from '../../util/files.ts';
import { printable } from '../../util/text.ts';
import { refuseOverwrite, writePage } from './page-file.ts';

export interface ReportFlags {
  by: string;
  format: 'default' | 'json';
  html?: string;
}

/** The text that `truerun report` prints. Failed runs are what it reports, so they do not fail the command. */
export async function reportCommand(paths: string[], { by, format, html }: ReportFlags): Promise<string> {
  const grouping = parseGrouping(by);
  const sources = [...listFiles(paths)].map((file) => (file === '-' ? process.stdin : file));
  if (html) refuseOverwrite(html, sources, 'report');
  const runs: RunSummary[][] = [];
  for (const source of sources) runs.push(await collectRuns(source, typeof source === 'string' ? source : 'stdin'));
  const report = sumRuns(runs.flat(), grouping);
  if (html) await writePage(html, (await import('../../web/report/page.tsx')).renderReportPage(report).pieces);
  if (format === 'json') return `${JSON.stringify(report)}\n`;
  return drawReportTable(report) + (html ? `Wrote ${printable(html)}\n` : '');
}

function listFiles(paths: string[]): Set<string> {
  const files = paths.flatMap((path) => {
    if (path === '-' || !tryStat(path)?.isDirectory()) return path;
    const streams = findStreams(path);
    if (streams.length > 0) return streams;
    throw new Failure(
      'invalid_input',
      `There is no event stream in ${path}. Save runs there with --events FILE.ndjson.`,
    );
  });
  return new Set(files);
}

/** The streams in a folder and beneath it. Links to folders are not followed, since they may lead in a circle. */
function findStreams(folder: string): string[] {
  const entries = explainErrors(folder, () => readdirSync(folder, { withFileTypes: true }));
  return entries.flatMap((entry) => {
    const path = join(folder, entry.name);
    if (entry.isDirectory()) return ['.git', 'node_modules'].includes(entry.name) ? [] : findStreams(path);
    return entry.name.endsWith('.ndjson') || startsAsStream(path) ? path : [];
  });
}

function startsAsStream(path: string): boolean {
  return /^\{.*"type": ?"invocation_start"/.test(explainErrors(path, () => readStart(path)));
}

/** What cannot be read may hold failed runs, so it is never skipped. */
function explainErrors<T>(path: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw new Failure('invalid_input', `Cannot read ${path}: ${describeFileError(error)}.`);
  }
}
