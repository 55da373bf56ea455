// The metrics that are read from the queue, not counted in this process. They stay right whichever process dies.
import { REASON_ATTRIBUTE, TENANT_ATTRIBUTE } from '../../../core/attributes.ts';
import type { ObservedMetrics, Reading as AnyReading } from '../../../otel/observed.ts';
import { RUN_REASONS } from '../../../otel/zero-counters.ts';
import { addUsage, noUsage } from '../../../protocol/usage.ts';
import { unlessAborted } from '../../../util/abort.ts';
import type { Backend } from '../queue/backend.ts';

/** Well within Prometheus's usual 10 s for a scrape. A worker's connection would wait out a whole outage. */
const READ_TIMEOUT_MS = 3000;

/** A name that ends in its unit reaches Prometheus unchanged, whether it is scraped or sent through a collector. */
const DEFINITIONS = {
  'truerun.queue.up': ['gauge', '1 if this process could read the queue, and otherwise 0'],
  'truerun.queue.depth': ['gauge', 'Runs that wait'],
  'truerun.queue.oldest_age_seconds': ['gauge', 'How long the oldest of them has waited'],
  'truerun.runs.active': ['gauge', 'Runs that are under way, on all workers'],
  'truerun.slots': ['gauge', 'How many runs the workers can have at once'],
  'truerun.workers': ['gauge', 'Live workers'],
  'truerun.usage.runs': ['counter', 'Runs that ended this year'],
  'truerun.usage.cost': ['counter', 'Their known cost, in US dollars'],
  'truerun.usage.tokens': ['counter', 'Their known tokens'],
  'truerun.usage.calls_without_usage': ['counter', 'Their model calls that reported no usage'],
  'truerun.budget.limit': ['gauge', 'What a tenant may spend in this day or month'],
  'truerun.budget.spent': ['gauge', 'What it has spent, runs that are under way included'],
} as const;

type Name = keyof typeof DEFINITIONS;
type Reading = AnyReading<Name>;

/** Only servers give the tenants' spending, since that takes a copy of the ledger. */
export function describeQueueMetrics(
  backend: Backend,
  tenants: Set<string>,
  { withSpending }: { withSpending: boolean },
): ObservedMetrics<Name> {
  const readAll = async (): Promise<Reading[]> => [
    ['truerun.queue.up', 1],
    ...(await readQueueState(backend, tenants)),
    ...(withSpending ? await readSpending(backend, tenants) : []),
  ];
  const unreachable = (): Reading[] => [['truerun.queue.up', 0]];
  return {
    definitions: DEFINITIONS,
    read: () => unlessAborted(AbortSignal.timeout(READ_TIMEOUT_MS), readAll).catch(unreachable),
  };
}

/** Adds the tenants that it finds to `tenants`, so that each one's gauges return to 0 when its runs have ended. */
async function readQueueState(backend: Backend, tenants: Set<string>): Promise<Reading[]> {
  const stats = await backend.stats();
  const busy = new Map(Object.entries(stats.tenants));
  for (const tenant of busy.keys()) tenants.add(tenant);
  const now = Date.now();
  const ofTenants = [...tenants].flatMap((tenant): Reading[] => {
    const { queued = 0, running = 0, oldestQueuedAt = now } = busy.get(tenant) ?? {};
    const attributes = { [TENANT_ATTRIBUTE]: tenant };
    return [
      ['truerun.queue.depth', queued, attributes],
      ['truerun.queue.oldest_age_seconds', Math.max(0, now - oldestQueuedAt) / 1000, attributes],
      ['truerun.runs.active', running, attributes],
    ];
  });
  return [...ofTenants, ['truerun.slots', stats.slots], ['truerun.workers', stats.workers]];
}

/** The totals and budget of each of `tenants`, and of any other tenant that the ledger has. */
async function readSpending(backend: Backend, tenants: Set<string>): Promise<Reading[]> {
  // A total of the whole ledger would fall a little as each old entry expires, and Prometheus takes any fall for a
  // restart from 0. These totals do restart from 0, once a year.
  const since = Date.UTC(new Date().getUTCFullYear());
  const inLedger = (await backend.usage({ since, by: 'tenant' })).map(({ key }) => key!);
  const reads = [...new Set([...tenants, ...inLedger])].flatMap((tenant) => [
    readTotals(backend, tenant, since),
    readBudget(backend, tenant),
  ]);
  return (await Promise.all(reads)).flat();
}

async function readTotals(backend: Backend, tenant: string, since: number): Promise<Reading[]> {
  const rows = await backend.usage({ since, tenant, by: 'reason' });
  const runs = new Map(RUN_REASONS.map((reason) => [reason, 0]));
  for (const row of rows) runs.set(row.key!, row.runs);
  const usage = rows.map((row) => row.usage).reduce(addUsage, noUsage);
  const attributes = { [TENANT_ATTRIBUTE]: tenant };
  return [
    ...[...runs].map(([reason, count]): Reading => {
      return ['truerun.usage.runs', count, { ...attributes, [REASON_ATTRIBUTE]: reason }];
    }),
    ['truerun.usage.cost', usage.costUSD ?? 0, attributes],
    ['truerun.usage.tokens', usage.inputTokens ?? 0, { ...attributes, 'gen_ai.token.type': 'input' }],
    ['truerun.usage.tokens', usage.outputTokens ?? 0, { ...attributes, 'gen_ai.token.type': 'output' }],
    ['truerun.usage.calls_without_usage', usage.callsWithoutUsage, attributes],
  ];
}

async function readBudget(backend: Backend, tenant: string): Promise<Reading[]> {
  const state = await backend.budget(tenant);
  return (['cost', 'tokens'] as const).flatMap((kind): Reading[] => {
    const limit = state?.budget[kind];
    if (!state || limit === undefined) return [];
    const attributes = { [TENANT_ATTRIBUTE]: tenant, 'truerun.budget.kind': kind };
    return [
      ['truerun.budget.limit', limit, attributes],
      ['truerun.budget.spent', state[kind], attributes],
    ];
  });
}
