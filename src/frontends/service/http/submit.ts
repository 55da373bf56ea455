// The routes that make a run.
import { randomBytes } from 'node:crypto';
import type { Context } from 'hono';
import { oneLine } from '../../../util/text.ts';
import { type Caller, sha256 } from '../policy/callers.ts';
import type { Backend, QueuedRun } from '../queue/backend.ts';
import type { RunMeta } from '../queue/run-meta.ts';
import { acceptRequest, restoreRequest } from '../requests/accept.ts';
import { type AcceptedRequest, canonicalRequest, type RunRequest } from '../requests/request.ts';
import { type App, type AppEnv, type AppOptions, refuseIfDraining, requireRun } from './context.ts';
import { refuse } from './problem.ts';
import * as routes from './routes.ts';

const MAX_TITLE = 120;

export function addSubmitRoutes(app: App, options: AppOptions): void {
  const { backend, policy } = options;

  async function store(owner: Caller, request: RunRequest, known: KnownMeta): Promise<RunMeta> {
    const accepted = await acceptRequest(policy, owner, request);
    await refuseIfSpent(backend, owner);
    const meta = await backend.submit(toQueuedRun(accepted, known));
    return meta === 'full' ? refuse(429, 'The queue is full. Try again later.') : meta;
  }

  async function submit(c: Context<AppEnv>, owner: Caller, request: RunRequest, headers: routes.SubmitHeaders) {
    refuseIfDraining(options);
    const { 'idempotency-key': key, ...traceContext } = headers;
    const identity = identifyRun(owner.tenant, request, key);
    // A repeat is not checked again: its folder may be gone by now, and a 400 would say that it never ran.
    const earlier = key === undefined ? undefined : await backend.get(identity.id);
    const meta = earlier?.meta ?? (await store(owner, request, { ...identity, ...traceContext, tenant: owner.tenant }));
    if (meta.digest !== identity.digest) refuse(422, 'This Idempotency-Key was used with another body.');
    c.set('runID', meta.id);
    return c.json({ id: meta.id }, 202, { location: `/v1/runs/${meta.id}` });
  }

  app.openapi(routes.submit, (c) => submit(c, c.var.caller, c.req.valid('json'), c.req.valid('header')));

  app.openapi(routes.retry, async (c) => {
    const { meta } = await requireRun(c, backend, c.req.valid('param').id);
    const accepted = await backend.getRequest(meta.id);
    if (!accepted) refuse(409, "This run's request was not kept. Submit it again.");
    // The operator's retry of a tenant's run is held to that tenant's rules, and goes on its account.
    const owner = policy.callers.findOwner(meta.tenant);
    if (!owner) refuse(409, `This run's tenant, ${meta.tenant}, is no longer in the config.`);
    return submit(c, owner, restoreRequest(accepted), c.req.valid('header'));
  });
}

type KnownMeta = Pick<RunMeta, 'id' | 'digest' | 'tenant' | 'traceparent' | 'tracestate' | 'baggage'>;

/**
 * The id is derived from the Idempotency-Key, so a repeat finds the first run on whichever server it arrives. No header
 * can hold a newline, so no key of one caller gives the id of another's run.
 */
function identifyRun(
  tenant: string | undefined,
  request: RunRequest,
  key: string | undefined,
): Pick<RunMeta, 'id' | 'digest'> {
  const bytes = key === undefined ? randomBytes(16) : sha256(tenant === undefined ? key : `${tenant}\n${key}`);
  return {
    id: `run_${bytes.toString('hex', 0, 16)}`,
    digest: key && sha256(canonicalRequest(request)).toString('hex'),
  };
}

async function refuseIfSpent(backend: Backend, { tenant, budget }: Caller): Promise<void> {
  if (tenant === undefined || !budget || !(await backend.budget(tenant))?.isSpent) return;
  refuse(
    402,
    `The budget of ${tenant} for this ${budget.per} is spent. Wait for the next, or ask the operator for more.`,
  );
}

function toQueuedRun(request: AcceptedRequest, known: KnownMeta): QueuedRun {
  const { command, message, labels, callback } = request;
  const title = oneLine(request.title ?? [command && `/${command}`, message].join(' ').trim(), MAX_TITLE);
  return { meta: { ...known, createdAt: Date.now(), title, labels, callback }, request };
}
