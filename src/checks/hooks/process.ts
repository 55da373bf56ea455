// Runs one shell line with text on its stdin, and gives its stdout and stderr apart.
import type { Readable } from 'node:stream';
import type { Environment } from '../../environment/environment.ts';
import { unlessAborted } from '../../util/abort.ts';
import { MIB } from '../../util/bytes.ts';
import type { Env } from '../../util/env.ts';
import { newID } from '../../util/ids.ts';

const MAX_OUTPUT_BYTES = 16 * MIB;

/**
 * Node's pipes are sockets, on which `/dev/stdin` and `/dev/stderr` cannot be opened, so each stream goes through a real
 * pipe. A process in the background may hold these open, so a mark on each says where the command's output ends.
 */
const LAUNCHER = `command -p cat | { {
  /bin/sh -c -- "$0" 3>&-; code=$?; printf '%s%03d' "$1" $code; printf '%s%03d' "$1" $code >&2
} 2>&1 1>&3 | command -p cat >&2 3>&-; } 3>&1 | command -p cat`;
const CODE_DIGITS = 3;

/** A hook's shell line, and what it is run with. */
export interface LineRequest {
  line: string;
  stdin: string;
  env?: Env;
  signal: AbortSignal;
}

export interface LineResult {
  exitCode: number;
  stdout: string;
  stderr: string;
}

/** Throws if the line cannot start, or is ended from outside. */
export async function runLine(
  environment: Environment,
  { line, stdin, env, signal }: LineRequest,
): Promise<LineResult> {
  const mark = newID('end');
  const running = await environment.start({
    program: '/bin/sh',
    args: ['-c', LAUNCHER, line, mark],
    cwd: environment.dir,
    env,
    stdio: ['pipe', 'pipe', 'pipe'],
  });
  try {
    // A command need not read its input.
    running.stdio[0]!.on('error', () => {}).end(stdin);
    const [stdout, stderr] = await unlessAborted(signal, () =>
      Promise.all([readToMark(running.stdio[1]!, mark), readToMark(running.stdio[2]!, mark)]),
    );
    return { exitCode: stdout.exitCode, stdout: stdout.text, stderr: stderr.text };
  } catch (error) {
    await running.stop();
    throw error;
  }
}

function readToMark(stream: Readable, mark: string): Promise<{ text: string; exitCode: number }> {
  const ending = new RegExp(`${mark}(\\d{${CODE_DIGITS}})`);
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    let tail = '';
    const read = (chunk: Buffer): void => {
      chunks.push(chunk);
      size += chunk.length;
      tail = tail.slice(-mark.length - CODE_DIGITS) + chunk.toString('latin1');
      const found = ending.exec(tail);
      if (!found && size <= MAX_OUTPUT_BYTES) return;
      stream.off('data', read).resume();
      if (!found) return reject(new Error(`it wrote more than ${MAX_OUTPUT_BYTES / MIB} MiB`));
      const text = Buffer.concat(chunks.splice(0)).toString('utf8', 0, size - tail.length + found.index);
      resolve({ text, exitCode: Number(found[1]) });
    };
    stream.on('data', read).on('error', reject);
    stream.on('close', () => reject(new Error('it was killed')));
  });
}
