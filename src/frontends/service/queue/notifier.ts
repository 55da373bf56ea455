import { EventEmitter } from 'node:events';

/** A notification can be lost with a connection, so readers also poll this often. It paces keep-alives too. */
const LOOK_AGAIN_MS = 5000;
/** The more readers a run has, the less often they are woken, so that they cannot take the CPU from the runs. */
const PAUSE_PER_READER_MS = 2;

/** Tells a run's readers that there is more to read. It carries no lines, so a slow reader builds up no backlog. */
export class RunNotifier {
  readonly #emitter = new EventEmitter().setMaxListeners(0);
  /** Runs whose readers are about to be woken. */
  readonly #due = new Set<string>();

  announce(id: string, ended: boolean): void {
    const topic = `line ${id}`;
    const readers = this.#emitter.listenerCount(topic);
    if (ended) {
      for (const name of [topic, `end ${id}`]) this.#emitter.emit(name);
    } else if (readers > 0 && !this.#due.has(id)) {
      this.#due.add(id);
      setTimeout(() => this.#due.delete(id) && this.#emitter.emit(topic), readers * PAUSE_PER_READER_MS);
    }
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
