import type { Sink } from '../../core/feed.ts';
import type { Failure } from '../../protocol/failure.ts';
import { type Invocation, invoke } from '../../runner/invoke.ts';
import { runJob } from '../../runner/job.ts';
import type { Order, Ticket } from './backend.ts';
import type { ServerPolicy } from './ceiling.ts';
import { type Append, Journal, lost } from './journal.ts';
import { Turns } from './turns.ts';

/** The runs of this process, whichever queue they came from. */
export class Worker {
  /** Once set, a queue hands over no more runs. */
  draining = false;
  readonly #ceiling: ServerPolicy;
  readonly #observers: Sink[];
  readonly #turns = new Turns();
  readonly #live = new Map<string, { invocation: Invocation; stored: Promise<unknown> }>();

  constructor(ceiling: ServerPolicy, observers: Sink[]) {
    this.#ceiling = ceiling;
    this.#observers = observers;
  }

  get running(): string[] {
    return [...this.#live.keys()];
  }

  /** Does `work` once no earlier run needs the same session, or may write in the same folder. */
  inTurn<T>(order: Order, work: () => Promise<T>): Promise<T> {
    return this.#turns.take(this.#ceiling.claims(order), work);
  }

  mustWait(order: Order): boolean {
    return this.#turns.before(this.#ceiling.claims(order)).length > 0;
  }

  /** Rejects if the stream could not be stored to its end. Someone must then close it. */
  async run({ head: { id, traceparent }, order }: Ticket, append: Append): Promise<void> {
    const { env } = this.#ceiling;
    const appendOrStop: Append = (batch) =>
      append(batch).catch((error: unknown) => {
        this.stop(id, lost());
        throw error;
      });
    const journal = new Journal(appendOrStop, this.#observers);
    const options = { command: 'serve', env, sinks: [journal], traceparent, invocationID: id };
    const invocation = invoke(options, async (root) => {
      // With its first line stored, a run can no longer be taken for one that is yet to start.
      await root.waitForSinks();
      return runJob(root, ...this.#ceiling.job(order));
    });
    const stored = invocation.result.then(() => journal.drained());
    this.#live.set(id, { invocation, stored });
    await stored.finally(() => this.#live.delete(id));
  }

  stop(id: string, cause: Failure): void {
    this.#live.get(id)?.invocation.abort(cause);
  }

  /** Starts nothing more, and resolves when the last run is stored. */
  async drain(): Promise<void> {
    this.draining = true;
    while (this.#live.size > 0) await Promise.allSettled([...this.#live.values()].map(({ stored }) => stored));
  }
}
