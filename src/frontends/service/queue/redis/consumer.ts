// `truerun worker`: takes jobs from BullMQ, and keeps the leases of the runs that it has.
import { randomUUID } from 'node:crypto';
import { Worker as BullWorker } from 'bullmq';
import pLimit from 'p-limit';
import { errorMessage } from '../../../../util/errors.ts';
import type { RunExecutor } from '../../executor/executor.ts';
import type { DeletedRun, QueuedRun, RunCommand } from '../backend.ts';
import { cancelledFailure, lostFailure } from '../stream-writer.ts';
import { followStream, runScript } from './connection.ts';
import { CANCELS_CHANNEL, COMMANDS_CHANNEL, PREFIX } from './lua.ts';
import { HEARTBEATS_PER_LEASE, QUEUE_NAME, type RedisBackend, type RedisBackendOptions } from './redis-backend.ts';

/** How soon a run that was handed back is offered again. The wait grows with the number of such runs. */
const OFFER_AGAIN_MS = 250;
const PAUSE_PER_PARKED_MS = 5;
const CAUSES = { lost: lostFailure, cancelled: cancelledFailure };

/** Feeds a worker's executor from the shared queue. */
export class RedisConsumer {
  readonly #backend: RedisBackend;
  readonly #executor: RunExecutor;
  readonly #options: RedisBackendOptions;
  readonly #token = randomUUID();
  readonly #jobs: BullWorker<{ id: string }>;
  readonly #timers: NodeJS.Timeout[];
  readonly #forgetDeletedRuns: () => Promise<void>;
  /** The runs that we have taken. A run has several jobs if it was admitted again while it waited here. */
  readonly #taken = new Set<string>();
  /** For each run under way, how many of its commands it has been given. */
  readonly #delivered = new Map<string, number>();
  readonly #oneDeliveryAtATime = pLimit(1);
  #waiting = 0;

