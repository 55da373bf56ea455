// Writing to stdout and stderr, and exiting only once they have been written.
import { fstatSync, writeFileSync } from 'node:fs';
import { Writable } from 'node:stream';
import type { ProgramStdio } from '../../engines/wrapped/program.ts';
import { Failure } from '../../protocol/failure.ts';
import type { RestorableFile } from '../../runner/restorable-file.ts';
import { errorCode, errorMessage } from '../../util/errors.ts';
import { printable } from '../../util/text.ts';

/** CI systems obey some of what is written to their logs, and keep every frame of an animation. */
const CI_VARIABLES = ['CI', 'GITHUB_ACTIONS', 'TF_BUILD', 'TEAMCITY_VERSION'];
const inCI = (): boolean => CI_VARIABLES.some((name) => !/^(false|0|)$/i.test(process.env[name] ?? ''));

/** The descriptors of stdin, stdout and stderr. */
export const STDIO: number[] = [0, 1, 2];

/** stdout or stderr, with a way to wait until all that was written has left the process. */
export class OutputStream {
  /** Called when the first write fails. Later writes are dropped. */
  onFailure: (failure: Failure) => void = () => {};
  failure: Failure | undefined;
  readonly #name: string;
  readonly #stream: Writable & Partial<Pick<NodeJS.WriteStream, 'isTTY' | 'columns' | 'hasColors'>>;
  readonly #descriptor: number;
  readonly #isFile: boolean;
  #restorable: RestorableFile | undefined;
  #pending = 0;
  #waiters: (() => void)[] = [];

  constructor(name: 'stdout' | 'stderr', descriptor: number) {
    this.#name = name;
    this.#descriptor = descriptor;
    this.#isFile = fstatSync(descriptor).isFile();
    this.#stream = this.#isFile
      ? wholeWrites((bytes) => (this.#restorable ? this.#restorable.write(bytes) : writeFileSync(descriptor, bytes)))
      : process[name];
    // Each write's callback gets the error too.
    this.#stream.on('error', () => {});
  }

  /** Whether a person is watching, on a screen that can be redrawn. */
  get isTTY(): boolean {
    return this.#stream.isTTY === true && process.env.TERM !== 'dumb' && !inCI();
  }

  /** Whether the reader may be a terminal or a CI log, which act on control sequences in the text. */
  get interpretsControls(): boolean {
    return this.#stream.isTTY === true || (inCI() && !this.#isFile);
  }

  get columns(): number {
    return this.#stream.columns || 120;
  }

  get hasColors(): boolean {
    return this.#stream.hasColors?.() ?? false;
  }

  write(text: string | Uint8Array): void {
    if (this.failure) return;
    // The lines of one tick leave in one system call. stderr is not batched, since the process may exit at once.
    if (this.#name === 'stdout' && !this.#stream.isTTY && !this.#stream.writableCorked) {
      this.#stream.cork();
      process.nextTick(() => this.#stream.uncork());
    }
    this.#pending++;
    this.#stream.write(text, this.#written);
  }

  /** If this is a file within reach of the model's commands, prepares to restore it. Call it before the first write. */
  async protect(workspace: string): Promise<void> {
    if (!this.#isFile) return;
    this.#restorable = (await import('../../runner/restorable-file.ts')).openRedirected(this.#descriptor, workspace);
  }

  /** Undoes what the model's commands did to a protected file, and checks that `reserve` more bytes would fit. */
  restore(reserve = 0): void {
    try {
      this.#restorable?.restore(reserve);
    } catch (error) {
      throw this.#describe(error);
    }
  }

  /** Resolves once each write has left, or failed. */
  async settled(): Promise<void> {
    if (this.#pending > 0) await new Promise<void>((resolve) => this.#waiters.push(resolve));
  }

  /** Rejects if a write failed. */
  async drained(): Promise<void> {
    await this.settled();
    if (this.failure) throw this.failure;
  }

  readonly #written = (error: Error | null | undefined): void => {
    if (error && !this.failure) {
      this.failure = this.#describe(error);
      this.onFailure(this.failure);
    }
    if (--this.#pending === 0) for (const wake of this.#waiters.splice(0)) wake();
  };

  #describe(error: unknown): Failure {
    const closed = ['EPIPE', 'ECONNRESET'].includes(errorCode(error) ?? '');
    const why = closed ? 'its reader closed it. Read it to its end' : `${errorMessage(error)}. Send it somewhere else`;
    return new Failure('output_failed', `Not all of ${this.#name} was delivered: ${why}.`);
  }
}

/** Node's own file stream reports success when a full disk took only a part of a write. This one fails. */
function wholeWrites(writeAll: (bytes: Buffer) => void): Writable {
  return new Writable({
    write(bytes: Buffer, _encoding, done) {
      try {
        writeAll(bytes);
      } catch (error) {
        return done(error as Error);
      }
      done();
    },
  });
}

let out: OutputStream | undefined;
let err: OutputStream | undefined;

// Each is opened on first use, since that costs a few milliseconds.
export const stdout = (): OutputStream => (out ??= new OutputStream('stdout', 1));
export const stderr = (): OutputStream => (err ??= new OutputStream('stderr', 2));

/** Gives a wrapped program our own stdio. Unless it keeps stdout, what it writes there goes to stderr. */
export function inheritStdio({ hasStdin, keepsStdout }: { hasStdin: boolean; keepsStdout: boolean }): ProgramStdio {
  // A terminal cannot be passed on through a pipe, and most agents would wait for that pipe to end.
  const input = { descriptor: 0, open: () => (fstatSync(0).isCharacterDevice() ? undefined : process.stdin) };
  const output = { descriptor: 1, open: () => process.stdout };
  const errors = { descriptor: 2, open: () => process.stderr };
  return { stdin: hasStdin ? input : undefined, stdout: keepsStdout ? output : errors, stderr: errors };
}

const printed = new Set<string>();

/** Records that this message is being printed on stderr. Returns false if it was printed before. */
export function markPrinted(message: string): boolean {
  return printed.size < printed.add(message).size;
}

/** Prints a problem on stderr, once. It is for problems that no event can carry. */
export function printProblem(message: string): void {
  if (markPrinted(message)) stderr().write(`truerun: ${printable(message)}\n`);
}

/** Exits once the output is out: `process.exit` alone drops what a slow reader has not yet taken. */
export async function exit(code: number): Promise<never> {
  await out?.drained().catch((failure: Failure) => printProblem(failure.message));
  await err?.settled();
  restoreRedirectedFiles();
  await err?.settled();
  process.exit(code);
}

/** Restores redirected files once more, since a command may have replaced the file that got the last lines. */
export function restoreRedirectedFiles(): void {
  for (const stream of [out, err]) {
    try {
      stream?.restore();
    } catch (error) {
      printProblem(errorMessage(error));
    }
  }
}
