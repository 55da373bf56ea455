// What the handlers share: the server's parts, the caller of a request, and the one way to look up a run.
import type { OpenAPIHono } from '@hono/zod-openapi';
import type { Context } from 'hono';
import { OPERATOR } from '../../../options/config/service.ts';
import type { ApiRun } from '../../../protocol/service-api.ts';
import type { ServiceMetrics } from '../metrics/service-metrics.ts';
import type { Caller } from '../policy/callers.ts';
import type { ServerPolicy } from '../policy/server-policy.ts';
import type { Backend, StoredRun } from '../queue/backend.ts';
import type { QueueHistory } from '../queue/history.ts';
import { refuse } from './problem.ts';

export interface AppOptions {
  backend: Backend;
  policy: ServerPolicy;
  history: QueueHistory;
  metrics: ServiceMetrics;
  isDraining: () => boolean;
  log: (line: string) => void;
}

export interface AppEnv {
  Variables: {
    /** Set on every route that needs a token. */
    caller: Caller;
    /** The run that the request turned out to be about, for the log. */
    runID: string | undefined;
  };
}

export type App = OpenAPIHono<AppEnv>;

/** The caller's run of this id. Another tenant's run gets the same 404 as one that does not exist. */
export async function requireRun(c: Context<AppEnv>, backend: Backend, id: string): Promise<StoredRun> {
  const { tenant } = c.var.caller;
  const run = await backend.get(id);
  if (!run || (tenant !== undefined && run.meta.tenant !== tenant)) {
    refuse(404, 'There is no such run. It may be past the retention of this server.');
  }
  c.set('runID', id);
  return run;
}

/** Whether a `tenant` filter names someone whose runs the caller cannot see. It then matches nothing. */
export function isOtherTenant({ tenant }: Caller, wanted: string | undefined): boolean {
  return tenant !== undefined && (wanted ?? tenant) !== tenant;
}

export function refuseIfDraining({ isDraining }: AppOptions): void {
  if (isDraining()) refuse(503, 'This server is shutting down. Try another.');
}

export function toApiRun({ meta, state, result, pendingApprovals, hasPatch }: StoredRun): ApiRun {
  const { id, createdAt, title, tenant = OPERATOR, labels = {} } = meta;
  return { id, state, createdAt, title, tenant, labels, pendingApprovals, hasPatch, result };
}
