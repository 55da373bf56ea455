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
  const overwritten = html && describeOverwrite(html, source);
  if (overwritten)
    throw new Failure('invalid_input', `--html ${html} would overwrite ${overwritten}. Name another file.`);
  const builder = new TraceBuilder({ brief: html === undefined });
  const report = await verify(source, (event) => builder.add(event));
  const trace = builder.tree(report);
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

/** Describes what writing the page to this path would overwrite, if that is anything but an earlier page. */
function describeOverwrite(html: string, source: StreamSource): string | undefined {
  if (isSameFile(typeof source === 'string' ? source : 0, html)) return 'the stream itself';
  const link = findUnsafeLink('.', html);
  if (link) return `another file, since ${link}`;
  const start = orUndefined(() => readStart(html)) ?? 'unreadable';
  return !start || PAGE_START.test(start) ? undefined : 'a file that is not a trace page';
}
