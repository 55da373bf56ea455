import { fstatSync, writeFileSync } from 'node:fs';
import { Writable } from 'node:stream';
import { codeOf, Failure } from '../contract/failure.ts';
import { printable } from '../stream/printable.ts';

/** CI systems obey some of what is written to their logs, and keep every frame of an animation. */
const CI_VARIABLES = ['CI', 'GITHUB_ACTIONS', 'TF_BUILD', 'TEAMCITY_VERSION'];
const inCI = (): boolean => CI_VARIABLES.some((name) => !/^(false|0|)$/i.test(process.env[name] ?? ''));

/** stdout or stderr, with a way to wait until all that was written has left the process. */
export class Outlet {
  /** Called when the first write fails. Later writes are dropped. */
  onFailure: (failure: Failure) => void = () => {};
  failure: Failure | undefined;
  readonly #name: string;
  readonly #stream: Writable & Partial<Pick<NodeJS.WriteStream, 'isTTY' | 'columns' | 'hasColors'>>;
  readonly #isFile: boolean;
  #pending = 0;
  #waiters: (() => void)[] = [];

  constructor(name: 'stdout' | 'stderr', descriptor: number) {
    this.#name = name;
    this.#isFile = fstatSync(descriptor).isFile();
    this.#stream = this.#isFile ? wholeWrites(descriptor) : process[name];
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
      const closed = ['EPIPE', 'ECONNRESET'].includes(codeOf(error) ?? '');
      const why = closed ? 'its reader closed it. Read it to its end' : `${error.message}. Send it somewhere else`;
      this.failure = new Failure('output_failed', `Not all of ${this.#name} was delivered: ${why}.`);
      this.onFailure(this.failure);
    }
    if (--this.#pending === 0) for (const wake of this.#waiters.splice(0)) wake();
  };
}

/** Node's own stream takes a write for done when a disk that was filling up took only a part of it. */
function wholeWrites(descriptor: number): Writable {
  return new Writable({
    write(bytes: Buffer, _encoding, done) {
      try {
        writeFileSync(descriptor, bytes);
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
  process.exit(code);
}
