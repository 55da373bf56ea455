// The file that `--html` names.
import { mkdir, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { findUnsafeLink } from '../../project/links.ts';
import { Failure } from '../../protocol/failure.ts';
import { isSameFile, readStart, requireFileName } from '../../runner/output-paths.ts';
import type { StreamSource } from '../../trace/read.ts';
import { errorMessage, orUndefined } from '../../util/errors.ts';

/** How every release's pages begin. */
const PAGE_START = /^<!doctype html>.*content="default-src 'none'.*truerun/is;

/** Throws if writing a page to this path would overwrite anything but an earlier page. */
export function refuseOverwrite(html: string, sources: StreamSource[], kind: 'trace' | 'report'): void {
  requireFileName('--html', html);
  const refuse = (what: string): never => {
    throw new Failure('invalid_input', `--html ${html} would overwrite ${what}. Name another file.`);
  };
  if (sources.some((source) => isSameFile(typeof source === 'string' ? source : 0, html))) refuse('the stream itself');
  const link = findUnsafeLink('.', html);
  if (link) refuse(`another file, since ${link}`);
  const start = orUndefined(() => readStart(html)) ?? 'unreadable';
  if (start && !PAGE_START.test(start)) refuse(`a file that is not a ${kind} page`);
}

export async function writePage(html: string, page: string | Iterable<string>): Promise<void> {
  try {
    await mkdir(dirname(html), { recursive: true });
    await writeFile(html, page);
  } catch (error) {
    const fix = 'Name another file with --html.';
    throw new Failure('output_failed', `Cannot write the page (${errorMessage(error)}). ${fix}`);
  }
}
