// Starts the wrapped program, and passes its stdin, stdout and stderr through.
import { accessSync, constants, statSync } from 'node:fs';
import { delimiter, resolve } from 'node:path';
import { Readable, type Writable } from 'node:stream';
import type { Environment, ProcessRequest } from '../../environment/environment.ts';
import { readExitStatus, startWithRealPipes } from '../../environment/shell.ts';
import { Failure } from '../../protocol/failure.ts';
import type { Env } from '../../util/env.ts';
import { errorMessage, orUndefined } from '../../util/errors.ts';
import type { ProgramOutputFile } from './output-file.ts';

/** How long output may still arrive after the program has gone. A process that detached itself can hold a pipe open. */
const LAST_OUTPUT_MS = 2000;

/** One of this process's own descriptors. Outside a sandbox the program gets it directly, and inside it gets a copy of the stream. */
export interface Inherited<Stream> {
  descriptor: number;
  open(): Stream;
}

/** What is left out is empty, or is discarded. */
export interface ProgramStdio {
  stdin?: Readable | Inherited<Readable | undefined> | undefined;
  stdout?: Writable | Inherited<Writable> | undefined;
  stderr?: Writable | Inherited<Writable> | undefined;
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

/** Whether the program's stdout is neither discarded nor a terminal. */
export function mayWriteToPipe({ isSandboxed }: Environment, { stdout }: ProgramStdio): boolean {
  if (isSandboxed || !isInherited(stdout)) return stdout !== undefined;
  return !process.getBuiltinModule('node:tty').isatty(stdout.descriptor);
}

/** `onFailure` is called if the program's output cannot be delivered. */
export async function startProgram(
  environment: Environment,
  request: Omit<ProcessRequest, 'stdio'>,
  { stdin, stdout, stderr }: ProgramStdio,
  onFailure: (failure: Failure) => void,
  outputFile?: ProgramOutputFile,
): Promise<RunningProgram> {
  const connect = <Stream extends object>(
    end: Stream | Inherited<Stream | undefined> | undefined,
  ): Stream | number | undefined => (isInherited(end) && !environment.isSandboxed ? end.descriptor : openStream(end));
  const [source, ...targets] = [
    connect(stdin),
    outputFile ? openStream(stdout) : connect(stdout),
    connect(stderr),
  ] as const;
  const stdio = [source, ...targets].map((end) => (typeof end === 'object' ? 'pipe' : (end ?? 'ignore')));
  const program = stdio.includes('pipe')
    ? await startWithRealPipes(environment, { ...request, stdio }, outputFile?.path)
    : await environment.start({ ...request, stdio }).then((each) => ({ ...each, exitCode: readExitStatus(each) }));

  const [input, ...outputs] = program.stdio;
  if (outputFile) outputs[0]?.resume();
  // A program need not read all of its input.
  input?.on('error', () => {});
  if (input && typeof source === 'object') source.on('error', () => input.end()).pipe(input);
  const copies = targets.flatMap((to, at) => {
    const from = at === 0 && outputFile ? outputFile.follow(program.exitCode) : outputs[at];
    return from && typeof to === 'object' ? new OutputCopy(from, to, onFailure) : [];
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
  const rest = openStream(stdin);
  return Readable.from(
    (async function* () {
      yield text;
      if (rest) yield* rest;
    })(),
  );
}

const isInherited = (end: object | undefined): end is Inherited<unknown> => end !== undefined && 'descriptor' in end;

function openStream<Stream extends object>(
  end: Stream | Inherited<Stream | undefined> | undefined,
): Stream | undefined {
  return isInherited(end) ? (end.open() as Stream | undefined) : end;
}

/** Copies one of the program's outputs, at the pace of its reader. */
class OutputCopy {
  readonly #from: Readable;
  readonly #to: Writable;
  readonly #closed: Promise<unknown>;
  readonly #onError: (error: Error) => void;
  #written: Promise<void> = Promise.resolve();
  #isFinishing = false;

  constructor(from: Readable, to: Writable, onFailure: (failure: Failure) => void) {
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
