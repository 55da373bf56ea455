import { readSync } from 'node:fs';
import { MIB } from '../util/bytes.ts';

const CHUNK_BYTES = MIB;
const NEWLINE = 10;

/** The byte at which a line starts, counting from 1, or back from -1. Past the last line it is the file's size. */
export async function startOfLine(fd: number, size: number, line: number, signal: AbortSignal): Promise<number> {
  const chunk = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, size));
  const forwards = line > 0;
  // A line break at the very end starts no line.
  const searched = size - 1;
  let breaks = forwards ? line - 1 : -line;
  for (let done = 0; done < searched; done += CHUNK_BYTES) {
    const length = Math.min(CHUNK_BYTES, searched - done);
    const position = forwards ? done : searched - done - length;
    const bytes = chunk.subarray(0, readSync(fd, chunk, 0, length, position));
    if (!forwards) bytes.reverse();
    for (let at = bytes.indexOf(NEWLINE); at >= 0; at = bytes.indexOf(NEWLINE, at + 1)) {
      if (--breaks === 0) return position + (forwards ? at + 1 : bytes.length - at);
    }
    await new Promise(setImmediate);
    signal.throwIfAborted();
  }
  return forwards ? size : 0;
}
