// The routes that read and control stored runs.
import { findAgentRow } from '../../../engines/wrapped/agents/index.ts';
import { parseDuration } from '../../../options/duration.ts';
import type { Caller } from '../policy/callers.ts';
import type { Backend } from '../queue/backend.ts';
import { restoreRequest } from '../requests/accept.ts';
import { type App, type AppOptions, isOtherTenant, requireRun, toApiRun } from './context.ts';
import { refuse } from './problem.ts';
import * as routes from './routes.ts';
import { asNdjson, asServerSentEvents, follow, readStored, streamResponse } from './streams.ts';

const MAX_WAIT_MS = 10 * 60_000;
const [NDJSON, SSE] = ['application/x-ndjson', 'text/event-stream'];

export function addReadRoutes(app: App, { backend }: AppOptions): void {
  app.openapi(routes.list, async (c) => {
    const { caller } = c.var;
    const { limit, after, state, reason, tenant, label = [] } = c.req.valid('query');
    const before = after === undefined ? undefined : await findSerial(backend, caller, after);
    const filter = { state, reason, tenant: caller.tenant ?? tenant, labels: [label].flat().map(splitLabel) };
    const runs = isOtherTenant(caller, tenant) ? [] : (await backend.list(filter, limit + 1, before)).map(toApiRun);
    return c.json({ runs: runs.slice(0, limit), next: runs.length > limit ? runs[limit - 1]!.id : null });
  });

  app.openapi(routes.get, async (c) => {
    const { id } = c.req.valid('param');
    const waitMs = Math.min(MAX_WAIT_MS, parseDuration(c.req.valid('query').wait ?? 0, 'wait'));
    let run = await requireRun(c, backend, id);
    if (waitMs > 0 && !run.result) {
      await waitForEnd(backend, id, waitMs, c.req.raw.signal);
      run = await requireRun(c, backend, id);
    }
    const accepted = await backend.getRequest(id);
    return c.json({ ...toApiRun(run), request: accepted && restoreRequest(accepted) });
  });

  app.openapi(routes.events, async (c) => {
    const { meta, result } = await requireRun(c, backend, c.req.valid('param').id);
    const query = c.req.valid('query');
    // An event source that reconnects keeps its first URL, so the header is the newer of the two.
    const from = Number(c.req.valid('header')['last-event-id'] ?? query.after ?? -1) + 1;
    const read = query.follow === 'false' ? readStored : follow;
    if (!c.req.header('accept')?.includes(SSE)) {
      return streamResponse(NDJSON, (signal) => asNdjson(read(backend, meta.id, from, signal)));
    }
    // Only this stops an event source from reconnecting for ever.
    if (result && from > result.seq) return c.body(null, 204);
    return streamResponse(SSE, (signal) => asServerSentEvents(read(backend, meta.id, from, signal), from));
  });

  app.openapi(routes.patch, async (c) => {
    const { meta, result } = await requireRun(c, backend, c.req.valid('param').id);
    const patch = await backend.readPatch(meta.id);
    if (!patch)
      refuse(404, result ? 'This run has no patch. See its result.' : 'This run has no patch yet. Wait for its end.');
    return new Response(patch as Buffer<ArrayBuffer>, {
      headers: { 'content-type': 'text/x-diff', 'x-content-type-options': 'nosniff' },
    });
  });
}

export function addControlRoutes(app: App, { backend, policy }: AppOptions): void {
  app.openapi(routes.cancel, async (c) => {
    const { id } = (await requireRun(c, backend, c.req.valid('param').id)).meta;
    await backend.cancel(id);
    return c.json(toApiRun(await requireRun(c, backend, id)), 202);
  });

  app.openapi(routes.message, async (c) => {
    const run = await requireRun(c, backend, c.req.valid('param').id);
    const { id } = run.meta;
    const engine = (await backend.getRequest(id))?.engine;
    if (engine !== undefined && !findAgentRow(policy.setup.config.engines?.[engine]?.command ?? []).resume) {
      refuse(409, `This run's engine, ${engine}, takes no messages.`);
    }
    const message = policy.setup.secrets.mask(c.req.valid('json').message);
    if (!(await backend.send(id, { type: 'message', message }))) {
      if (run.state === 'queued') refuse(409, 'Only a running run takes a message. Wait until it has started.');
      refuse(409, 'This run has ended or is ending, so it takes no more messages. Submit a new run.');
    }
    return c.json(toApiRun(run), 202);
  });

  app.openapi(routes.approve, async (c) => {
    const { id, callID } = c.req.valid('param');
    await requireRun(c, backend, id);
    if (!(await backend.send(id, { type: 'approval', callID, allow: c.req.valid('json').allow }))) {
      refuse(409, "That call is not waiting for an answer. The run's pendingApprovals lists those that are.");
    }
    return c.json(toApiRun(await requireRun(c, backend, id)), 202);
  });

  app.openapi(routes.remove, async (c) => {
    const { id } = (await requireRun(c, backend, c.req.valid('param').id)).meta;
    if (!(await backend.remove(id))) {
      // Another request may have deleted it meanwhile.
      await requireRun(c, backend, id);
      refuse(409, 'This run has not ended. Cancel it first.');
    }
    return c.body(null, 204);
  });
}

/** A page that began at another tenant's run would tell when that run was made, so that is refused too. */
async function findSerial(backend: Backend, caller: Caller, id: string): Promise<number> {
  const place = await backend.findPlace(id);
  if (place && !isOtherTenant(caller, place.tenant)) return place.serial;
  refuse(404, 'after names no run of yours, or one that is long gone. Start again from the first page.');
}

function splitLabel(pair: string): [key: string, value: string] {
  const at = pair.indexOf('=');
  return [pair.slice(0, at), pair.slice(at + 1)];
}

/** Resolves when the run has ended or is gone, the time has run out, or the client has disconnected. */
async function waitForEnd(backend: Backend, id: string, waitMs: number, disconnected: AbortSignal): Promise<void> {
  const over = new AbortController();
  const giveUp = (): void => over.abort();
  const timer = setTimeout(giveUp, waitMs);
  disconnected.addEventListener('abort', giveUp);
  try {
    for await (const _ of backend.notifier.watch('end', id, over.signal)) {
      const run = await backend.get(id);
      if (!run || run.result) return;
    }
  } finally {
    clearTimeout(timer);
  }
}
