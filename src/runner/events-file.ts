import { closeSync, constants, mkdirSync, openSync, writeSync } from 'node:fs';
import { dirname } from 'node:path';
import type { Env } from '../contract/env.ts';
import { codeOf, Failure, messageOf } from '../contract/failure.ts';
import type { Sink } from '../telemetry/feed.ts';
import { type Inputs, objectionTo, statOf } from './overwrite.ts';

/** Blocking on a FIFO would stop the whole process, its timers and signal handlers included. */
const FLAGS = constants.O_WRONLY | constants.O_CREAT | constants.O_TRUNC | constants.O_APPEND | constants.O_NONBLOCK;
const POLL_MS = 5;
const WAIT_FOR_READER_MS = 10_000;

/** `--events`: each line is in the file before the run goes on, so a killed run leaves all that it had said. */
export class EventsFile implements Sink {
  readonly #path: string;
  readonly #objection: () => string | undefined;
  readonly #queue: Buffer[] = [];
  #file: number | undefined;
  #giveUpAt: number | undefined;
  #backlog: Promise<void> | undefined;
  #failure: Failure | undefined;

  constructor(path: string, inputs: Inputs, env: Env) {
    this.#path = path;
    this.#objection = () => objectionTo(path, inputs, env);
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

  /** Gives the failure, if a line did not arrive. */
  async close(): Promise<Failure | undefined> {
    await this.#backlog;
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
      for (let bytes = this.#queue[0]; bytes; bytes = this.#queue[0]) {
        const written = writeSync(this.#file, bytes);
        if (written < bytes.length) this.#queue[0] = bytes.subarray(written);
        else this.#queue.shift();
      }
    } catch (error) {
      if (codeOf(error) === 'EAGAIN') return false;
      const message = `Cannot write the events to "${this.#path}": ${messageOf(error)}. Give --events another place.`;
      this.#failure = error instanceof Failure ? error : new Failure('output_failed', message);
    }
    return true;
  }

  #open(): number | undefined {
    const objection = this.#objection();
    if (objection) {
      throw new Failure('invalid_input', `--events would overwrite ${this.#path}, ${objection}. Name another file.`);
    }
    mkdirSync(dirname(this.#path), { recursive: true });
    try {
      return openSync(this.#path, FLAGS);
    } catch (error) {
      if (codeOf(error) !== 'ENXIO' || !statOf(this.#path)?.isFIFO()) throw error;
      if (Date.now() < (this.#giveUpAt ??= Date.now() + WAIT_FOR_READER_MS)) return undefined;
      throw new Error(`nothing opened it for reading within ${WAIT_FOR_READER_MS / 1000}s`, { cause: error });
    }
  }
}
