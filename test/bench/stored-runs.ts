// Fills a queue with runs that have ended, through the queue's own code, with a stand-in for the executor.
import pLimit from 'p-limit';
import type { Backend, QueuedRun, RunStore } from '../../src/frontends/service/queue/backend.ts';
import { LocalBackend } from '../../src/frontends/service/queue/local/local-backend.ts';
import { RedisConsumer } from '../../src/frontends/service/queue/redis/consumer.ts';
import { RedisBackend } from '../../src/frontends/service/queue/redis/redis-backend.ts';
import type { RunResult } from '../../src/protocol/events.ts';

const AT_ONCE = 200;
const TENANTS = 30;

/** Each run's stream is only `result`, under the run's own id. One run in ten fails, and each has two labels. */
export async function storeRuns(count: number, result: RunResult, place: { folder: string } | { url: string }) {
  const ended = new Map<string, () => void>();
  const executor: any = {
    running: [],
    canRun: () => true,
    drain: async () => {},
    mustWait: () => false,
    withLocks: (_: QueuedRun, work: () => Promise<unknown>) => work(),
    async run({ meta }: QueuedRun, { append }: RunStore) {
      const at = Number(meta.title);
      const reason = at % 10 === 0 ? 'check_failed' : 'completed';
      const line = `${JSON.stringify({ ...result, invocationID: meta.id, terminalReason: reason })}\n`;
      await append({ from: 0, lines: [line], usage: { [`mock/model-${at % 4}`]: result.usage }, reason });
      ended.get(meta.id)!();
    },
  };
  const [retentionMs, leaseMs] = [86_400_000, 30_000];
  const shared = { observers: [], env: {}, maxWaiting: count, warn: console.error, evicted: console.error };
  const options = { ...shared, concurrency: AT_ONCE, retentionMs, leaseMs };

  let backend: Backend;
  let consumer: RedisConsumer | undefined;
  if ('folder' in place) backend = new LocalBackend(executor, { ...options, ...place });
  else {
    const redis = (backend = await RedisBackend.open({ ...options, ...place }, 'wait'));
    await (consumer = new RedisConsumer(redis, executor, { ...options, ...place })).start();
  }
  await pLimit(AT_ONCE).map(Array.from({ length: count }), async (_, at) => {
    const id = `run_${at.toString(16).padStart(32, '0')}`;
    const labels = { repo: `repo-${at % 100}`, pr: `${Math.floor(at / 5)}` };
    const known = { id, createdAt: Date.now(), title: `${at}`, tenant: `team-${at % TENANTS}`, labels };
    const done = new Promise<void>((resolve) => ended.set(id, resolve));
    const meta = { ...known, digest: undefined, traceparent: undefined };
    await backend.submit({ meta, request: { message: 'Fix the failing test', dir: '.', serverDeny: [] } });
    await done;
  });
  await consumer?.close();
  await backend.close();
}
