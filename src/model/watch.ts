import { Failure } from '../protocol/failure.ts';
import { IdleTimer } from '../util/idle-timer.ts';

/** A server that sends only keep-alives gets this many idle timeouts to send something else. */
const KEEP_ALIVE_FACTOR = 6;

/** What one attempt and its HTTP response tell each other, and the timers that notice silence. */
export class Watch {
  /** The HTTP status, once there is one. */
  status: number | undefined;
  /** A Responses stream ended `incomplete`, which its adapter can hide. */
  incomplete = false;
  /** An error that the server sent as plain JSON inside HTTP 200. */
  strayError: unknown;
  /** Ends the response's body soon, if the server does not. */
  windDown: () => void = () => {};
  /** The headers that were sent, where a token that a cloud identity fetched is first seen. */
  sent: Record<string, string> = {};
  readonly #idleMs: number;
  readonly #onSilence: (failure: Failure) => void;
  #bytes: IdleTimer | undefined;
  #content: IdleTimer | undefined;

  /** An `idleMs` of 0 turns the timers off. */
  constructor(idleMs: number, onSilence: (failure: Failure) => void) {
    this.#idleMs = idleMs;
    this.#onSilence = onSilence;
  }

  start(): void {
    if (this.#idleMs === 0) return;
    this.#bytes = this.#timer(this.#idleMs, 'nothing');
    this.#content = this.#timer(this.#idleMs * KEEP_ALIVE_FACTOR, 'only keep-alives');
  }

  stop(): void {
    this.#bytes?.clear();
    this.#content?.clear();
    this.#bytes = this.#content = undefined;
  }

  heardBytes(): void {
    this.#bytes?.refresh();
  }

  heardContent(): void {
    this.#bytes?.refresh();
    this.#content?.refresh();
  }

  #timer(ms: number, what: string): IdleTimer {
    const message = `The model sent ${what} for ${ms / 1000}s. Run it again, or raise --idle-timeout.`;
    return new IdleTimer(ms, () => this.#onSilence(new Failure('idle_timeout', message, 'MODEL_STREAM_IDLE_TIMEOUT')));
  }
}
