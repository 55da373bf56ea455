// The back end that servers and workers share through Valkey or Redis. BullMQ hands out the work. What became of a run
// is never its job's state, only the run's own record and stream.
import { Queue } from 'bullmq';
import type { Redis } from 'ioredis';
import type { RunEvent, RunResult } from '../../protocol/events.ts';
import { errorMessage } from '../../util/errors.ts';
import type { Backend, BackendOptions, Head, Page, Run, Ticket } from './backend.ts';
import { Changes } from './changes.ts';
import { call, connect, type Manner } from './connection.ts';
import { type Append, cancelled, closeStream, lost } from './journal.ts';
import { CHANGES, PREFIX } from './scripts.ts';

export const QUEUE = 'jobs';
/** A lease is renewed this many times within its length, and looked at as often. */
export const BEATS = 6;
const PAGE_LINES = 100;
const REQUEUED_AT_ONCE = 10;
const STATES: Record<string, Run['state']> = { queue: 'queued', done: 'done' };

export interface SharedOptions extends BackendOptions {
  url: string;
  /** How long a worker may be silent before its runs are lost. */
  leaseMs: number;
}

export class SharedBackend implements Backend {
  readonly changes: Changes = new Changes();
  readonly redis: Redis;
  /** A connection that listens can do nothing else. */
  readonly listener: Redis;
  readonly #options: SharedOptions;
  readonly #queue: Queue;
  readonly #sweeper: NodeJS.Timeout;
  #reconnectedAt = 0;

  static async open(options: SharedOptions, manner: Manner): Promise<SharedBackend> {
    const redis = await connect(options.url, manner, options.warn);
    return new SharedBackend(redis, await connect(options.url, 'patient', () => {}), options);
  }

  private constructor(redis: Redis, listener: Redis, options: SharedOptions) {
    this.redis = redis.on('ready', () => (this.#reconnectedAt = Date.now()));
    this.listener = listener;
    this.#options = options;
    const defaultJobOptions = { removeOnComplete: true, removeOnFail: true };
    // The connection tells of its own trouble.
    this.#queue = new Queue(QUEUE, { connection: redis, prefix: PREFIX, defaultJobOptions }).on('error', () => {});
    this.#sweeper = setInterval(() => void this.#sweep(), options.leaseMs / BEATS);
  }

  /** For a server: from now on `changes` tells of every run. */
  async start(): Promise<void> {
    this.listener.on('message', (_channel, text) => this.changes.announce(text.slice(1), text.startsWith('1')));
    await this.listener.subscribe(CHANGES);
  }

  async submit({ head, order }: Ticket): Promise<Head | 'full'> {
    const args = [head.id, JSON.stringify(head), JSON.stringify(order), order.sessionId ?? ''];
    const stored = await call<[string, string] | null>(this.redis, 'submit', [...args, this.#options.maxWaiting]);
    if (!stored) return 'full';
    // The run is stored, so it is accepted. If its job does not get through, a sweep adds it.
    if (stored[1] === 'queue') await this.#addJob(head.id).catch(() => {});
    return JSON.parse(stored[0]) as Head;
  }

  async get(id: string): Promise<Run | undefined> {
    const [head, holder, last] = await call<[string | null, string, string?]>(this.redis, 'view', [id]);
    if (!head) return undefined;
    const result = last === undefined ? undefined : (JSON.parse(last) as RunResult);
    return { head: JSON.parse(head) as Head, state: STATES[holder] ?? 'running', result };
  }

  async list(limit: number, after: string | undefined): Promise<Run[]> {
    const serial = after === undefined ? '+inf' : await this.redis.zscore(`${PREFIX}:runs`, after);
    if (serial === null) return [];
    const ids = await this.redis.zrevrangebyscore(`${PREFIX}:runs`, `(${serial}`, 0, 'LIMIT', 0, limit);
    return (await Promise.all(ids.map((id) => this.get(id)))).filter((run) => run !== undefined);
  }

  reader(id: string, from: number): () => Promise<Page> {
    return async () => {
      // Readers sit out an outage.
      const page = await this.#read(id, from).catch((): Page => ({ lines: [], next: 'later' }));
      from += page.lines.length;
      return page;
    };
  }

  async cancel(id: string): Promise<void> {
    const run = await this.get(id);
    if (run?.state === 'queued') {
      // Refused if a worker got there first, and then the worker is told.
      const sealing = closeStream(run.head, [], cancelled(), this.appender(id, 'queue'), this.#options);
      await sealing.then(() => this.#queue.remove(id)).catch(() => {});
    }
    await call(this.redis, 'cancel', [id]);
  }

  appender(id: string, holder: string): Append {
    return async ({ from, lines, ends }) => {
      const args = [id, holder, from, Number(ends), this.#options.retentionMs, ...lines];
      if (!(await call<number>(this.redis, 'append', args))) throw new Error('it is no longer ours to write');
    };
  }

  async check(): Promise<void> {
    // A store that is full still answers a ping.
    await this.redis.set(`${PREFIX}:probe`, '');
  }

  async close(): Promise<void> {
    clearInterval(this.#sweeper);
    for (const connection of [this.redis, this.listener]) connection.disconnect();
  }

  /** A job that is there already is not added again. */
  async #addJob(id: string): Promise<void> {
    await this.#queue.add('run', {}, { jobId: id });
  }

  async #read(id: string, from: number): Promise<Page> {
    const [holder, ...lines] = await call<[string | null, ...string[]]>(this.redis, 'read', [id, from, PAGE_LINES]);
    return { lines, next: lines.length === PAGE_LINES ? 'now' : !holder || holder === 'done' ? 'never' : 'later' };
  }

  /** Every process sweeps, so a run is sealed even when no worker is left. */
  async #sweep(): Promise<void> {
    // After an outage every lease is old, and the workers need time to renew them.
    if (this.redis.status !== 'ready' || Date.now() - this.#reconnectedAt < this.#options.leaseMs) return;
    try {
      await Promise.allSettled((await call<string[]>(this.redis, 'expire', [])).map((id) => this.#seal(id)));
      // A server may have died between storing a run and adding its job. Such a run soon is among the oldest.
      const oldest = await this.redis.zrange(`${PREFIX}:queued`, 0, String(REQUEUED_AT_ONCE - 1));
      await Promise.all(oldest.map((id) => this.#addJob(id)));
    } catch (error) {
      this.#options.warn(`The queue could not be swept: ${errorMessage(error)}`);
    }
  }

  /** Of two that do this at once, one is refused. */
  async #seal(id: string): Promise<void> {
    const events: RunEvent[] = [];
    for (let next = 'now'; next === 'now';) {
      const page = await this.#read(id, events.length);
      events.push(...page.lines.map((line) => JSON.parse(line) as RunEvent));
      ({ next } = page);
    }
    await closeStream((await this.get(id))!.head, events, lost(), this.appender(id, 'sealer'), this.#options);
  }
}
