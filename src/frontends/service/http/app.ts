// The handlers of the HTTP routes, and the token check in front of them.
import { createHash, randomBytes } from 'node:crypto';
import { OpenAPIHono } from '@hono/zod-openapi';
import { bodyLimit } from 'hono/body-limit';
import { HTTPException } from 'hono/http-exception';
import type { ZodError } from 'zod';
import { parseDuration } from '../../../options/duration.ts';
import { oneLine } from '../../../util/text.ts';
import { version } from '../../../util/version.ts';
import { acceptRequest } from '../accept.ts';
import { page } from '../console/page.ts';
import type { ServerPolicy } from '../policy.ts';
import type { AcceptedRequest, Backend, QueuedRun, RunMeta, StoredRun } from '../queue/backend.ts';
import { canonicalRequest, MAX_BODY_BYTES, type RunRequest } from '../request.ts';
import { errorToProblem, problem } from './problem.ts';
import * as routes from './routes.ts';
import { asDrawings, asNdjson, asServerSentEvents, follow, streamResponse } from './streams.ts';

const MAX_WAIT_MS = 10 * 60_000;
const MAX_TITLE = 120;
const MAX_PROBLEM = 1000;
const PUBLIC_PATHS = new Set(['/', '/healthz', '/readyz']);
const [NDJSON, SSE] = ['application/x-ndjson', 'text/event-stream'];

export interface AppOptions {
  backend: Backend;
  policy: ServerPolicy;
  isDraining: () => boolean;
}

const sha256 = (text: string): Buffer => createHash('sha256').update(text).digest();

export function createApp({ backend, policy, isDraining }: AppOptions): OpenAPIHono {
  const app = new OpenAPIHono({ defaultHook: (result) => (result.success ? undefined : invalid(result.error)) });
  const requireRun = async (id: string): Promise<StoredRun> =>
    (await backend.get(id)) ?? refuse(404, 'There is no such run. It may be past the retention of this server.');
  const refuseIfDraining = (): unknown => isDraining() && refuse(503, 'This server is shutting down. Try another.');

  app.onError(errorToProblem).notFound(() => problem(404, 'There is no such route. See /openapi.json.'));
  app.use(async (c, next) => {
    const [, given = ''] = /^Bearer +(.*)$/i.exec(c.req.header('authorization') ?? '') ?? [];
    if (PUBLIC_PATHS.has(c.req.path) || policy.callers.authenticate(given) === policy.callers.operator) return next();
    return problem(401, "Send the server's token as Authorization: Bearer TOKEN.");
  });
  const tooLarge = (): Response => problem(413, `The body is over ${MAX_BODY_BYTES} bytes. Put the rest in a file.`);
  app.post('/v1/runs', bodyLimit({ maxSize: MAX_BODY_BYTES, onError: tooLarge }));

  app.openapi(routes.submit, async (c) => {
    refuseIfDraining();
    const { 'idempotency-key': key, traceparent } = c.req.valid('header');
    const body = c.req.valid('json');
    const identity = identifyRun(body, key);
    // A repeat is not checked again: its folder may be gone by now, and a 400 would say that it never ran.
    const earlier = key === undefined ? undefined : await backend.get(identity.id);
    const meta =
      earlier?.meta ??
      (await backend.submit(
        toQueuedRun(await acceptRequest(policy, policy.callers.operator, body), { ...identity, traceparent }),
      ));
    if (meta === 'full') return problem(429, 'The queue is full. Try again later.');
    if (meta.digest !== identity.digest) return problem(422, 'This Idempotency-Key was used with another body.');
    return c.json({ id: meta.id }, 202, { location: `/v1/runs/${meta.id}` });
  });

  app.openapi(routes.list, async (c) => {
    const { limit, after } = c.req.valid('query');
    const runs = (await backend.list({}, limit + 1, after)).map(toRunView);
    return c.json({ runs: runs.slice(0, limit), next: runs.length > limit ? runs[limit - 1]!.id : null });
  });

  app.openapi(routes.get, async (c) => {
    const { id } = c.req.valid('param');
    const waitMs = Math.min(MAX_WAIT_MS, parseDuration(c.req.valid('query').wait ?? 0, 'wait'));
    return c.json(
      toRunView((waitMs > 0 && (await waitForEnd(backend, id, waitMs, c.req.raw.signal))) || (await requireRun(id))),
    );
  });

  app.openapi(routes.events, async (c) => {
    const { meta, result } = await requireRun(c.req.valid('param').id);
    // An event source that reconnects keeps its first URL, so the header is the newer of the two.
    const from = Number(c.req.valid('header')['last-event-id'] ?? c.req.valid('query').after ?? -1) + 1;
    if (!c.req.header('accept')?.includes(SSE)) {
      return streamResponse(NDJSON, (signal) => asNdjson(follow(backend, meta.id, from, signal)));
    }
    // Only this stops an event source from reconnecting for ever.
    if (result && from > result.seq) return c.body(null, 204);
    return streamResponse(SSE, (signal) => asServerSentEvents(follow(backend, meta.id, from, signal), from));
  });

  app.openapi(routes.trace, async (c) => {
    const { meta } = await requireRun(c.req.valid('param').id);
    return streamResponse(NDJSON, (signal) => asDrawings(follow(backend, meta.id, 0, signal)));
  });

  app.openapi(routes.cancel, async (c) => {
    const { id } = c.req.valid('param');
    await backend.cancel(id);
    return c.json(toRunView(await requireRun(id)), 202);
  });

  app.openapi(routes.health, (c) => c.json({ status: 'ok' }));
  app.openapi(routes.readiness, async (c) => {
    refuseIfDraining();
    // This route needs no token, so the cause is shown only in the server's own output.
    await backend.check().catch(() => refuse(503, 'Runs cannot be stored just now.'));
    return c.json({ status: 'ok' });
  });
  app.get('/', page);
  app.openAPIRegistry.registerComponent('securitySchemes', 'token', { type: 'http', scheme: 'bearer' });
  return app.doc31('/openapi.json', {
    openapi: '3.1.0',
    info: { title: 'truerun', version },
    security: [{ token: [] }],
  });
}

