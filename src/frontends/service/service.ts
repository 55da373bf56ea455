// Puts a server or a worker together, and takes it apart in order.
import { createHash } from 'node:crypto';
import { join } from 'node:path';
import { Failure } from '../../protocol/failure.ts';
import { dataFolder } from '../../util/env.ts';
import { errorMessage } from '../../util/errors.ts';
import { sendCallback } from './callbacks.ts';
import type { RunExecutor } from './executor/executor.ts';
import { createApp } from './http/app.ts';
import { listen, type ListenAddress } from './http/listen.ts';
import { createWorkerApp } from './http/worker-app.ts';
import type { ServiceMetrics } from './metrics/service-metrics.ts';
import { findRootProblem } from './policy/root-folder.ts';
import type { ServerPolicy } from './policy/server-policy.ts';
import type { Backend, BackendOptions } from './queue/backend.ts';
import { QueueHistory } from './queue/history.ts';
import { LocalBackend } from './queue/local/local-backend.ts';

/** How often a worker looks for new tenants, whose counters must exist before their first runs end. */
const LEARN_TENANTS_MS = 5000;

export interface ServiceSettings extends BackendOptions {
  policy: ServerPolicy;
  executor: RunExecutor;
  metrics: ServiceMetrics;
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
  /** Call it once the executor is draining. */
  close(): Promise<void>;
}

/** Starts `truerun serve`. With no `queue` URL it keeps and executes the runs itself. */
export async function startServer(
  settings: ServiceSettings,
  queue: string | undefined,
  address: ListenAddress,
): Promise<Service> {
  const { policy, executor, metrics, warn, log } = settings;
  const shared = { ...settings, needsRoot: () => needsRoot(policy) };
  const backend = queue
    ? await (await import('./queue/redis/redis-backend.ts')).RedisBackend.open({ ...shared, url: queue }, 'failFast')
    : new LocalBackend(executor, { ...settings, folder: localQueueFolder(policy) });
  const history = new QueueHistory(backend);
  const app = createApp({ backend, policy, history, metrics, log, isDraining: () => executor.draining });
  const startMetrics = (): Promise<void> => metrics.startAtZero(policy.callers.tenants.map(({ name }) => name));
  await startMetrics();
  const listener = await listen(app, address, async () => {
    // A local queue starts its stored runs at once, so it needs the limits first.
    await publishLimits(backend, policy);
    await backend.start();
  });
  const stopExport = metrics.exportQueueState(backend);
  history.start();
  // Limits that cannot be stored just now are sent again by the queue, which reports the outage itself.
  policy.watch(warn, () => void Promise.allSettled([publishLimits(backend, policy), startMetrics()]));
  backend.sendCallbacks((callback) =>
    sendCallback(backend, policy, callback).catch((error: unknown) => {
      warn(`A callback of ${callback.runID} failed: ${errorMessage(error)}.`);
      throw error;
    }),
  );
  return {
    greeting: `Listening on ${listener.url} for runs in ${policy.root}${queue ? ', which workers take from the queue' : ''}`,
    async close() {
      await executor.drain();
      await listener.close();
      stopExport();
      history.stop();
      await backend.close();
    },
  };
}

/** Starts `truerun worker`, which takes runs from the queue at `url`. With an `address` it serves probes and metrics. */
export async function startWorker(
  settings: ServiceSettings,
  url: string,
  address: ListenAddress | undefined,
): Promise<Service> {
  const { policy, metrics, concurrency } = settings;
  const [{ RedisBackend }, { RedisConsumer }] = await Promise.all([
    import('./queue/redis/redis-backend.ts'),
    import('./queue/redis/consumer.ts'),
  ]);
  const backend = await RedisBackend.open({ ...settings, url }, 'wait');
  await metrics.startAtZero(await backend.listTenants());
  // The port comes first, since a consumer takes runs as soon as it exists.
  const listener = address && (await listen(createWorkerApp(backend, settings), address));
  const consumer = new RedisConsumer(backend, settings.executor, { ...settings, url });
  await consumer.start();
  const stopExport = metrics.exportQueueState(backend);
  policy.watch(settings.warn, () => void metrics.startAtZero());
  const learnTenants = (): Promise<void> => backend.listTenants().then((names) => metrics.addTenants(names));
  const tenantTimer = setInterval(() => void learnTenants().catch(() => {}), LEARN_TENANTS_MS);
  const probes = listener ? `, with health checks and metrics on ${listener.url}` : '';
  return {
    greeting: `Taking runs in ${policy.root} from the queue, ${concurrency} at a time${probes}`,
    async close() {
      await consumer.close();
      clearInterval(tenantTimer);
      await listener?.close();
      stopExport();
      await backend.close();
    },
  };
}

/** Workers read no tenants, so they learn each one's concurrency and budget from the queue. */
function publishLimits(backend: Backend, { callers }: ServerPolicy): Promise<void> {
  const limits = callers.tenants.map(({ name, concurrency, budget }) => [name, { concurrency, budget }] as const);
  return backend.setTenantLimits(Object.fromEntries(limits));
}

/** Whether runs may need the files in `--dir`, so that a worker which has none there has lost its volume. */
function needsRoot({ root, callers }: ServerPolicy): boolean {
  return findRootProblem(root) === undefined || callers.tenants.some(({ dir }) => dir !== undefined);
}

/** The local queue's folder. It is inside our data folder, which no run may read or write. Each root has its own. */
function localQueueFolder({ env, root }: ServerPolicy): string {
  const data = dataFolder(env);
  if (!data) throw new Failure('setup_failed', 'There is no folder for runs. Set HOME or XDG_DATA_HOME.');
  return join(data, 'service', createHash('sha256').update(root).digest('hex').slice(0, 16));
}
