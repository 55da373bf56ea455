// A server and a worker take over the keys that 1.0.0 left in Valkey. test/stored/README.md describes them.
import { Redis } from 'ioredis';
import { onTestFinished, test } from 'vitest';
import { readRelocated } from '../stored/fixtures.ts';
import { prepareStoredRuns } from '../stored/stored-runs.ts';
import { serve, worker } from '../support/service.ts';
import { startValkey } from './tools.ts';

async function restoreKeys(url: string, json: string) {
  const redis = new Redis(url);
  onTestFinished(() => redis.disconnect());
  const writers = {
    string: (key, value) => redis.set(key, value),
    hash: (key, fields) => redis.hset(key, fields),
    list: (key, items) => redis.rpush(key, ...items),
    // A lease's score is a time, which must have passed even on a machine whose clock is behind.
    zset: (key, scores) =>
      redis.zadd(key, ...Object.keys(scores).flatMap((member) => [Math.min(scores[member], Date.now()), member])),
    stream: (key, entries) => Promise.all(Object.keys(entries).map((id) => redis.xadd(key, id, ...entries[id]))),
  };
  for (const { key, type, value, ttlMs } of JSON.parse(json)) {
    await writers[type](key, value);
    if (ttlMs) await redis.pexpire(key, ttlMs);
  }
}

test('the finished run is whole, the started one is lost, and the queued one runs once', async () => {
  const valkey = await startValkey();
  onTestFinished(() => valkey.stop());
  const { box, launch, modelFlags, expectAllRuns } = await prepareStoredRuns('valkey');
  await restoreKeys(valkey.url, readRelocated('valkey/keys.json', box));
  const flags = [...modelFlags, '--queue', valkey.url, '--lease', '5s'];
  const startBoth = () => Promise.all([serve(flags, launch), worker(flags, launch)]);

  const first = await startBoth();
  await expectAllRuns(first[0]);
  await Promise.all(first.map(({ stop }) => stop()));
  const [server] = await startBoth();
  await expectAllRuns(server);
}, 120_000);
