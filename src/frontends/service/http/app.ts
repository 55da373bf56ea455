// Puts the routes together, behind the log and the token check.
import { OpenAPIHono } from '@hono/zod-openapi';
import type { MiddlewareHandler } from 'hono';
import { bodyLimit } from 'hono/body-limit';
import { methodNotAllowed } from 'hono/method-not-allowed';
import type { ZodError } from 'zod';
import { oneLine } from '../../../util/text.ts';
import { version } from '../../../util/version.ts';
import type { ServerPolicy } from '../policy/server-policy.ts';
import { MAX_BODY_BYTES } from '../requests/request.ts';
import { addAccountRoutes } from './accounts.ts';
import { type App, type AppEnv, type AppOptions, refuseIfDraining } from './context.ts';
import { addMetricsRoute, addProbes } from './operations.ts';
import { errorToProblem, problem, refuse } from './problem.ts';
import { logRequests } from './request-log.ts';
import * as routes from './routes.ts';
import { addControlRoutes, addReadRoutes } from './runs.ts';
import { addSubmitRoutes } from './submit.ts';

const MAX_PROBLEM = 1000;

export function createApp(options: AppOptions): App {
  const app: App = new OpenAPIHono({
    defaultHook: (result) => (result.success ? undefined : invalid(result.error, result.target)),
  });
  app.onError(errorToProblem).notFound(() => problem(404, 'There is no such route. See /openapi.json.'));
  app.use(
    logRequests(options.log),
    methodNotAllowed({ app, onMethodNotAllowed: (_, allowed) => wrongMethod(allowed) }),
  );

  addProbes(app, options.backend, () => refuseIfDraining(options));
  app.get('/', async () => (await import('./console-page.tsx')).serveConsole());

  // Every route that is added below needs a token.
  app.use(authenticate(options.policy));
  const limitBody = bodyLimit({ maxSize: MAX_BODY_BYTES, onError: tooLarge });
  // The limiter turns a body into a web stream, which is slow. Node itself holds a body to the length that it declares.
  app.use((c, next) =>
    c.req.method !== 'POST' || Number(c.req.header('content-length')) <= MAX_BODY_BYTES ? next() : limitBody(c, next),
  );
  addSubmitRoutes(app, options);
  addReadRoutes(app, options);
  addControlRoutes(app, options);
  addAccountRoutes(app, options);
  addMetricsRoute(app, () => options.metrics.scrape(options.backend, { withSpending: true }));

  app.openAPIRegistry.registerComponent('securitySchemes', 'token', { type: 'http', scheme: 'bearer' });
  app.openAPIRegistry.registerWebhook(routes.callback);
  app.doc31('/openapi.json', { openapi: '3.1.0', info: { title: 'truerun', version }, security: [{ token: [] }] });
  return app;
}

/** Refuses a request that has no valid token, and otherwise sets its `caller`. */
export function authenticate(policy: Pick<ServerPolicy, 'callers'>): MiddlewareHandler<AppEnv> {
  return async (c, next) => {
    const [, token = ''] = /^Bearer +(.*)$/i.exec(c.req.header('authorization') ?? '') ?? [];
    c.set(
      'caller',
      policy.callers.authenticate(token) ?? refuse(401, 'Send your token as Authorization: Bearer TOKEN.'),
    );
    await next();
  };
}

function invalid({ issues }: ZodError, target: string): Response {
  const whole = target === 'query' ? 'The query' : 'The body';
  const problems = issues.map(({ path, message }) => `${path.join('.') || whole}: ${message}`);
  return problem(400, `${oneLine(problems.join('; '), MAX_PROBLEM)}. See /openapi.json.`);
}

function tooLarge(): Response {
  return problem(413, `The body is over ${MAX_BODY_BYTES} bytes. Put the rest in a file.`);
}

function wrongMethod(allowed: string[]): Response {
  const allow = allowed.join(', ');
  return problem(405, `This route takes only ${allow}.`, { allow });
}
