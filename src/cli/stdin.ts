// A run neither hangs on an idle pipe nor drops its input.
import { fstatSync } from 'node:fs';
import { unlessAborted, within } from '../contract/abort.ts';
import { MIB, readAll } from '../contract/bytes.ts';
import { Failure } from '../contract/failure.ts';
import type { Root } from '../runner/invoke.ts';

const WAIT_MS = 3000;
const MAX_BYTES = 32 * MIB;
const WAYS = 'Pass - to wait for it, or --no-stdin to ignore it.';

/** `asked` is a lone `-`; `needed` is a run with nothing else to go on. */
export async function readStdin(root: Root, why: 'asked' | 'needed' | 'extra'): Promise<string> {
  const stats = fstatSync(0);
  // A terminal is read only on request, and /dev/null has nothing.
  if (why !== 'asked' && stats.isCharacterDevice()) return '';
  if (stats.isDirectory())
    throw new Failure('invalid_input', 'Stdin is a folder. Attach it with -f, or pass --no-stdin.');
  const chunks = (process.stdin as AsyncIterable<Buffer>)[Symbol.asyncIterator]();
  const first = chunks.next();
  const late = new Failure('invalid_input', `Input came on stdin after the run had started without it. ${WAYS}`);
  const limit = why === 'extra' ? WAIT_MS : 0;
  if ((await within(limit, late, root.signal, () => first).catch((error: unknown) => error)) === late) {
    root.warn(`Nothing came on stdin within 3s, so the run goes on without it. ${WAYS}`);
    first.then(({ done }) => done || root.abort(late)).catch(() => {});
    return '';
  }
  async function* all(): AsyncGenerator<Buffer> {
    for (let next = await first; !next.done; next = await chunks.next()) yield next.value;
  }
  const fix = 'save it in the workspace for the model to read';
  const bytes = await unlessAborted(root.signal, () => readAll(all(), MAX_BYTES, fix)).catch((error: Error) => {
    throw new Failure('invalid_input', `Cannot read stdin: ${error.message}.`);
  });
  return new TextDecoder().decode(bytes);
}
