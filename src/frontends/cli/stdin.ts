// A run neither hangs on an idle pipe nor drops its input.
import { fstatSync } from 'node:fs';
import { Failure } from '../../protocol/failure.ts';
import type { Root } from '../../runner/invoke.ts';
import { unlessAborted, withTimeout } from '../../util/abort.ts';
import { MIB, readAll } from '../../util/bytes.ts';
import { errorMessage } from '../../util/errors.ts';
import { decodeText } from '../../util/files.ts';
import { printProblem } from './stdio.ts';

const WAIT_MS = 3000;
/** For what a producer wrote just before it exited. */
const LAST_LOOK_MS = 50;
const MAX_BYTES = 32 * MIB;
const ADVICE = 'Pass - to wait for it, or --no-stdin to ignore it.';

/** Reads stdin. `why` is `asked` after a lone `-`, `needed` if there is no message, and otherwise `extra`. */
export async function readStdin(root: Root, why: 'asked' | 'needed' | 'extra'): Promise<string> {
  const stats = fstatSync(0);
  // A terminal is read only on request, and /dev/null has nothing.
  if (why !== 'asked' && stats.isCharacterDevice()) return '';
  if (stats.isDirectory())
    throw new Failure('invalid_input', 'Stdin is a folder. Attach it with -f, or pass --no-stdin.');
  const chunks = (process.stdin as AsyncIterable<Buffer>)[Symbol.asyncIterator]();
  const first = chunks.next();
  if (why === 'extra' && !(await waitForInput(first, stats.isFIFO(), root.signal))) {
    root.warn(`Nothing came on stdin within ${WAIT_MS / 1000}s, so the run goes on without it. ${ADVICE}`);
    const late = new Failure('invalid_input', `Input came on stdin after the run had started without it. ${ADVICE}`);
    first.then(({ done }) => done || root.abort(late)).catch(() => {});
    return '';
  }
  async function* all(): AsyncGenerator<Buffer> {
    for (let next = await first; !next.done; next = await chunks.next()) yield next.value;
  }

  const notice = process.stdin.isTTY ? undefined : setTimeout(sayWaiting, WAIT_MS);
  const bytes = await unlessAborted(root.signal, () =>
    readAll(all(), MAX_BYTES, 'save it in the workspace for the model to read'),
  )
    .catch((error: unknown) => {
      throw new Failure('invalid_input', `Cannot read stdin: ${errorMessage(error)}.`);
    })
    .finally(() => clearTimeout(notice));
  const text = decode(bytes);
  if (why === 'asked' && !text.trim()) {
    const message =
      'The prompt is empty where - asks for stdin: no text came. Check the command that feeds it, or leave - out.';
    throw new Failure('invalid_input', message, 'INVOCATION_EMPTY_INPUT');
  }
  return text;
}

/** Waits for the first bytes or the end. False if stdin stays silent, and nothing is known to be producing it. */
async function waitForInput(first: Promise<unknown>, isPipe: boolean, signal: AbortSignal): Promise<boolean> {
  const silent = new Error('Stdin is silent.');
  const comesWithin = async (ms: number): Promise<boolean> =>
    (await withTimeout(ms, silent, signal, () => first).catch((error: unknown) => error)) !== silent;
  while (!(await comesWithin(WAIT_MS))) {
    if (!isPipe || !(await import('./pipe-writers.ts')).hasProducer()) return comesWithin(LAST_LOOK_MS);
    sayWaiting();
  }
  return true;
}

function sayWaiting(): void {
  printProblem('Waiting for stdin to end. Pass --no-stdin to run without it, or --timeout to limit the wait.');
}

function decode(bytes: Buffer): string {
  try {
    return decodeText(bytes);
  } catch (error) {
    const fix = 'A pipeline can convert it, as with iconv -f latin1 -t utf-8. Attach an image or a PDF with -f.';
    throw new Failure('invalid_input', `Cannot read stdin: ${errorMessage(error)}. ${fix}`);
  }
}
