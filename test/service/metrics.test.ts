import { expect, test } from 'vitest';
import { collector } from '../support/collector.ts';
import { scrape } from '../support/metrics.ts';
import { sandbox } from '../support/sandbox.ts';
import { serve } from '../support/service.ts';
import { clientFor, writeTenants } from '../support/tenants.ts';
import { serveModel } from '../support/truerun.ts';

const hang = { model: 'script/hang' };
const [shop, bank] = [{ truerun_tenant: 'shop' }, { truerun_tenant: 'bank' }];
const tenants = { shop: { dir: 'shop' }, bank: { dir: 'bank' } };
const workspace = () => sandbox({ 'shop/a': '', 'bank/a': '' });

test("the metrics need the operator's token", async () => {
  const box = workspace();
  const service = await serve(writeTenants(box, tenants), { box });
  const answers = [await fetch(`${service.url}/metrics`), await clientFor(service, 'shop').api('/metrics')];
  expect(answers.map(({ status }) => status)).toEqual([401, 403]);
  expect(await answers[1]!.text()).not.toContain('bank');
});

test("the queue's gauges follow each tenant's runs, and return to 0", async () => {
  const box = workspace();
  const service = await serve([...writeTenants(box, tenants), '--concurrency', '1'], { box });
  const client = clientFor(service, 'shop');
  const before = Date.now();
  const ids = [await client.submit(hang), await client.submit(hang), await client.submit(hang)];
  await client.reaches(ids[0], 'step_start');

  const names = ['truerun_queue_depth', 'truerun_runs_active', 'truerun_queue_oldest_age_seconds'];
  const busy = await scrape(service);
  const ages = expect.toSatisfy((age) => age > 0 && age <= (Date.now() - before) / 1000);
  expect(names.map((name) => busy(name, shop))).toEqual([2, 1, ages]);
  expect(names.map((name) => busy(name, bank))).toEqual([0, 0, 0]);
  expect(['truerun_slots', 'truerun_workers', 'truerun_queue_up'].map((name) => busy(name))).toEqual([1, 1, 1]);

  for (const id of ids.toReversed()) await client.cancel(id).then(() => client.ended(id));
  const idle = await scrape(service);
  expect(names.map((name) => idle(name, shop))).toEqual([0, 0, 0]);
});

test('the totals equal the usage report and outlive the process, whose own counters restart from 0', async () => {
  const box = workspace();
  const model = await serveModel('anthropic', [
    { text: 'Done.', usage: { input: 1000, output: 100 } },
    { text: 'Done.', usage: null },
    { status: 401 },
  ]);
  const budget = { cost: 5, tokens: 9000, per: 'month' };
  const args = [
    ...writeTenants(box, { ...tenants, shop: { dir: 'shop', budget } }),
    '-m',
    'anthropic/claude-sonnet-4-5',
  ];
  const first = await serve(args, { box, env: model.env });
  const fresh = await scrape(first);
  const counters = ['truerun_runs_total', 'truerun_cost_total', 'truerun_usage_runs_total', 'truerun_usage_cost_total'];
  expect(counters.map((name) => fresh(name, shop))).toEqual([0, 0, 0, 0]);
  expect(fresh('truerun_usage_runs_total', { ...shop, truerun_terminal_reason: 'lost' })).toBe(0);

  for (const name of ['shop', 'bank', 'shop']) await clientFor(first, name).run({});
  const { rows } = await clientFor(first).json('/v1/usage?by=tenant&tenant=shop');
  const cost = rows[0].usage.costUSD;
  expect(cost).toBeGreaterThan(0);
  await expect.poll(async () => (await scrape(first))('truerun_runs_total', shop)).toBe(2);
  expect((await scrape(first))('truerun_cost_total', shop)).toBe(cost);
  await first.stop('SIGKILL');

  // The bank has left the config, and its runs still count.
  writeTenants(box, { shop: { dir: 'shop', budget } });
  const read = await scrape(await serve(args, { box, env: model.env }));
  expect(counters.map((name) => read(name, shop))).toEqual([0, 0, 2, cost]);
  expect(read('truerun_usage_runs_total', { ...shop, truerun_terminal_reason: 'auth' })).toBe(1);
  expect(read('truerun_usage_calls_without_usage_total', bank)).toBe(1);
  const tokens = ['input', 'output'].map((type) => read('truerun_usage_tokens_total', { gen_ai_token_type: type }));
  expect(tokens).toEqual([1000, 100]);
  const budgets = ['cost', 'tokens'].map((kind) =>
    ['truerun_budget_spent', 'truerun_budget_limit'].map((name) => read(name, { ...shop, truerun_budget_kind: kind })),
  );
  expect(budgets).toEqual([
    [cost, 5],
    [1100, 9000],
  ]);
});

test('a tenant that joins the config gets its counters at 0, and a budget that leaves it is no longer reported', async () => {
  const box = workspace();
  const service = await serve(writeTenants(box, { shop: { dir: 'shop', budget: { cost: 1, per: 'day' } } }), { box });
  const look = async () => {
    const read = await scrape(service);
    return [read('truerun_runs_total', bank), read('truerun_budget_limit')];
  };
  expect(await look()).toEqual([undefined, 1]);
  writeTenants(box, tenants);
  await expect.poll(look).toEqual([0, undefined]);
});

test("with export on, the queue's gauges and the counters at 0 go over OTLP too", async () => {
  const [box, otlp] = [workspace(), await collector()];
  const env = { ...otlp.env, OTEL_METRIC_EXPORT_INTERVAL: '200' };
  const service = await serve([...writeTenants(box, tenants), '--concurrency', '1'], { box, env });
  const client = clientFor(service, 'shop');
  await client.submit(hang);
  await client.submit(hang);
  const values = (name: string) =>
    otlp.points(name).flatMap(({ attributes, value }) => (attributes['truerun.tenant'] === 'shop' ? value : []));
  await expect.poll(() => values('truerun.queue.depth').at(-1)).toBe(1);
  expect(new Set(values('truerun.runs'))).toEqual(new Set([0]));
});
