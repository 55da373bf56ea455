import type { Sink } from '../../../core/feed.ts';
import type { Failure } from '../../../protocol/failure.ts';
import { type Invocation, invoke } from '../../../runner/invoke.ts';
import { isInside } from '../../../util/paths.ts';
import { findRootProblem } from '../policy/root-folder.ts';
import type { ServerPolicy } from '../policy/server-policy.ts';
import type { Append, DeletedRun, QueuedRun, RunCommand, RunStore } from '../queue/backend.ts';
import { lostFailure, StreamWriter } from '../queue/stream-writer.ts';
import type { AcceptedRequest } from '../requests/request.ts';
import { resourcesToLock } from './job.ts';
import { Mirrors } from './mirrors.ts';
import { ResourceLocks } from './resource-locks.ts';
import { type ExecutorResources, ServiceRun } from './run.ts';
import { ServiceSessions } from './sessions.ts';

export interface ExecutorOptions {
  /** How long a session or a mirror is kept after its last use. */
  retentionMs: number;
  approvalTimeoutMs: number;
  warn: (message: string) => void;
}

/** Executes the runs of this process, whichever queue they came from. A worker has one, and so does a server. */
export class RunExecutor {
  /** Once set, a queue hands over no more runs. */
  draining = false;
  readonly #policy: ServerPolicy;
  readonly #observers: Sink[];
  readonly #resources: ExecutorResources;
  readonly #locks = new ResourceLocks();
  readonly #live = new Map<string, { run: ServiceRun; invocation: Invocation; stored: Promise<unknown> }>();
  readonly #warn: (message: string) => void;
  #reportedProblem: string | undefined;

  constructor(policy: ServerPolicy, observers: Sink[], { retentionMs, approvalTimeoutMs, warn }: ExecutorOptions) {
    this.#policy = policy;
    this.#observers = observers;
    this.#warn = warn;
    const mirrors = new Mirrors({ env: policy.env, retentionMs, warn });
    this.#resources = { policy, mirrors, sessions: new ServiceSessions(policy, retentionMs), approvalTimeoutMs };
  }

  get running(): string[] {
    return [...this.#live.keys()];
  }

  /** Why this process's `--dir` looks unmounted, if it does. It still takes the runs that `canRun` allows. */
  get problem(): string | undefined {
    return findRootProblem(this.#policy.root);
  }

  /** Does `work` once no earlier run needs the same session, or may write in the same folder. */
  withLocks<T>(queued: QueuedRun, work: () => Promise<T>): Promise<T> {
    return this.#locks.withLocks(resourcesToLock(this.#policy, queued), work);
  }

  /** False for a run that needs files which this process lacks, so that another can take it. It warns of the first. */
  canRun({ repo, dir, rootHasFiles }: AcceptedRequest): boolean {
    const needsFiles = repo === undefined ? dir !== '.' || rootHasFiles : isInside(this.#policy.root, repo);
    if (!needsFiles) return true;
    const { problem } = this;
    if (problem && problem !== this.#reportedProblem) this.#warn(`Runs are being handed back, since ${problem}`);
    this.#reportedProblem = problem;
    return problem === undefined;
  }

  deliver(id: string, command: RunCommand): void {
    this.#live.get(id)?.run.deliver(command);
  }

  /** Removes the session of a run that was deleted. */
  async forget(run: DeletedRun): Promise<void> {
    this.#resources.sessions.forget(run);
  }

  mustWait(queued: QueuedRun): boolean {
    return this.#locks.blockers(resourcesToLock(this.#policy, queued)).length > 0;
  }

  /** Rejects if the stream could not be stored to its end. Someone must then close it. */
  async run(queued: QueuedRun, store: RunStore): Promise<void> {
    const { id, traceparent, tracestate, baggage, tenant, labels, createdAt: queuedAt } = queued.meta;
    const { env } = this.#policy;
    const appendOrStop: Append = (batch) =>
      store.append(batch).catch((error: unknown) => {
        this.stop(id, lostFailure());
        throw error;
      });
    const writer = new StreamWriter(appendOrStop, this.#observers);
    const caller = { traceparent, tracestate, baggage, tenant, labels };
    const options = { command: 'serve', env, sinks: [writer], invocationID: id, queuedAt, ...caller };
    const run = new ServiceRun(this.#resources, queued, store);
    const invocation = invoke(options, (root) => run.execute(root));
    const stored = invocation.result.then(() => writer.drained());
    this.#live.set(id, { run, invocation, stored });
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
