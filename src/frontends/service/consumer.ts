// `truerun worker`: takes jobs from BullMQ, and keeps the leases of the runs that it has.
import { randomUUID } from 'node:crypto';
import { DelayedError, type Job, Worker as BullWorker } from 'bullmq';
import { errorMessage } from '../../util/errors.ts';
import type { Head, Order, Ticket } from './backend.ts';
import { call } from './connection.ts';
import { cancelled, lost } from './journal.ts';
import { CANCELS, PREFIX } from './scripts.ts';
import { BEATS, QUEUE, type SharedBackend, type SharedOptions } from './shared.ts';
import type { Worker } from './worker.ts';

/** How soon a run whose session or folder is busy is offered again. A long queue of them goes round more slowly. */
const OFFER_AGAIN_MS = 250;
const PAUSE_PER_QUEUED_MS = 5;
const CAUSES = { lost, cancelled };

export class Consumer {
  readonly #backend: SharedBackend;
  readonly #worker: Worker;
  readonly #options: SharedOptions;
  readonly #token = randomUUID();
  readonly #jobs: BullWorker;
  readonly #heartbeat: NodeJS.Timeout;
  /** A job can come to us twice, if its lock ran out while we were held up. */
  readonly #inHand = new Set<string>();
  #waiting = 0;

  constructor(backend: SharedBackend, worker: Worker, options: SharedOptions & { concurrency: number }) {
    const { concurrency, leaseMs } = options;
    this.#backend = backend;
    this.#worker = worker;
    this.#options = options;
    this.#jobs = new BullWorker(QUEUE, (job, token) => this.#take(job, token), {
      connection: backend.redis,
      prefix: PREFIX,
      concurrency,
      lockDuration: leaseMs,
      stalledInterval: leaseMs,
      runRetryDelay: OFFER_AGAIN_MS,
      // A stalled job is always offered again. The claim lets it through only if its run never started.
      maxStalledCount: Number.MAX_SAFE_INTEGER,
    });
    // These are outages and lost locks, which the connection and the leases tell of.
    this.#jobs.on('error', () => {});
    this.#heartbeat = setInterval(() => void this.#renew(), leaseMs / BEATS);
  }

  async start(): Promise<void> {
    this.#backend.listener.on('message', (_channel, id) => this.#worker.stop(id, cancelled()));
    await Promise.all([this.#backend.listener.subscribe(CANCELS), this.#jobs.waitUntilReady()]);
  }

  /** Takes no more jobs, and resolves when those in hand have ended or been given back. */
  async close(): Promise<void> {
    await this.#jobs.close();
    clearInterval(this.#heartbeat);
  }

  async #take(job: Job, token: string | undefined): Promise<void> {
    const id = job.id!;
    const [head, order] = await this.#backend.redis.hmget(`${PREFIX}:run:${id}`, 'head', 'order');
    if (!head || !order || this.#inHand.has(id)) return;
    const ticket = { head: JSON.parse(head) as Head, order: JSON.parse(order) as Order };
    this.#inHand.add(id);
    if ((await this.#inTurn(ticket).finally(() => this.#inHand.delete(id))) !== 'later') return;
    const queued = await this.#backend.redis.zcard(`${PREFIX}:queued`);
    await job.moveToDelayed(Date.now() + OFFER_AGAIN_MS + queued * PAUSE_PER_QUEUED_MS, token);
    throw new DelayedError();
  }

  /** A run holds a slot while it waits for its turn. Half at most may do so, or one busy folder would hold up all. */
  async #inTurn(ticket: Ticket): Promise<string> {
    const waits = Number(this.#worker.mustWait(ticket.order));
    if (this.#waiting + waits > this.#jobs.concurrency / 2) return 'later';
    this.#waiting += waits;
    return this.#worker.inTurn(ticket.order, () => {
      this.#waiting -= waits;
      return this.#perform(ticket);
    });
  }

  async #perform(ticket: Ticket): Promise<string> {
    const { id } = ticket.head;
    if (this.#worker.draining) return 'later';
    const claim = await call<string>(this.#backend.redis, 'claim', [id, this.#token, this.#options.leaseMs]);
    if (claim !== 'ours') return claim;
    await this.#worker.run(ticket, this.#backend.appender(id, this.#token)).catch((error: unknown) => {
      this.#options.warn(`Run ${id} was stopped, since its stream could not be stored: ${errorMessage(error)}`);
    });
    return claim;
  }

  /** This also brings a cancel whose notice was missed, and the news that a run was given up for lost. */
  async #renew(): Promise<void> {
    const { redis } = this.#backend;
    const ids = this.#worker.running;
    if (ids.length === 0 || redis.status !== 'ready') return;
    const args = [this.#token, this.#options.leaseMs, ...ids];
    const words = await call<('on' | keyof typeof CAUSES)[]>(redis, 'renew', args).catch(() => []);
    for (const [at, word] of words.entries()) if (word !== 'on') this.#worker.stop(ids[at]!, CAUSES[word]());
  }
}
