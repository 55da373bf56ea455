import { closeSync, constants, fstatSync, mkdirSync, openSync, realpathSync, writeSync } from 'node:fs';
import { dirname } from 'node:path';
import type { Sink } from '../core/feed.ts';
import { Failure } from '../protocol/failure.ts';
import type { Env } from '../util/env.ts';
import { errorCode, errorMessage, orUndefined } from '../util/errors.ts';
import { type NamedFiles, findEventsConflict, tryStat } from './output-paths.ts';
import { RestorableFile } from './restorable-file.ts';

/** Blocking on a FIFO would stop the whole process, its timers and signal handlers included. */
const FLAGS = constants.O_WRONLY | constants.O_CREAT | constants.O_TRUNC | constants.O_APPEND | constants.O_NONBLOCK;
const POLL_MS = 5;
const WAIT_FOR_READER_MS = 10_000;

/** `--events`: each line is in the file before the run goes on, so a killed run leaves all that it had said. */
export class EventsFile implements Sink {
  readonly #path: string;
  readonly #findConflict: () => string | undefined;
  readonly #queue: Buffer[] = [];
  #file: number | undefined;
  /** Set when the file is an ordinary one, not a pipe or a device. */
  #restorable: RestorableFile | undefined;
  #giveUpAt: number | undefined;
  #backlog: Promise<void> | undefined;
  #failure: Failure | undefined;

  constructor(path: string, inputs: NamedFiles, env: Env) {
    this.#path = path;
    this.#findConflict = () => findEventsConflict(path, inputs, env);
  }

  write(_event: unknown, line: string): void {
    if (!this.#failure) {
      this.#queue.push(Buffer.from(line));
      if (!this.#backlog && !this.#flush()) this.#backlog = this.#catchUp();
    }
    if (this.#failure) throw this.#failure;
  }

  async drained(): Promise<void> {
    await this.#backlog;
    if (this.#failure) throw this.#failure;
  }

  /** Undoes what the model's commands did to the file, and checks that `reserve` more bytes would fit. */
  restore(reserve = 0): void {
    try {
      this.#restorable?.restore(reserve);
    } catch (error) {
      throw this.#describe(error);
    }
  }

  /** Restores and closes the file. It gives the failure, if the file is not whole. */
  async close(): Promise<Failure | undefined> {
    await this.#backlog;
    try {
      this.restore();
    } catch (error) {
      this.#failure ??= error as Failure;
    }
    this.#restorable?.close();
    if (this.#file !== undefined) closeSync(this.#file);
    return this.#failure;
  }

  async #catchUp(): Promise<void> {
    do await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    while (!this.#flush());
    this.#backlog = undefined;
  }

  /** False when a pipe has no room yet, or no reader. */
  #flush(): boolean {
    try {
      this.#file ??= this.#open();
      if (this.#file === undefined) return false;
      if (this.#restorable) for (const bytes of this.#queue.splice(0)) this.#restorable.write(bytes);
      for (let bytes = this.#queue[0]; bytes; bytes = this.#queue[0]) {
        const written = writeSync(this.#file, bytes);
        if (written < bytes.length) this.#queue[0] = bytes.subarray(written);
        else this.#queue.shift();
      }
    } catch (error) {
      if (errorCode(error) === 'EAGAIN') return false;
      this.#failure = this.#describe(error);
    }
    return true;
  }

  #describe(error: unknown): Failure {
    const message = `Cannot write the events to "${this.#path}": ${errorMessage(error)}. Give --events another place.`;
    return error instanceof Failure ? error : new Failure('output_failed', message);
  }

  #open(): number | undefined {
    const conflict = this.#findConflict();
    if (conflict) {
      throw new Failure('invalid_input', `--events would overwrite ${this.#path}, ${conflict}. Name another file.`);
    }
    mkdirSync(dirname(this.#path), { recursive: true });
    try {
      const file = openSync(this.#path, FLAGS);
      // A name such as /dev/fd/3 stands for the file's own, which is the one to restore.
      const name = /^\/(dev|proc)\//.test(this.#path) ? orUndefined(() => realpathSync.native(this.#path)) : this.#path;
      if (name !== undefined && fstatSync(file).isFile()) this.#restorable = new RestorableFile(file, name);
      return file;
    } catch (error) {
      if (errorCode(error) !== 'ENXIO' || !tryStat(this.#path)?.isFIFO()) throw error;
      if (Date.now() < (this.#giveUpAt ??= Date.now() + WAIT_FOR_READER_MS)) return undefined;
      throw new Error(`nothing opened it for reading within ${WAIT_FOR_READER_MS / 1000}s`, { cause: error });
    }
  }
}
