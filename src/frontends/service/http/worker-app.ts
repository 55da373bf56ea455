// What a worker serves when it is given --port.
import { OpenAPIHono } from '@hono/zod-openapi';
import type { RunExecutor } from '../executor/executor.ts';
import type { ServiceMetrics } from '../metrics/service-metrics.ts';
import { Callers } from '../policy/callers.ts';
import type { ServerPolicy } from '../policy/server-policy.ts';
import type { RedisBackend } from '../queue/redis/redis-backend.ts';
import { authenticate } from './app.ts';
import type { App } from './context.ts';
import { addMetricsRoute, addProbes } from './operations.ts';
import { errorToProblem, problem, refuse } from './problem.ts';

export function createWorkerApp(
  backend: RedisBackend,
  { policy, executor, metrics }: { policy: ServerPolicy; executor: RunExecutor; metrics: ServiceMetrics },
): App {
  const app: App = new OpenAPIHono();
  app.onError(errorToProblem).notFound(() => problem(404, 'A worker has only /healthz, /readyz and /metrics.'));
  addProbes(app, backend, () => {
    if (executor.draining) refuse(503, 'This worker is shutting down.');
    if (backend.isRootNeeded && executor.problem)
      refuse(503, "This worker's --dir is empty or cannot be read. Mount the workspaces there.");
  });
  // A worker knows no tenants, so the operator is its only caller.
  app.use(authenticate({ callers: new Callers({}, policy.env.TRUERUN_TOKEN!, policy.root) }));
  addMetricsRoute(app, () => metrics.scrape(backend, { withSpending: false }));
  return app;
}
