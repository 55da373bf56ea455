// Puts a server or a worker together, and takes it apart in order.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { getRequestListener } from '@hono/node-server';
import { Failure } from '../../protocol/failure.ts';
import { dataFolder } from '../../util/env.ts';
import { errorMessage } from '../../util/errors.ts';
import { sendCallback } from './callbacks.ts';
import { createApp } from './http/app.ts';
import { problem } from './http/problem.ts';
import type { ServerPolicy } from './policy.ts';
import { QueueHistory } from './queue-history.ts';
import type { Backend, BackendOptions } from './queue/backend.ts';
import { LocalBackend } from './queue/local.ts';
import type { Worker } from './worker.ts';

/** Longer than a load balancer's usual minute, so that it never reuses a connection just as we close it. */
const KEEP_ALIVE_MS = 75_000;
/** At shutdown, how long readers get to take the last lines. */
const LAST_READ_MS = 1000;

export interface ServiceSettings extends BackendOptions {
  policy: ServerPolicy;
  worker: Worker;
  concurrency: number;
  leaseMs: number;
  /** Prints a line of the request log. */
  log: (line: string) => void;
  evicted(cause: Failure): void;
}

/** A server or a worker that has started. */
export interface Service {
  /** The line to print at start-up. */
  greeting: string;
  /** Call it once the worker is draining. */
  close(): Promise<void>;
}

export async function startServer(
  settings: ServiceSettings,
  { host, port, queue }: { host: string; port: number; queue: string | undefined },
): Promise<Service> {
  const { policy, worker, warn, log } = settings;
  const backend = queue
    ? await (await import('./queue/redis.ts')).RedisBackend.open({ ...settings, url: queue }, 'failFast')
    : new LocalBackend(worker, { ...settings, folder: localQueueFolder(policy) });
  const history = new QueueHistory(backend);
  const app = createApp({ backend, policy, history, log, isDraining: () => worker.draining });
  // The port comes first, so that no stored run starts in a server that then cannot.
  const listener = getRequestListener((request) => started.then(() => app.fetch(request)), {
    errorHandler: () => problem(400, 'The request is not valid HTTP.'),
  });
  const server = createServer({ keepAliveTimeout: KEEP_ALIVE_MS, keepAlive: true }, listener).listen(port, host);
  const started = once(server, 'listening').then(
    // The limits come first, since a local queue starts its stored runs at once.
    () => publishLimits(backend, policy).then(() => backend.start()),
    (error: unknown) => {
      throw new Failure('setup_failed', `Cannot listen: ${errorMessage(error)}. Give another --port or --host.`);
    },
  );
  await started;
  history.start();
  // Limits that cannot be stored just now are sent again by the queue, which reports the outage itself.
  policy.watch(warn, () => void publishLimits(backend, policy).catch(() => {}));
  backend.sendCallbacks((callback) =>
    sendCallback(backend, policy, callback).catch((error: unknown) => {
      warn(`A callback of ${callback.runID} failed: ${errorMessage(error)}.`);
      throw error;
    }),
  );
  const url = `http://${host.includes(':') ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`;
  return {
    greeting: `Listening on ${url} for runs in ${policy.root}${queue ? ', which workers take from the queue' : ''}`,
    async close() {
      await worker.drain();
      const idle = setInterval(() => server.closeIdleConnections(), 10);
      const late = setTimeout(() => server.closeAllConnections(), LAST_READ_MS);
      await once(server.close(), 'close');
      clearInterval(idle);
      clearTimeout(late);
      history.stop();
      await backend.close();
    },
  };
}

export async function startWorker(settings: ServiceSettings, url: string): Promise<Service> {
  const [{ RedisBackend }, { RedisConsumer }] = await Promise.all([
    import('./queue/redis.ts'),
    import('./queue/redis-consumer.ts'),
  ]);
  const backend = await RedisBackend.open({ ...settings, url }, 'wait');
  const consumer = new RedisConsumer(backend, settings.worker, { ...settings, url });
  await consumer.start();
  settings.policy.watch(settings.warn);
  return {
    greeting: `Taking runs in ${settings.policy.root} from the queue, ${settings.concurrency} at a time`,
    close: () => consumer.close().then(() => backend.close()),
  };
}

/** Workers read no tenants, so they learn each one's concurrency and budget from the queue. */
function publishLimits(backend: Backend, { callers }: ServerPolicy): Promise<void> {
  const limits = callers.tenants.map(({ name, concurrency, budget }) => [name, { concurrency, budget }] as const);
  return backend.setTenantLimits(Object.fromEntries(limits));
}

/** The local queue's folder. It is inside our data folder, which no run may read or write. Each root has its own. */
function localQueueFolder({ env, root }: ServerPolicy): string {
  const data = dataFolder(env);
  if (!data) throw new Failure('setup_failed', 'There is no folder for runs. Set HOME or XDG_DATA_HOME.');
  return join(data, 'service', createHash('sha256').update(root).digest('hex').slice(0, 16));
}
