// The routes that tell a caller what it may use, what it has spent and how much of its work is waiting.
import { z } from 'zod';
import { parseDuration } from '../../../options/duration.ts';
import type { ApiBudget } from '../../../protocol/service-api.ts';
import { orUndefined } from '../../../util/errors.ts';
import type { Caller } from '../policy/callers.ts';
import type { Backend } from '../queue/backend.ts';
import type { UsageQuery } from '../queue/ledger.ts';
import { type App, type AppOptions, isOtherTenant } from './context.ts';
import { refuse } from './problem.ts';
import * as routes from './routes.ts';

/** A time needs its zone, or the answer would depend on the server's. */
const isoDate = z.union([z.iso.date(), z.iso.datetime({ offset: true })]);

export function addAccountRoutes(app: App, { backend, policy, history }: AppOptions): void {
  app.openapi(routes.usage, async (c) => {
    const { caller } = c.var;
    const { since, by, tenant } = c.req.valid('query');
    const query = { since: parseSince(since), by: by as UsageQuery['by'], tenant: caller.tenant ?? tenant };
    return c.json({ rows: isOtherTenant(caller, tenant) ? [] : await backend.usage(query) });
  });

  app.openapi(routes.account, async (c) => {
    const { caller } = c.var;
    const isOperator = caller.tenant === undefined;
    const budgets = await Promise.all(
      (isOperator ? policy.callers.tenants : [caller]).map((each) => readBudget(backend, each)),
    );
    return c.json({
      tenant: caller.name,
      operator: isOperator,
      tenants: isOperator ? policy.callers.tenants.map(({ name }) => name) : undefined,
      models: policy.listModels(caller),
      engines: policy.listEngines(caller),
      repos: caller.repos,
      budgets: budgets.filter((budget) => budget !== undefined),
    });
  });

  app.openapi(routes.queue, async (c) => c.json(await history.describe(c.var.caller.tenant)));
}

async function readBudget(backend: Backend, { name }: Caller): Promise<ApiBudget | undefined> {
  const found = await backend.budget(name);
  return found && { tenant: name, ...found.budget, spent: { cost: found.cost, tokens: found.tokens } };
}

/** Milliseconds since 1970. A short number is refused, since it was meant as a year, as days or as seconds. */
function parseSince(since: string | undefined): number | undefined {
  if (since === undefined) return undefined;
  if (/^(0|\d{12,15})$/.test(since)) return Number(since);
  // A `+` that was not escaped arrives as a space.
  const date = since.replace(' ', '+');
  if (isoDate.safeParse(date).success) return Date.parse(date);
  const ago = orUndefined(() => parseDuration(since, 'since', { isTimer: false }));
  if (ago !== undefined) return Math.max(0, Date.now() - ago);
  refuse(
    400,
    'since must be a date such as 2026-03-01 or 2026-03-01T09:00:00Z, milliseconds since 1970, or a duration such as 7d.',
  );
}
