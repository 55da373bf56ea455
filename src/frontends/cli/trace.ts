import { createReadStream } from 'node:fs';
import { Failure } from '../../protocol/failure.ts';
import type { StreamSource } from '../../trace/read.ts';
import { TraceBuilder } from '../../trace/tree.ts';
import { verify } from '../../trace/verify.ts';
import { drawWaterfall } from '../../trace/waterfall.ts';
import { MIB, readAll } from '../../util/bytes.ts';
import { errorMessage } from '../../util/errors.ts';
import { printable } from '../../util/text.ts';
import { refuseOverwrite, writePage } from './page-file.ts';

const MAX_PATCH_BYTES = 32 * MIB;

export interface TraceOptions {
  /** Where to write a page, in place of drawing in the terminal. */
  html?: string | undefined;
  /** The run's patch, from which the page takes its diffs. */
  patch?: string | undefined;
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
  if (options.patch !== undefined && html === undefined)
    throw new Failure('invalid_input', '--patch gives a page its diffs. Add --html FILE, or leave --patch out.');
  const patch = options.patch === undefined ? undefined : await readPatch(options.patch);
  const builder = new TraceBuilder({ brief: html === undefined });
  const report = await verify(source, (event) => builder.add(event));
  const trace = builder.tree(report);
  if (trace.spans.length === 0) return { text: `${report.message}\n`, exitCode: report.exitCode };
  const exitCode = report.state === 'damaged' ? report.exitCode : 0;
  if (html === undefined) return { text: drawWaterfall(trace, options), exitCode };
  const { renderOfflinePage } = await import('../../web/run/offline-page.tsx');
  await writePage(html, renderOfflinePage(trace, patch));
  return { text: `${report.message}\nWrote ${printable(html)}\n`, exitCode };
}

async function readPatch(path: string): Promise<string> {
  const fix = "Name the file that the run's own --patch wrote, or leave --patch out.";
  const bytes = await readAll(createReadStream(path), MAX_PATCH_BYTES).catch((error: unknown) => {
    throw new Failure('invalid_input', `Cannot read the patch ${path} (${errorMessage(error)}). ${fix}`);
  });
  const patch = new TextDecoder().decode(bytes);
  const { parsePatchFiles } = await import('../../web/run/changed-files.ts');
  if (!parsePatchFiles(patch)) throw new Failure('invalid_input', `${path} is not a whole patch. ${fix}`);
  return patch;
}
