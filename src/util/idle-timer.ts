const STEPS = 10;

/**
 * A timeout for waiting on input. After the process was stopped, or its event loop was blocked, a plain timer fires
 * before the input that arrived meanwhile is read. This one counts its time in steps, so that such a pause uses up one
 * step at most, and it lets waiting input be read before it fires.
 */
export class IdleTimer {
  readonly #interval: NodeJS.Timeout;
  #firing: NodeJS.Immediate | undefined;
  #steps = 0;

  constructor(ms: number, onIdle: () => void) {
    this.#interval = setInterval(
      () => {
        if (++this.#steps !== STEPS) return;
        this.#firing = setImmediate(() => {
          this.clear();
          onIdle();
        });
      },
      Math.ceil(ms / STEPS),
    );
  }

  /** Starts the wait again, unless the timer has fired or been cleared. */
  refresh(): void {
    this.#steps = 0;
    clearImmediate(this.#firing);
    this.#interval.refresh();
  }

  clear(): void {
    clearInterval(this.#interval);
    clearImmediate(this.#firing);
  }
}
