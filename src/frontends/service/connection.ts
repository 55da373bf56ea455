import { Redis, type RedisOptions } from 'ioredis';
import { Failure } from '../../protocol/failure.ts';
import { errorMessage } from '../../util/errors.ts';
import { type Script, scripts } from './scripts.ts';

const MAX_RECONNECT_MS = 1000;
const REPLY_MS = 10_000;

/** A server answers 503 while Valkey is away, where a worker waits for it to come back. */
const MANNERS = {
  impatient: { enableOfflineQueue: false, maxRetriesPerRequest: 0, commandTimeout: REPLY_MS },
  patient: { maxRetriesPerRequest: null },
} satisfies Record<string, RedisOptions>;

export type Manner = keyof typeof MANNERS;

/** Fails if the first try does. After that it reconnects for ever, and warns once for each outage. */
export async function connect(url: string, manner: Manner, warn: (message: string) => void): Promise<Redis> {
  const retryStrategy = (tries: number): number => Math.min(tries * 100, MAX_RECONNECT_MS);
  const redis = new Redis(url, { ...MANNERS[manner], retryStrategy, lazyConnect: true });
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

export function call<T>(redis: Redis, script: Script, args: (string | number)[]): Promise<T> {
  return (redis as unknown as Record<string, (args: unknown[]) => Promise<T>>)[`truerun_${script}`]!(args);
}
