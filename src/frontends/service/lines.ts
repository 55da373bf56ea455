// Whole lines out of a file that is still being added to.
import { closeSync, openSync, readSync } from 'node:fs';

const FIRST_WINDOW = 64 * 1024;
const NEWLINE = 10;

function bytesOf(path: string, start: number, end: number): Buffer {
  const file = openSync(path, 'r');
  try {
    const bytes = Buffer.allocUnsafe(end - start);
    return bytes.subarray(0, readSync(file, bytes, 0, bytes.length, start));
  } finally {
    closeSync(file);
  }
}

/** At least one line from `start`, if one ends by `size`, and the offset that follows them. */
export function linesAt(path: string, start: number, size: number): [lines: string[], next: number] {
  for (let window = FIRST_WINDOW; start < size; window *= 4) {
    const bytes = bytesOf(path, start, Math.min(size, start + window));
    const length = bytes.lastIndexOf(NEWLINE) + 1;
    const lines = bytes.toString('utf8', 0, length).split('\n').slice(0, -1);
    if (length > 0) return [lines.map((line) => `${line}\n`), start + length];
    if (start + window >= size) break;
  }
  return [[], size];
}

/** The line that ends at `size`, whole or torn. */
export function lastLine(path: string, size: number): string {
  for (let window = FIRST_WINDOW / 16; ; window *= 4) {
    const bytes = bytesOf(path, Math.max(0, size - window), size);
    const start = bytes.subarray(0, -1).lastIndexOf(NEWLINE) + 1;
    if (start > 0 || window >= size) return bytes.toString('utf8', start);
  }
}