  constructor(backend: RedisBackend, executor: RunExecutor, options: RedisBackendOptions & { concurrency: number }) {
    const { concurrency, leaseMs, warn } = options;
    this.#backend = backend;
    this.#executor = executor;
    this.#options = options;
    this.#jobs = new BullWorker(QUEUE_NAME, ({ data }) => this.#take(data.id), {
      connection: backend.redis,
      prefix: PREFIX,
      concurrency,
      lockDuration: leaseMs,
      stalledInterval: leaseMs,
      runRetryDelay: OFFER_AGAIN_MS,
    });
    // These errors are outages and lost locks, which the connection and the leases already report.
    this.#jobs.on('error', () => {});
    this.#forgetDeletedRuns = followStream(backend.redis, `${PREFIX}:deleted`, (json) =>
      executor.forget(JSON.parse(json) as DeletedRun).catch((error: unknown) => warn(errorMessage(error))),
    );
    this.#timers = [
      this.#repeat(leaseMs / HEARTBEATS_PER_LEASE, () => [this.#register(), this.#renew(), this.#forgetDeletedRuns()]),
      this.#repeat(OFFER_AGAIN_MS, () => [backend.admitWith('unpark', [])]),
    ];
  }

  async start(): Promise<void> {
    const { listener } = this.#backend;
    listener.on('message', (channel, id) => {
      if (channel === CANCELS_CHANNEL) this.#executor.stop(id, cancelledFailure());
      else this.#deliverInBackground(id);
    });
    await Promise.all([listener.subscribe(CANCELS_CHANNEL, COMMANDS_CHANNEL), this.#jobs.waitUntilReady()]);
    await this.#register();
  }

  /** Takes no more jobs, and resolves when those that it has taken have ended or been given back. */
  async close(): Promise<void> {
    const closed = this.#jobs.close();
    await this.#executor.drain();
    // BullMQ cannot close while Valkey is away. A sweep then gives out again what we have not started.
    const isReady = this.#backend.redis.status === 'ready';
    if (isReady) await closed;
    else closed.catch(() => {});
    for (const timer of this.#timers) clearInterval(timer);
    if (isReady) await this.#backend.admitWith('register', [this.#token]);
  }

  /** What fails here is done again the next time. */
  #repeat(everyMs: number, start: () => Promise<void>[]): NodeJS.Timeout {
    return setInterval(() => this.#backend.redis.status === 'ready' && void Promise.allSettled(start()), everyMs);
  }

  /** A worker that drains keeps only the slots that are in use, so that the others' free slots are still filled. */
  #register(): Promise<void> {
    const slots = this.#executor.draining ? this.#taken.size : this.#jobs.concurrency;
    return this.#backend.admitWith('register', [this.#token, slots, this.#options.leaseMs]);
  }

  async #take(id: string): Promise<void> {
    const queued = await this.#backend.getQueuedRun(id);
    if (!queued || this.#taken.has(id)) return;
    this.#taken.add(id);
    const outcome = await this.#runWhenUnlocked(queued).finally(() => this.#taken.delete(id));
    if (outcome === 'later') await this.#backend.admitWith('park', [id, OFFER_AGAIN_MS, PAUSE_PER_PARKED_MS]);
  }

  /** A run holds a slot while it waits for its locks. At most half may wait, or one busy folder would block all. */
  async #runWhenUnlocked(queued: QueuedRun): Promise<'later' | undefined> {
    const waits = Number(this.#executor.mustWait(queued));
    if (this.#waiting + waits > this.#jobs.concurrency / 2) return 'later';
    this.#waiting += waits;
    return this.#executor.withLocks(queued, () => {
      this.#waiting -= waits;
      return this.#perform(queued);
    });
  }

  async #perform(queued: QueuedRun): Promise<'later' | undefined> {
    const { id } = queued.meta;
    if (this.#executor.draining || !this.#executor.canRun(queued.request)) return 'later';
    if (!(await runScript<number>(this.#backend.redis, 'claim', [id, this.#token, this.#options.leaseMs]))) return;
    this.#delivered.set(id, 0);
    const store = { ...this.#backend.openStore(queued, this.#token), closeCommands: () => this.#closeCommands(id) };
    await this.#executor.run(queued, store).catch((error: unknown) => {
      this.#options.warn(`Run ${id} was stopped, since its stream could not be stored: ${errorMessage(error)}`);
    });
    this.#delivered.delete(id);
  }

  async #closeCommands(id: string): Promise<void> {
    const sent = await runScript<number>(this.#backend.redis, 'closeCommands', [id, this.#token]);
    if (sent !== this.#delivered.get(id)) await this.#deliverCommands(id);
  }

  /** If this fails, the next renewal finds the commands. */
  #deliverInBackground(id: string): void {
    this.#deliverCommands(id).catch(() => {});
  }

  #deliverCommands(id: string): Promise<void> {
    return this.#oneDeliveryAtATime(async () => {
      const from = this.#delivered.get(id);
      if (from === undefined) return;
      const commands = await this.#backend.redis.lrange(`${PREFIX}:commands:${id}`, from, -1);
      if (!this.#delivered.has(id)) return;
      this.#delivered.set(id, from + commands.length);
      for (const json of commands) this.#executor.deliver(id, JSON.parse(json) as RunCommand);
    });
  }

  /** Renews the leases. The reply also reports a cancel or a command that we missed, and a run that was sealed. */
  async #renew(): Promise<void> {
    const ids = this.#executor.running;
    if (ids.length === 0) return;
    const args = [this.#token, this.#options.leaseMs, ...ids];
    const replies = await runScript<['on' | keyof typeof CAUSES, number][]>(this.#backend.redis, 'renew', args);
    for (const [at, [word, commands]] of replies.entries()) {
      const id = ids[at]!;
      if (word !== 'on') this.#executor.stop(id, CAUSES[word]());
      else if (commands !== this.#delivered.get(id)) this.#deliverInBackground(id);
    }
  }
}
