/** stdout or stderr, with a way to wait until all that was written has left the process. */
export class Outlet {
  readonly #stream: NodeJS.WriteStream;
  #pending = 0;
  #error: Error | undefined;
  #waiters: (() => void)[] = [];

  constructor(stream: NodeJS.WriteStream) {
    // Each write's callback gets the error too.
    this.#stream = stream.on('error', () => {});
  }

  get isTTY(): boolean {
    return this.#stream.isTTY && process.env.TERM !== 'dumb';
  }

  get columns(): number {
    return this.#stream.columns || 120;
  }

  get hasColors(): boolean {
    return this.isTTY && this.#stream.hasColors();
  }

  write(text: string): void {
    if (this.#error) return;
    this.#pending++;
    this.#stream.write(text, (error) => {
      this.#error ??= error ?? undefined;
      if (--this.#pending === 0) for (const wake of this.#waiters.splice(0)) wake();
    });
  }

  /** Rejects if a write failed. */
  async drained(): Promise<void> {
    if (this.#pending > 0) await new Promise<void>((resolve) => this.#waiters.push(resolve));
    if (this.#error) throw new Error(`${this.#error.message}. Keep its reader open until the run ends.`);
  }
}

let out: Outlet | undefined;
let err: Outlet | undefined;

// Opening one costs a few milliseconds, which a run that never uses it is spared.
export const stdout = (): Outlet => (out ??= new Outlet(process.stdout));
export const stderr = (): Outlet => (err ??= new Outlet(process.stderr));

/** Exits once the output is out: `process.exit` alone drops what a slow reader has not yet taken. */
export async function exit(code: number): Promise<never> {
  await out?.drained().catch((error: Error) => stderr().write(`truerun: stdout is incomplete: ${error.message}\n`));
  await err?.drained().catch(() => {});
  process.exit(code);
}
