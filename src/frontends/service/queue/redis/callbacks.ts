// Sends the callbacks of a shared queue. The script that ends a run puts its callback in the outbox, so that neither
// can be stored without the other. A server moves it from there into BullMQ, which keeps it and tries it again.
import { DelayedError, type Job, Queue, Worker as BullWorker } from 'bullmq';
import type { Redis } from 'ioredis';
import { errorMessage } from '../../../../util/errors.ts';
import type { Callback } from '../backend.ts';
import { CALLBACK_TRIES, CALLBACKS_PER_TENANT, callbackWaitMs } from '../callback-schedule.ts';
import { PREFIX } from './lua.ts';

const QUEUE_NAME = 'callbacks';
const OUTBOX = `${PREFIX}:outbox`;
const JOB_OPTIONS = {
  attempts: CALLBACK_TRIES,
  backoff: { type: 'custom' },
  removeOnComplete: true,
  removeOnFail: true,
};

/** So many tenants' receivers can hang before another's callback has to wait. */
const TENANTS_AT_ONCE = 32;
/** A tenant's callbacks that are put off come back this far apart, so that a long backlog keeps nobody busy. */
const PUT_OFF_GAP_MS = 10;
const MIN_PUT_OFF_MS = 250;

export class RedisCallbacks {
  readonly #redis: Redis;
  readonly #queue: Queue<Callback>;
  readonly #sender: BullWorker<Callback>;
  readonly #send: (callback: Callback) => Promise<void>;
  readonly #byTenant = new Map<string | undefined, { sending: number; putOffUntil: number }>();

  /** BullMQ needs a connection that waits out an outage. */
  constructor(
    redis: Redis,
    send: (callback: Callback) => Promise<void>,
    { leaseMs, warn }: { leaseMs: number; warn: (message: string) => void },
  ) {
    const shared = { connection: redis, prefix: PREFIX };
    this.#redis = redis;
    this.#send = send;
    this.#queue = new Queue(QUEUE_NAME, { ...shared, defaultJobOptions: JOB_OPTIONS });
    this.#sender = new BullWorker(QUEUE_NAME, (job, token) => this.#take(job, token), {
      ...shared,
      concurrency: CALLBACKS_PER_TENANT * TENANTS_AT_ONCE,
      lockDuration: leaseMs,
      stalledInterval: leaseMs,
      maxStalledCount: Number.MAX_SAFE_INTEGER,
      runRetryDelay: callbackWaitMs(1),
      settings: { backoffStrategy: callbackWaitMs },
    });
    this.#sender.on('failed', (job, error) => {
      if (job?.attemptsMade !== CALLBACK_TRIES) return;
      warn(`A callback of ${job.data.runID} was given up: ${errorMessage(error)}`);
    });
    // The server's own connection reports outages.
    this.#queue.on('error', () => {});
    this.#sender.on('error', () => {});
  }

  /** It never rejects. What stays in the outbox is taken by a later call. */
  async emptyOutbox(): Promise<void> {
    if (this.#redis.status !== 'ready') return;
    try {
      const callbacks = (await this.#redis.hvals(OUTBOX)).map((json) => JSON.parse(json) as Callback);
      if (callbacks.length === 0) return;
      await this.#queue.addBulk(callbacks.map((data) => ({ name: data.kind, data, opts: { jobId: data.id } })));
      await this.#redis.hdel(OUTBOX, ...callbacks.map(({ id }) => id));
    } catch {
      // Valkey is away or full, which /readyz reports.
    }
  }

  /** A callback that is on its way stalls, and another server sends it again. */
  close(): void {
    this.#sender.close(true).catch(() => {});
  }

  /** A callback whose tenant has its share under way is put off, which does not count as a try. */
  async #take(job: Job<Callback>, token: string | undefined): Promise<void> {
    const share = this.#byTenant.get(job.data.tenant) ?? { sending: 0, putOffUntil: 0 };
    this.#byTenant.set(job.data.tenant, share);
    if (share.sending >= CALLBACKS_PER_TENANT) {
      share.putOffUntil = Math.max(share.putOffUntil + PUT_OFF_GAP_MS, Date.now() + MIN_PUT_OFF_MS);
      await job.moveToDelayed(share.putOffUntil, token);
      throw new DelayedError();
    }
    share.sending++;
    await this.#send(job.data).finally(() => share.sending--);
  }
}
