import { fstatSync, writeFileSync } from 'node:fs';
import { Writable } from 'node:stream';
import { Failure } from '../../protocol/failure.ts';
import type { RestorableFile } from '../../runner/restorable-file.ts';
import { errorCode, errorMessage } from '../../util/errors.ts';
import { printable } from '../../util/text.ts';

/** CI systems obey some of what is written to their logs, and keep every frame of an animation. */
const CI_VARIABLES = ['CI', 'GITHUB_ACTIONS', 'TF_BUILD', 'TEAMCITY_VERSION'];
const inCI = (): boolean => CI_VARIABLES.some((name) => !/^(false|0|)$/i.test(process.env[name] ?? ''));

export const STDIO: number[] = [0, 1, 2];

/** stdout or stderr, with a way to wait until all that was written has left the process. */
export class Outlet {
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

  /** A person is watching, on a screen that can be redrawn. */
  get isTTY(): boolean {
    return this.#stream.isTTY === true && process.env.TERM !== 'dumb' && !inCI();
  }

  /** A terminal or a CI log may be at the other end. */
  get obeysText(): boolean {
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
    // The lines of one tick leave in one system call. stderr keeps up, since a complaint may be the last word.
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

/** Node's own stream takes a write for done when a disk that was filling up took only a part of it. */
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

let out: Outlet | undefined;
let err: Outlet | undefined;

// Opening one costs a few milliseconds, which a run that never uses it is spared.
export const stdout = (): Outlet => (out ??= new Outlet('stdout', 1));
export const stderr = (): Outlet => (err ??= new Outlet('stderr', 2));

const told = new Set<string>();

/** Notes that stderr has this message, and says whether that is new. */
export function isNews(message: string): boolean {
  return told.size < told.add(message).size;
}

/** For what no event can carry any more. */
export function complain(message: string): void {
  if (isNews(message)) stderr().write(`truerun: ${printable(message)}\n`);
}

/** Exits once the output is out: `process.exit` alone drops what a slow reader has not yet taken. */
export async function exit(code: number): Promise<never> {
  await out?.drained().catch((failure: Failure) => complain(failure.message));
  await err?.settled();
  restoreOutlets();
  await err?.settled();
  process.exit(code);
}

/** The last lines went to the file that was opened, which may no longer be the one with the name. */
export function restoreOutlets(): void {
  for (const outlet of [out, err]) {
    try {
      outlet?.restore();
    } catch (error) {
      complain(errorMessage(error));
    }
  }
}
