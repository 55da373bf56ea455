import { createHash, randomBytes, timingSafeEqual } from 'node:crypto';
import { OpenAPIHono } from '@hono/zod-openapi';
import { bodyLimit } from 'hono/body-limit';
import { HTTPException } from 'hono/http-exception';
import type { ZodError } from 'zod';
import { parseDuration } from '../../options/duration.ts';
import { oneLine } from '../../util/text.ts';
import { version } from '../../util/version.ts';
import type { Backend, Head, Order, Run, Ticket } from './backend.ts';
import type { ServerPolicy } from './ceiling.ts';
import { page } from './page.ts';
import { problem, problemOf } from './problem.ts';
import { canonicalRequest, MAX_BODY_BYTES, type RunRequest } from './request.ts';
import * as routes from './routes.ts';
import { asDrawings, asNdjson, asServerSent, follow, streamed } from './streams.ts';

const MAX_WAIT_MS = 10 * 60_000;
const MAX_TITLE = 120;
const MAX_PROBLEM = 1000;
const OPEN = new Set(['/', '/healthz', '/readyz']);
const [NDJSON, SSE] = ['application/x-ndjson', 'text/event-stream'];

export interface AppOptions {
  backend: Backend;
  ceiling: ServerPolicy;
  token: string;
  isDraining: () => boolean;
}

const digestOf = (text: string): Buffer => createHash('sha256').update(text).digest();

export function createApp({ backend, ceiling, token, isDraining }: AppOptions): OpenAPIHono {
  const app = new OpenAPIHono({ defaultHook: (result) => (result.success ? undefined : invalid(result.error)) });
  const expected = digestOf(token);
  const found = async (id: string): Promise<Run> =>
    (await backend.get(id)) ?? refuse(404, 'There is no such run. It may be past the retention of this server.');
  const refuseIfDraining = (): unknown => isDraining() && refuse(503, 'This server is shutting down. Try another.');

  app.onError(problemOf).notFound(() => problem(404, 'There is no such route. See /openapi.json.'));
  app.use(async (c, next) => {
    const [, given = ''] = /^Bearer +(.*)$/i.exec(c.req.header('authorization') ?? '') ?? [];
    if (OPEN.has(c.req.path) || timingSafeEqual(digestOf(given), expected)) return next();
    return problem(401, "Send the server's token as Authorization: Bearer TOKEN.");
  });
  const tooLarge = (): Response => problem(413, `The body is over ${MAX_BODY_BYTES} bytes. Put the rest in a file.`);
  app.post('/v1/runs', bodyLimit({ maxSize: MAX_BODY_BYTES, onError: tooLarge }));

  app.openapi(routes.submit, async (c) => {
    refuseIfDraining();
    const { 'idempotency-key': key, traceparent } = c.req.valid('header');
    const request = c.req.valid('json');
    const name = nameOf(request, key);
    // A repeat is not checked again: its folder may be gone by now, and a 400 would say that it never ran.
    const earlier = key === undefined ? undefined : await backend.get(name.id);
    const head = earlier?.head ?? (await backend.submit(ticketOf(ceiling.accept(request), { ...name, traceparent })));
    if (head === 'full') return problem(429, 'The queue is full. Try again later.');
    if (head.digest !== name.digest) return problem(422, 'This Idempotency-Key was used with another body.');
    return c.json({ id: head.id }, 202, { location: `/v1/runs/${head.id}` });
  });

  app.openapi(routes.list, async (c) => {
    const { limit, after } = c.req.valid('query');
    const runs = (await backend.list(limit + 1, after)).map(viewOf);
    return c.json({ runs: runs.slice(0, limit), next: runs.length > limit ? runs[limit - 1]!.id : null });
  });

  app.openapi(routes.get, async (c) => {
    const { id } = c.req.valid('param');
    const waitMs = Math.min(MAX_WAIT_MS, parseDuration(c.req.valid('query').wait ?? 0, 'wait'));
    return c.json(viewOf((waitMs > 0 && (await endOf(backend, id, waitMs, c.req.raw.signal))) || (await found(id))));
  });

  app.openapi(routes.events, async (c) => {
    const { head, result } = await found(c.req.valid('param').id);
    // An event source that reconnects keeps its first URL, so the header is the newer of the two.
    const from = Number(c.req.valid('header')['last-event-id'] ?? c.req.valid('query').after ?? -1) + 1;
    if (!c.req.header('accept')?.includes(SSE)) {
      return streamed(NDJSON, (signal) => asNdjson(follow(backend, head.id, from, signal)));
    }
    // Only this stops an event source from reconnecting for ever.
    if (result && from > result.seq) return c.body(null, 204);
    return streamed(SSE, (signal) => asServerSent(follow(backend, head.id, from, signal), from));
  });

  app.openapi(routes.trace, async (c) => {
    const { head } = await found(c.req.valid('param').id);
    return streamed(NDJSON, (signal) => asDrawings(follow(backend, head.id, 0, signal)));
  });

  app.openapi(routes.cancel, async (c) => {
    const { id } = c.req.valid('param');
    await backend.cancel(id);
    return c.json(viewOf(await found(id)), 202);
  });

  app.openapi(routes.health, (c) => c.json({ status: 'ok' }));
  app.openapi(routes.readiness, async (c) => {
    refuseIfDraining();
    // Anyone may ask, so the cause stays in the server's own output.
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

/** An Idempotency-Key names its run, so a repeat meets the first in the store, on whichever server it arrives. */
function nameOf(request: RunRequest, key: string | undefined): Pick<Head, 'id' | 'digest'> {
  const id = `run_${(key === undefined ? randomBytes(16) : digestOf(key)).toString('hex', 0, 16)}`;
  // Parsing has put the fields in one order.
  return { id, digest: key && digestOf(canonicalRequest(request)).toString('hex') };
}

function ticketOf(order: Order, known: Omit<Head, 'createdAt' | 'title'>): Ticket {
  const title = oneLine([order.command && `/${order.command}`, order.message].join(' ').trim(), MAX_TITLE);
  return { head: { ...known, createdAt: Date.now(), title }, order };
}

/** The run, if it ends within the time. */
async function endOf(backend: Backend, id: string, waitMs: number, left: AbortSignal): Promise<Run | undefined> {
  const over = new AbortController();
  const giveUp = (): void => over.abort();
  const timer = setTimeout(giveUp, waitMs);
  left.addEventListener('abort', giveUp);
  try {
    for await (const _ of backend.changes.watch('end', id, over.signal)) {
      const run = await backend.get(id);
      if (!run || run.result) return run;
    }
    return undefined;
  } finally {
    clearTimeout(timer);
  }
}

function viewOf({ head: { id, createdAt, title }, state, result }: Run): routes.RunView {
  return { id, state, createdAt, title, result };
}

function invalid({ issues }: ZodError): Response {
  const problems = issues.map(({ path, message }) => `${path.join('.') || 'The body'}: ${message}`);
  return problem(400, `${oneLine(problems.join('; '), MAX_PROBLEM)}. See /openapi.json.`);
}

function refuse(status: 404 | 503, message: string): never {
  throw new HTTPException(status, { message });
}
