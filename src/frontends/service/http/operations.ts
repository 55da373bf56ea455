// The routes that servers and workers both have: the probes and the metrics.
import { unlessAborted } from '../../../util/abort.ts';
import type { Backend } from '../queue/backend.ts';
import type { App } from './context.ts';
import { refuse } from './problem.ts';
import * as routes from './routes.ts';

/** A worker's connection would wait out a whole outage. */
const CHECK_TIMEOUT_MS = 2000;

/** They need no token, so an answer names no host or path. `refuseIfUnready` has the process's own causes. */
export function addProbes(app: App, backend: Backend, refuseIfUnready: () => void): void {
  app.openapi(routes.health, (c) => c.json({ status: 'ok' }));
  app.openapi(routes.readiness, async (c) => {
    refuseIfUnready();
    await unlessAborted(AbortSignal.timeout(CHECK_TIMEOUT_MS), () => backend.check()).catch(() =>
      refuse(503, 'Runs cannot be stored just now.'),
    );
    return c.json({ status: 'ok' });
  });
}

/** Add it behind the token check. */
export function addMetricsRoute(app: App, scrape: () => Promise<string>): void {
  app.openapi(routes.metrics, async (c) => {
    if (c.var.caller.tenant !== undefined) refuse(403, "The metrics are of all tenants. Send the operator's token.");
    return c.text(await scrape(), 200, { 'content-type': 'text/plain; version=0.0.4; charset=utf-8' });
  });
}
