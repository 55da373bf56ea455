import { EventEmitter } from 'node:events';

/** A notice can be lost with a connection, so everyone looks again this often. It also paces keep-alives. */
const LOOK_AGAIN_MS = 5000;

/** Tells those who wait on a run that there is more to read. It never carries lines, so nobody can fall behind it. */
export class Changes {
  readonly #emitter = new EventEmitter().setMaxListeners(0);

  announce(id: string, ended: boolean): void {
    this.#emitter.emit(`line ${id}`);
    if (ended) this.#emitter.emit(`end ${id}`);
  }

  /** Yields at once, and again whenever it is worth looking, until the signal aborts. No change in between is missed. */
  async *watch(what: 'line' | 'end', id: string, signal: AbortSignal): AsyncGenerator<void> {
    let wake = (): void => {};
    const changed = (): void => wake();
    const timer = setInterval(changed, LOOK_AGAIN_MS);
    this.#emitter.on(`${what} ${id}`, changed);
    const stop = (): void => {
      clearInterval(timer);
      this.#emitter.off(`${what} ${id}`, changed);
      signal.removeEventListener('abort', stop);
      wake();
    };
    // A reader that vanishes may never come back to run the `finally`.
    signal.addEventListener('abort', stop);
    try {
      while (!signal.aborted) {
        const change = new Promise<void>((resolve) => (wake = resolve));
        yield;
        await change;
      }
    } finally {
      stop();
    }
  }
}
