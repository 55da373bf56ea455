import { Redis, type RedisOptions } from 'ioredis';
import pLimit from 'p-limit';
import { Failure } from '../../../../protocol/failure.ts';
import { errorMessage } from '../../../../util/errors.ts';
import { type ScriptName, scripts } from './lua.ts';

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
export function runScript<T>(redis: Redis, script: ScriptName, args: (string | number | Buffer)[]): Promise<T> {
  return (redis as unknown as Record<string, (args: unknown[]) => Promise<T>>)[`truerun_${script}`]!(args);
}

const ENTRIES_PER_READ = 2000;

/**
 * Returns a function that hands `take` each entry that has been added to a stream since its last call. Calls run one
 * after another, so no entry is taken twice.
 */
export function followStream(redis: Redis, key: string, take: (value: string) => unknown): () => Promise<void> {
  let last = '0-0';
  const oneAtATime = pLimit(1);
  return () =>
    oneAtATime(async () => {
      for (let entries; (entries = await redis.xrange(key, `(${last}`, '+', 'COUNT', ENTRIES_PER_READ)).length > 0;) {
        for (const [id, [, value]] of entries) {
          last = id;
          take(value!);
        }
      }
    });
}
