import type { MiddlewareHandler } from 'hono';
import { matchedRoutes } from 'hono/route';
import type { AppEnv } from './context.ts';

/**
 * Logs one line of JSON for each request, once its answer begins. The line has the route and not the URL, since a caller
 * can put anything in a path or a query.
 */
export function logRequests(log: (line: string) => void): MiddlewareHandler<AppEnv> {
  return async (c, next) => {
    const started = performance.now();
    await next();
    const { caller, runID } = c.var as Partial<AppEnv['Variables']>;
    const line = {
      level: 'info',
      time: Date.now(),
      msg: 'request',
      tenant: caller?.name ?? null,
      method: c.req.method,
      route: matchedRoutes(c).findLast(({ method }) => method !== 'ALL')?.path ?? null,
      run: runID,
      status: c.res.status,
      durationMs: Math.round(performance.now() - started),
    };
    log(JSON.stringify(line));
  };
}
