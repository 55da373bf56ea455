import { drawPage } from '../../trace/page.ts';
import type { StreamSource } from '../../trace/read.ts';
import { TraceBuilder } from '../../trace/tree.ts';
import { verify } from '../../trace/verify.ts';
import { drawWaterfall } from '../../trace/waterfall.ts';
import { printable } from '../../util/text.ts';
import { refuseOverwrite, writePage } from './page-file.ts';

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
  if (html) refuseOverwrite(html, [source], 'trace');
  const builder = new TraceBuilder({ brief: html === undefined });
  const report = await verify(source, (event) => builder.add(event));
  const trace = builder.tree(report);
  if (trace.spans.length === 0) return { text: `${report.message}\n`, exitCode: report.exitCode };
  const exitCode = report.state === 'damaged' ? report.exitCode : 0;
  if (html === undefined) return { text: drawWaterfall(trace, options), exitCode };
  await writePage(html, await drawPage(trace));
  return { text: `${report.message}\nWrote ${printable(html)}\n`, exitCode };
}
