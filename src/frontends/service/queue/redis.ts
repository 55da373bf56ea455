// The back end that servers and workers share through Valkey or Redis. BullMQ only hands out the work: a run's result
// is read from its own record and stream, never from the state of its job.
import { Queue } from 'bullmq';
import { Redis, type RedisOptions } from 'ioredis';
import type { RunEvent, RunResult } from '../../../protocol/events.ts';
import { Failure } from '../../../protocol/failure.ts';
import { errorMessage } from '../../../util/errors.ts';
import type { Backend, BackendOptions, QueuedRun, RunMeta, StoredRun, StreamPage } from './backend.ts';
import { CHANGES_CHANNEL, PREFIX, type ScriptName, scripts } from './lua.ts';
import { RunNotifier } from './notifier.ts';
import { type Append, cancelledFailure, lostFailure, sealStream } from './stream-writer.ts';

export const QUEUE_NAME = 'jobs';
/** How many times a lease is renewed, and checked, within its length. */
export const HEARTBEATS_PER_LEASE = 6;
const PAGE_LINES = 100;
const REQUEUED_AT_ONCE = 10;
const STATES: Record<string, StoredRun['state']> = { queue: 'queued', done: 'done' };

export interface RedisBackendOptions extends BackendOptions {
  url: string;
  /** How long a worker may be silent before its runs are lost. */
  leaseMs: number;
}

export class RedisBackend implements Backend {
  readonly notifier: RunNotifier = new RunNotifier();
  readonly redis: Redis;
  /** A connection that listens can do nothing else. */
  readonly listener: Redis;
  readonly #options: RedisBackendOptions;
  readonly #queue: Queue;
  readonly #sweeper: NodeJS.Timeout;
  #reconnectedAt = 0;

  static async open(options: RedisBackendOptions, mode: OutageMode): Promise<RedisBackend> {
    const redis = await connect(options.url, mode, options.warn);
    return new RedisBackend(redis, await connect(options.url, 'wait', () => {}), options);
  }

