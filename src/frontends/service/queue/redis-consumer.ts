// `truerun worker`: takes jobs from BullMQ, and keeps the leases of the runs that it has.
import { randomUUID } from 'node:crypto';
import { DelayedError, type Job, Worker as BullWorker } from 'bullmq';
import { errorMessage } from '../../../util/errors.ts';
import type { Worker } from '../worker.ts';
import type { AcceptedRequest, QueuedRun, RunMeta } from './backend.ts';
import { CANCELS_CHANNEL, PREFIX } from './lua.ts';
import { HEARTBEATS_PER_LEASE, QUEUE_NAME, type RedisBackend, type RedisBackendOptions, runScript } from './redis.ts';
import { cancelledFailure, lostFailure } from './stream-writer.ts';

/** How soon a run whose session or folder is busy is offered again. The wait grows with the queue. */
const OFFER_AGAIN_MS = 250;
const PAUSE_PER_QUEUED_MS = 5;
const CAUSES = { lost: lostFailure, cancelled: cancelledFailure };

/** Feeds a worker from the shared queue. */
export class RedisConsumer {
  readonly #backend: RedisBackend;
  readonly #worker: Worker;
  readonly #options: RedisBackendOptions;
  readonly #token = randomUUID();
  readonly #jobs: BullWorker;
  readonly #heartbeat: NodeJS.Timeout;
  /** The runs that we have taken. A job can be delivered twice, if its lock expired while this process was stalled. */
  readonly #taken = new Set<string>();
  #waiting = 0;

  constructor(backend: RedisBackend, worker: Worker, options: RedisBackendOptions & { concurrency: number }) {
    const { concurrency, leaseMs } = options;
    this.#backend = backend;
    this.#worker = worker;
    this.#options = options;
    this.#jobs = new BullWorker(QUEUE_NAME, (job, token) => this.#take(job, token), {
      connection: backend.redis,
      prefix: PREFIX,
      concurrency,
      lockDuration: leaseMs,
      stalledInterval: leaseMs,
      runRetryDelay: OFFER_AGAIN_MS,
      // A stalled job is always offered again. The claim lets it through only if its run never started.
      maxStalledCount: Number.MAX_SAFE_INTEGER,
    });
    // These errors are outages and lost locks, which the connection and the leases already report.
    this.#jobs.on('error', () => {});
    this.#heartbeat = setInterval(() => void this.#renew(), leaseMs / HEARTBEATS_PER_LEASE);
  }

  async start(): Promise<void> {
    this.#backend.listener.on('message', (_channel, id) => this.#worker.stop(id, cancelledFailure()));
    await Promise.all([this.#backend.listener.subscribe(CANCELS_CHANNEL), this.#jobs.waitUntilReady()]);
  }

  /** Takes no more jobs, and resolves when those that it has taken have ended or been given back. */
  async close(): Promise<void> {
    await this.#jobs.close();
    clearInterval(this.#heartbeat);
  }

  async #take(job: Job, token: string | undefined): Promise<void> {
    const id = job.id!;
    const [meta, request] = await this.#backend.redis.hmget(`${PREFIX}:run:${id}`, 'head', 'order');
    if (!meta || !request || this.#taken.has(id)) return;
    const queued = { meta: JSON.parse(meta) as RunMeta, request: JSON.parse(request) as AcceptedRequest };
    this.#taken.add(id);
    if ((await this.#runWhenUnlocked(queued).finally(() => this.#taken.delete(id))) !== 'later') return;
    const queueLength = await this.#backend.redis.zcard(`${PREFIX}:queued`);
    await job.moveToDelayed(Date.now() + OFFER_AGAIN_MS + queueLength * PAUSE_PER_QUEUED_MS, token);
    throw new DelayedError();
  }

  /** A run holds a slot while it waits for its locks. At most half may wait, or one busy folder would block all. */
  async #runWhenUnlocked(queued: QueuedRun): Promise<string> {
    const waits = Number(this.#worker.mustWait(queued.request));
    if (this.#waiting + waits > this.#jobs.concurrency / 2) return 'later';
    this.#waiting += waits;
    return this.#worker.withLocks(queued.request, () => {
      this.#waiting -= waits;
      return this.#perform(queued);
    });
  }

  async #perform(queued: QueuedRun): Promise<string> {
    const { id } = queued.meta;
    if (this.#worker.draining) return 'later';
    const claim = await runScript<string>(this.#backend.redis, 'claim', [id, this.#token, this.#options.leaseMs]);
    if (claim !== 'ours') return claim;
    await this.#worker.run(queued, this.#backend.appender(id, this.#token)).catch((error: unknown) => {
      this.#options.warn(`Run ${id} was stopped, since its stream could not be stored: ${errorMessage(error)}`);
    });
    return claim;
  }

  /** Renews the leases. The reply also reports a cancel that we missed, and a run that was sealed as lost. */
  async #renew(): Promise<void> {
    const { redis } = this.#backend;
    const ids = this.#worker.running;
    if (ids.length === 0 || redis.status !== 'ready') return;
    const args = [this.#token, this.#options.leaseMs, ...ids];
    const replies = await runScript<('on' | keyof typeof CAUSES)[]>(redis, 'renew', args).catch(() => []);
    for (const [at, reply] of replies.entries()) if (reply !== 'on') this.#worker.stop(ids[at]!, CAUSES[reply]());
  }
}