/** The id is derived from the Idempotency-Key, so a repeat finds the first run on whichever server it arrives. */
function identifyRun(request: RunRequest, key: string | undefined): Pick<RunMeta, 'id' | 'digest'> {
  const id = `run_${(key === undefined ? randomBytes(16) : sha256(key)).toString('hex', 0, 16)}`;
  return { id, digest: key && sha256(canonicalRequest(request)).toString('hex') };
}

function toQueuedRun(request: AcceptedRequest, known: Omit<RunMeta, 'createdAt' | 'title'>): QueuedRun {
  const title = oneLine([request.command && `/${request.command}`, request.message].join(' ').trim(), MAX_TITLE);
  return { meta: { ...known, createdAt: Date.now(), title }, request };
}

/** Waits for the run to end. Returns undefined if the time runs out or the client disconnects. */
async function waitForEnd(
  backend: Backend,
  id: string,
  waitMs: number,
  disconnected: AbortSignal,
): Promise<StoredRun | undefined> {
  const over = new AbortController();
  const giveUp = (): void => over.abort();
  const timer = setTimeout(giveUp, waitMs);
  disconnected.addEventListener('abort', giveUp);
  try {
    for await (const _ of backend.notifier.watch('end', id, over.signal)) {
      const run = await backend.get(id);
      if (!run || run.result) return run;
    }
    return undefined;
  } finally {
    clearTimeout(timer);
  }
}

function toRunView({ meta: { id, createdAt, title }, state, result }: StoredRun): routes.RunView {
  return { id, state, createdAt, title, result };
}

function invalid({ issues }: ZodError): Response {
  const problems = issues.map(({ path, message }) => `${path.join('.') || 'The body'}: ${message}`);
  return problem(400, `${oneLine(problems.join('; '), MAX_PROBLEM)}. See /openapi.json.`);
}

function refuse(status: 404 | 503, message: string): never {
  throw new HTTPException(status, { message });
}
