import type { Sink } from '../../core/feed.ts';
import type { Failure } from '../../protocol/failure.ts';
import { type Invocation, invoke } from '../../runner/invoke.ts';
import { runJob } from '../../runner/job.ts';
import { prepareJob, resourcesToLock } from './job.ts';
import type { ServerPolicy } from './policy.ts';
import type { AcceptedRequest, Append, DeletedRun, QueuedRun, RunCommand, RunStore } from './queue/backend.ts';
import { lostFailure, StreamWriter } from './queue/stream-writer.ts';
import { ResourceLocks } from './resource-locks.ts';

/** The runs of this process, whichever queue they came from. */
export class Worker {
  /** Once set, a queue hands over no more runs. */
  draining = false;
  readonly #policy: ServerPolicy;
  readonly #observers: Sink[];
  readonly #locks = new ResourceLocks();
  readonly #live = new Map<string, { invocation: Invocation; stored: Promise<unknown> }>();

  constructor(policy: ServerPolicy, observers: Sink[]) {
    this.#policy = policy;
    this.#observers = observers;
  }

  get running(): string[] {
    return [...this.#live.keys()];
  }

  /** Does `work` once no earlier run needs the same session, or may write in the same folder. */
  withLocks<T>({ request }: QueuedRun, work: () => Promise<T>): Promise<T> {
    return this.#locks.withLocks(resourcesToLock(this.#policy, request), work);
  }

  canRun(_request: AcceptedRequest): boolean {
    return true;
  }

  deliver(_id: string, _command: RunCommand): void {}

  async forget(_run: DeletedRun): Promise<void> {}

  mustWait({ request }: QueuedRun): boolean {
    return this.#locks.blockers(resourcesToLock(this.#policy, request)).length > 0;
  }

  /** Rejects if the stream could not be stored to its end. Someone must then close it. */
  async run({ meta: { id, traceparent }, request }: QueuedRun, { append }: RunStore): Promise<void> {
    const { env } = this.#policy;
    const appendOrStop: Append = (batch) =>
      append(batch).catch((error: unknown) => {
        this.stop(id, lostFailure());
        throw error;
      });
    const writer = new StreamWriter(appendOrStop, this.#observers);
    const options = { command: 'serve', env, sinks: [writer], traceparent, invocationID: id };
    const invocation = invoke(options, async (root) => {
      // With its first line stored, a run can no longer be taken for one that is yet to start.
      await root.waitForSinks();
      return runJob(root, ...prepareJob(this.#policy, request));
    });
    const stored = invocation.result.then(() => writer.drained());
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
