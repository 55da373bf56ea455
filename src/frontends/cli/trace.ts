import { writeFile } from 'node:fs/promises';
import { findUnsafeLink } from '../../project/links.ts';
import { Failure } from '../../protocol/failure.ts';
import { isSameFile, readStart } from '../../runner/output-paths.ts';
import { drawPage } from '../../trace/page.ts';
import type { StreamSource } from '../../trace/read.ts';
import { TraceBuilder } from '../../trace/tree.ts';
import { verify } from '../../trace/verify.ts';
import { drawWaterfall } from '../../trace/waterfall.ts';
import { errorMessage, orUndefined } from '../../util/errors.ts';
import { printable } from '../../util/text.ts';

/** How every release's page begins. */
const PAGE_START = /^<!doctype html>.*content="default-src 'none'.*truerun/is;

export interface TraceOptions {
  /** Where to write a page, in place of drawing in the terminal. */
  html?: string | undefined;
  columns: number;
  color: boolean;
}

/** Drawing a run that failed or was cut short is a success. A damaged or empty stream exits as under `verify`. */
export async function traceCommand(
  source: StreamSource,
  options: TraceOptions,
): Promise<{ text: string; exitCode: number }> {
  const { html } = options;
  const objection = html && objectionToPage(html, source);
  if (objection) throw new Failure('invalid_input', `--html ${html} would overwrite ${objection}. Name another file.`);
  const fold = new TraceBuilder({ brief: html === undefined });
  const report = await verify(source, (event) => fold.add(event));
  const trace = fold.tree(report);
  if (trace.spans.length === 0) return { text: `${report.message}\n`, exitCode: report.exitCode };
  const exitCode = report.state === 'damaged' ? report.exitCode : 0;
  if (html === undefined) return { text: drawWaterfall(trace, options), exitCode };
  await writeFile(html, await drawPage(trace)).catch((error: unknown) => {
    throw new Failure(
      'output_failed',
      `Cannot write the page (${errorMessage(error)}). Name another file with --html.`,
    );
  });
  return { text: `${report.message}\nWrote ${printable(html)}\n`, exitCode };
}

/** What would be lost if the page went to this path. */
function objectionToPage(html: string, source: StreamSource): string | undefined {
  if (isSameFile(typeof source === 'string' ? source : 0, html)) return 'the stream itself';
  const link = findUnsafeLink('.', html);
  if (link) return `another file, since ${link}`;
  const start = orUndefined(() => readStart(html)) ?? 'unreadable';
  return !start || PAGE_START.test(start) ? undefined : 'a file that is not a trace page';
}
