// Starts the wrapped program, and passes its stdin, stdout and stderr through.
import { accessSync, constants, fstatSync, statSync } from 'node:fs';
import { delimiter, resolve } from 'node:path';
import { type Duplex, Readable, type Writable } from 'node:stream';
import type { Environment, ProcessRequest } from '../../environment/environment.ts';
import { readExitStatus, startWithRealPipes } from '../../environment/shell.ts';
import { Failure } from '../../protocol/failure.ts';
import type { Env } from '../../util/env.ts';
import { errorMessage, orUndefined } from '../../util/errors.ts';

/** How long output may still arrive after the program has gone. A process that detached itself can hold a pipe open. */
const LAST_OUTPUT_MS = 2000;

/** A number is one of this process's own descriptors. Outside a sandbox, the program gets that descriptor itself. */
export interface ProgramStdio {
  stdin: Readable | 0 | undefined;
  stdout: Writable | 1 | 2;
  stderr: Writable | 1 | 2;
}

export interface RunningProgram {
  /** As a shell reports it. */
  exitCode: Promise<number>;
  /** Ends the program and all that it started, and resolves once its output has been handed on. */
  stop(): Promise<void>;
}

/** The absolute path of the program that a command names. Its own name is kept, since a link's target may have another. */
export function locateProgram(name: string, env: Env, dir: string): string {
  const folders = name.includes('/') ? [''] : (env.PATH ?? '/usr/bin:/bin').split(delimiter);
  const isExecutable = (path: string): boolean | undefined =>
    orUndefined(() => {
      accessSync(path, constants.X_OK);
      return statSync(path).isFile();
    });
  const found = folders.map((folder) => resolve(dir, folder, name)).find(isExecutable);
  if (found) return found;
  const problem = name.includes('/')
    ? `${resolve(dir, name)} is not an executable file`
    : `there is no ${name} on PATH`;
  throw new Failure(
    'setup_failed',
    `The program cannot start: ${problem}. Install it, or correct the command after --.`,
  );
}

/** `onFailure` is called if the program's output cannot be delivered. */
export async function startProgram(
  environment: Environment,
  request: Omit<ProcessRequest, 'stdio'>,
  { stdin, stdout, stderr }: ProgramStdio,
  onFailure: (failure: Failure) => void,
): Promise<RunningProgram> {
  const { isSandboxed } = environment;
  const source = stdin === 0 && isSandboxed ? openOwnStdin() : stdin;
  const stdio = [source, stdout, stderr].map((end) => {
    if (end === undefined) return 'ignore';
    return typeof end === 'number' && !isSandboxed ? end : 'pipe';
  });
  const program = stdio.includes('pipe')
    ? await startWithRealPipes(environment, { ...request, stdio })
    : await environment.start({ ...request, stdio }).then((each) => ({ ...each, exitCode: readExitStatus(each) }));

  const [input, ...outputs] = program.stdio;
  // A program need not read all of its input.
  input?.on('error', () => {});
  if (input && typeof source === 'object') source.on('error', () => input.end()).pipe(input);
  const copies = [stdout, stderr].flatMap((to, at) => {
    const from = outputs[at];
    return from ? new OutputCopy(from, typeof to === 'number' ? openOwnOutput(to) : to, onFailure) : [];
  });
  return {
    exitCode: program.exitCode,
    async stop() {
      if (input && typeof source === 'object') source.unpipe(input);
      await Promise.all([program.stop(), ...copies.map((copy) => copy.finish())]);
    },
  };
}

/** The text, followed by whatever the program's stdin would have held. */
export function prependInput(text: string, stdin: ProgramStdio['stdin']): Readable {
  const rest = stdin === 0 ? openOwnStdin() : stdin;
  return Readable.from(
    (async function* () {
      yield text;
      if (rest) yield* rest;
    })(),
  );
}

/** A terminal cannot be passed on through a pipe, and most agents would wait for that pipe to end. */
function openOwnStdin(): Readable | undefined {
  return orUndefined(() => !fstatSync(0).isCharacterDevice()) ? process.stdin : undefined;
}

const openOwnOutput = (descriptor: 1 | 2): Writable => (descriptor === 1 ? process.stdout : process.stderr);

/** Copies one of the program's outputs, at the pace of its reader. */
class OutputCopy {
  readonly #from: Duplex;
  readonly #to: Writable;
  readonly #closed: Promise<unknown>;
  readonly #onError: (error: Error) => void;
  #written: Promise<void> = Promise.resolve();
  #isFinishing = false;

  constructor(from: Duplex, to: Writable, onFailure: (failure: Failure) => void) {
    this.#from = from;
    this.#to = to;
    this.#onError = (error) => {
      onFailure(new Failure('output_failed', `The program's output could not be delivered: ${errorMessage(error)}.`));
    };
    this.#closed = new Promise((done) => from.on('error', done).once('end', done).once('close', done));
    to.on('error', this.#onError);
    from.on('data', (chunk: Buffer) => {
      this.#written = new Promise((done) => {
        const hasRoom = to.write(chunk, (error) => {
          if (error) this.#onError(error);
          from.resume();
          done();
        });
        if (!hasRoom && !this.#isFinishing) from.pause();
      });
    });
  }

  /** What is left is small, and is taken at once, since the processes that hold it are about to be killed. */
  async finish(): Promise<void> {
    this.#isFinishing = true;
    this.#from.resume();
    const timer = setTimeout(() => this.#from.destroy(), LAST_OUTPUT_MS);
    await this.#closed;
    clearTimeout(timer);
    await this.#written;
    if (!this.#to.errored) this.#to.off('error', this.#onError);
  }
}
