// How both queues share their slots between tenants, and what they keep through a crash.
import { expect, test } from 'vitest';
import { collector, mirrors, withoutRepeats } from '../support/collector.ts';
import { sandbox } from '../support/sandbox.ts';
import { serve } from '../support/service.ts';
import { receiver, secretOf, tokenOf } from '../support/tenants.ts';
import { serveModel } from '../support/truerun.ts';
import { heldModel, type Open } from './suite.ts';

const as = (tenant: string) => ({ authorization: `Bearer ${tokenOf(tenant)}` });

/** A config with these tenants, each with a folder, and a price for the mock model of $1 for a call. */
function withTenants(tenants: Record<string, object>, env: Record<string, string>) {
  const rows = Object.entries(tenants).map(([name, own]) => [name, { token: tokenOf(name), dir: name, ...own }]);
  const provider = { 'openai-compatible': { models: { 'mock-model': { cost: { input: 100_000, output: 0 } } } } };
  const config = { provider, tenants: Object.fromEntries(rows) };
  const box = sandbox(Object.fromEntries(Object.keys(tenants).map((name) => [`${name}/a.txt`, 'a'])));
  return { box, env: { ...env, TRUERUN_CONFIG_CONTENT: JSON.stringify(config) } };
}

export function queueSuite(open: Open) {
  test("a free slot goes to the tenant that has the fewest, and one tenant's full queue refuses no other", async () => {
    const model = await heldModel();
    const args = [...model.args, '--concurrency', '2', '--max-queued', '3'];
    const service = await open(args, withTenants({ a: {}, b: {}, c: {} }, model.env));
    for (const message of ['a1', 'a2']) await service.submit({ message }, as('a'));
    await model.sees('a1', 'a2');
    for (const message of ['a3', 'a4', 'a5']) await service.submit({ message }, as('a'));
    expect((await service.post({ message: 'a6' }, as('a'))).status).toBe(429);
    for (const message of ['b1', 'b2', 'c1']) await service.submit({ message }, as(message[0]));

    const order = [];
    for (const [count, ending] of ['a1', 'a2', 'first', 'second'].entries()) {
      model.release({ first: order[0], second: order[1] }[ending] ?? ending);
      await expect.poll(() => model.asked.length).toBe(count + 3);
      order.push(model.asked.at(-1)!);
    }
    // Tenants b and c are equals at first. After them, a has waited the longest.
    expect([order.slice(0, 2).toSorted(), order.slice(2)]).toEqual([
      ['b1', 'c1'],
      ['a3', 'b2'],
    ]);
  });

  test("a tenant's concurrency leaves the other slots to others", async () => {
    const model = await heldModel();
    const service = await open(model.args, withTenants({ a: { concurrency: 1 }, b: {} }, model.env));
    const ids = [];
    for (const message of ['a1', 'a2', 'a3', 'b1', 'b2']) ids.push(await service.submit({ message }, as(message[0])));
    await model.sees('a1', 'b1', 'b2');
    await service.cancel(ids[1]);
    expect((await service.get(ids[2])).state).toBe('queued');
    model.release('a1');
    await model.sees('a1', 'a3', 'b1', 'b2');
  });

  test('a callback that is still owed when its server is killed is sent by the next, under the same id', async () => {
    let isUp = false;
    const callbacks = await receiver(() => [isUp ? 204 : 503]);
    const launch = withTenants({ a: { callbacks: [`${callbacks.url}/*`], callbackSecret: secretOf('a') } }, {});
    const service = await open([], launch);
    const { id, result } = await service.run({ model: 'script/ok', callback: `${callbacks.url}/done` }, as('a'));
    await expect.poll(() => callbacks.received.length).toBeGreaterThan(0);
    await service.stop('SIGKILL');
    isUp = true;
    await serve(service.child.spawnargs.slice(service.child.spawnargs.indexOf('serve') + 1), launch);
    await expect.poll(() => callbacks.received.at(-1)!.status).toBe(204);
    expect(callbacks.received.at(-1)!.verify(secretOf('a'))).toMatchObject({ id, result });
    expect(new Set(callbacks.received.map((callback) => callback.id)).size).toBe(1);
  });

  test('the callback of a deleted run is dropped, even if a new run has its id', async () => {
    const callbacks = await receiver(() => [503]);
    const launch = withTenants({ a: { callbacks: [`${callbacks.url}/*`], callbackSecret: secretOf('a') } }, {});
    const service = await open([], launch);
    const sameKey = { ...as('a'), 'idempotency-key': 'k' };
    const { id } = await service.run({ model: 'script/ok', callback: `${callbacks.url}/first` }, sameKey);
    await expect.poll(() => callbacks.received.length).toBeGreaterThan(0);
    await service.api(`/v1/runs/${id}`, { method: 'DELETE' });
    expect(await service.submit({ model: 'script/hang', callback: `${callbacks.url}/second` }, sameKey)).toBe(id);
    // A later callback's third try comes after the second try of the deleted run's.
    await service.run({ model: 'script/ok', callback: `${callbacks.url}/later` }, as('a'));
    const sentTo = (path: string) => callbacks.received.filter((callback) => callback.path === path).length;
    await expect.poll(() => sentTo('/later')).toBeGreaterThanOrEqual(3);
    expect(sentTo('/second')).toBe(0);
  });

  test('after a kill, what was stored is exported, charged and reported, for a lost run and an ended one', async () => {
    const read = { name: 'read', input: { filePath: 'a.txt' } };
    const model = await serveModel('openai-compatible', ({ raw }) => {
      if (raw.includes('Be quick')) return { text: 'Done.' };
      return raw.includes('"role":"tool"') ? { end: 'no-headers' } : { calls: [read] };
    });
    let isDeaf = true;
    const otel = await collector({ answer: () => isDeaf });
    const budget = { cost: 2, per: 'day' };
    const service = await open(['-m', model.model], withTenants({ a: { budget } }, { ...model.env, ...otel.env }));
    const lost = await service.submit({}, as('a'));
    await expect.poll(() => model.requests.length).toBe(2);
    const quick = await service.run({ message: 'Be quick' }, as('a'));
    await service.doer.stop('SIGKILL');
    isDeaf = false;

    const next = await service.again();
    const { events, result } = await next.ended(lost);
    expect(result).toMatchObject({ terminalReason: 'lost', usage: { costUSD: 1, costStatus: 'partial' } });
    await expect.poll(() => withoutRepeats(otel.spans())).toEqual(mirrors([...events, ...quick.events]));
    const exportedCost = () => {
      const latest = new Map(
        otel.points('truerun.cost').map((point) => [JSON.stringify({ ...point, value: 0 }), point.value]),
      );
      return [...latest.values()].reduce((sum, value) => sum + value, 0);
    };
    await expect.poll(exportedCost).toBe(2);
    expect((await next.post({ message: 'One more' }, as('a'))).status).toBe(402);
    expect(await (await next.api('/v1/usage?by=tenant')).json()).toMatchObject({
      rows: [{ key: 'a', runs: 2, completed: 1, usage: { costUSD: 2, calls: 3, callsWithoutUsage: 1 } }],
    });
  });
}