  private constructor(redis: Redis, listener: Redis, options: RedisBackendOptions) {
    this.redis = redis.on('ready', () => (this.#reconnectedAt = Date.now()));
    this.listener = listener;
    this.#options = options;
    const defaultJobOptions = { removeOnComplete: true, removeOnFail: true };
    // The connection reports its own errors.
    this.#queue = new Queue(QUEUE_NAME, { connection: redis, prefix: PREFIX, defaultJobOptions }).on('error', () => {});
    this.#sweeper = setInterval(() => void this.#sweep(), options.leaseMs / HEARTBEATS_PER_LEASE);
  }

  /** Subscribes a server's notifier to the changes of all runs. */
  async start(): Promise<void> {
    this.listener.on('message', (_channel, text) => this.notifier.announce(text.slice(1), text.startsWith('1')));
    await this.listener.subscribe(CHANGES_CHANNEL);
  }

  async submit({ meta, request }: QueuedRun): Promise<RunMeta | 'full'> {
    const args = [meta.id, JSON.stringify(meta), JSON.stringify(request), request.sessionId ?? ''];
    const stored = await runScript<[string, string] | null>(this.redis, 'submit', [...args, this.#options.maxWaiting]);
    if (!stored) return 'full';
    // The run is stored, so it is accepted. If its job does not get through, a sweep adds it.
    if (stored[1] === 'queue') await this.#addJob(meta.id).catch(() => {});
    return JSON.parse(stored[0]) as RunMeta;
  }

  async get(id: string): Promise<StoredRun | undefined> {
    const [meta, holder, last] = await runScript<[string | null, string, string?]>(this.redis, 'view', [id]);
    if (!meta) return undefined;
    const result = last === undefined ? undefined : (JSON.parse(last) as RunResult);
    return { meta: JSON.parse(meta) as RunMeta, state: STATES[holder] ?? 'running', result };
  }

  async list(limit: number, after: string | undefined): Promise<StoredRun[]> {
    const serial = after === undefined ? '+inf' : await this.redis.zscore(`${PREFIX}:runs`, after);
    if (serial === null) return [];
    const ids = await this.redis.zrevrangebyscore(`${PREFIX}:runs`, `(${serial}`, 0, 'LIMIT', 0, limit);
    return (await Promise.all(ids.map((id) => this.get(id)))).filter((run) => run !== undefined);
  }

  reader(id: string, from: number): () => Promise<StreamPage> {
    return async () => {
      // During an outage, a reader waits and tries again.
      const page = await this.#read(id, from).catch((): StreamPage => ({ lines: [], next: 'later' }));
      from += page.lines.length;
      return page;
    };
  }

  async cancel(id: string): Promise<void> {
    const run = await this.get(id);
    if (run?.state === 'queued') {
      // The seal is refused if a worker claimed the run first. The `cancel` script then tells that worker.
      const sealing = sealStream(run.meta, [], cancelledFailure(), this.appender(id, 'queue'), this.#options);
      await sealing.then(() => this.#queue.remove(id)).catch(() => {});
    }
    await runScript(this.redis, 'cancel', [id]);
  }

  /** Returns a function that adds lines to the run's stream, for as long as `holder` holds the run. */
  appender(id: string, holder: string): Append {
    return async ({ from, lines, ends }) => {
      const args = [id, holder, from, Number(ends), this.#options.retentionMs, ...lines];
      if (!(await runScript<number>(this.redis, 'append', args))) throw new Error('it is no longer ours to write');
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

  async #read(id: string, from: number): Promise<StreamPage> {
    const [holder, ...lines] = await runScript<[string | null, ...string[]]>(this.redis, 'read', [
      id,
      from,
      PAGE_LINES,
    ]);
    return { lines, next: lines.length === PAGE_LINES ? 'now' : !holder || holder === 'done' ? 'never' : 'later' };
  }

  /** Every process sweeps, so a run is sealed even when no worker is left. */
  async #sweep(): Promise<void> {
    // After an outage every lease is old, and the workers need time to renew them.
    if (this.redis.status !== 'ready' || Date.now() - this.#reconnectedAt < this.#options.leaseMs) return;
    try {
      await Promise.allSettled((await runScript<string[]>(this.redis, 'expire', [])).map((id) => this.#seal(id)));
      // A server may have died between storing a run and adding its job. Such a run soon is among the oldest.
      const oldest = await this.redis.zrange(`${PREFIX}:queued`, 0, String(REQUEUED_AT_ONCE - 1));
      await Promise.all(oldest.map((id) => this.#addJob(id)));
    } catch (error) {
      this.#options.warn(`The queue could not be swept: ${errorMessage(error)}`);
    }
  }

  /** If two processes seal a run at once, the store refuses one of them. */
  async #seal(id: string): Promise<void> {
    const events: RunEvent[] = [];
    for (let next = 'now'; next === 'now';) {
      const page = await this.#read(id, events.length);
      events.push(...page.lines.map((line) => JSON.parse(line) as RunEvent));
      ({ next } = page);
    }
    await sealStream((await this.get(id))!.meta, events, lostFailure(), this.appender(id, 'sealer'), this.#options);
  }
}

const MAX_RECONNECT_MS = 1000;
const REPLY_MS = 10_000;

/** While Valkey is down, a server fails fast and answers 503, and a worker waits for it to come back. */
const OUTAGE_OPTIONS = {
  failFast: { enableOfflineQueue: false, maxRetriesPerRequest: 0, commandTimeout: REPLY_MS },
  wait: { maxRetriesPerRequest: null },
} satisfies Record<string, RedisOptions>;

/** What a connection does with commands while Valkey is down. */
export type OutageMode = keyof typeof OUTAGE_OPTIONS;

/** Fails if the first try does. After that it reconnects for ever, and warns once for each outage. */
export async function connect(url: string, mode: OutageMode, warn: (message: string) => void): Promise<Redis> {
  const retryStrategy = (tries: number): number => Math.min(tries * 100, MAX_RECONNECT_MS);
  const redis = new Redis(url, { ...OUTAGE_OPTIONS[mode], retryStrategy, lazyConnect: true });
  // The URL may hold a password.
  const place = `the queue at ${new URL(url).host}`;
  let problem: unknown;
  redis.on('error', (error) => (problem = error));
  await redis.connect().catch((error: unknown) => {
    redis.disconnect();
    throw new Failure('setup_failed', `Cannot use ${place}: ${errorMessage(problem ?? error)}. Check --queue.`);
  });
  const warnOfOutage = (): Redis => redis.once('reconnecting', () => warn(`Lost ${place}. Trying again.`));
  warnOfOutage().on('ready', warnOfOutage);
  for (const [name, lua] of scripts) redis.defineCommand(`truerun_${name}`, { lua, numberOfKeys: 0 });
  return redis;
}

/** Runs one of the scripts in lua.ts. */
export function runScript<T>(redis: Redis, script: ScriptName, args: (string | number)[]): Promise<T> {
  return (redis as unknown as Record<string, (args: unknown[]) => Promise<T>>)[`truerun_${script}`]!(args);
}
