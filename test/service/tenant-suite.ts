// What tenants get from both back ends alike.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { sandbox } from '../support/sandbox.ts';
import { clientFor, receiver, secretOf, writeTenants } from '../support/tenants.ts';
import { parseEvents } from '../support/truerun.ts';
import type { Open } from './suite.ts';

const [ok, hang] = [{ model: 'script/ok' }, { model: 'script/hang' }];

export function tenantSuite(open: Open) {
  /** A service with the tenants shop and bank, each in its own folder. `configure` changes their settings. */
  async function share(settings: Record<string, object> = {}, args: string[] = []) {
    const box = sandbox({ 'shop/app/a': '', 'bank/a': '' });
    const configure = ({ shop, bank, ...rest }: Record<string, object>) =>
      writeTenants(box, { shop: { dir: 'shop', ...shop }, bank: { dir: 'bank', ...bank } }, rest);
    const service = await open([...configure(settings), ...args], { box });
    const [shop, bank, operator] = ['shop', 'bank', undefined].map((name) => clientFor(service, name));
    return { service, shop, bank, operator, configure };
  }

  test("on every route, another's run looks like one that does not exist", async () => {
    const { shop, bank, operator } = await share();
    const ids = [await shop.submit(hang), (await shop.run(ok)).id, (await operator.run(ok)).id];
    await shop.reaches(ids[0], 'step_start');
    const { paths } = await bank.json('/openapi.json');
    const routes = Object.entries<object>(paths)
      .filter(([path]) => path.includes('{id}'))
      .flatMap(([path, operations]) => Object.keys(operations).map((method) => [method.toUpperCase(), path]));
    expect(routes.length).toBeGreaterThan(7);
    for (const [method, path] of [...routes, ['GET', '/v1/runs/{id}?wait=5m'], ['GET', '/v1/runs?after={id}']]) {
      const ask = async (id: string) => {
        const url = path.replace('{id}', id);
        const body = path.endsWith('messages') ? { message: 'Hello' } : { allow: true };
        const response = await (method === 'POST' ? bank.send(url, body) : bank.api(url, { method }));
        return { path, status: response.status, text: await response.text() };
      };
      const unknown = await ask(`run_${'0'.repeat(32)}`);
      expect(unknown).toMatchObject({ path, status: 404 });
      for (const id of ids) expect(await ask(id)).toEqual(unknown);
    }
    for (const query of ['', 'tenant=shop', 'tenant=operator', 'state=running']) {
      expect(await bank.listIds(query)).toEqual([]);
    }
    for (const query of ['', 'tenant=shop', 'by=model'])
      expect(await bank.json(`/v1/usage?${query}`)).toEqual({ rows: [] });
    expect(await bank.json('/v1/queue')).toMatchObject({ queued: 0, running: 0, workers: 1 });
    const queue = await shop.json('/v1/queue');
    expect([queue, queue.history.at(-1)]).toMatchObject([
      { queued: 0, running: 1 },
      { queued: 0, running: 1 },
    ]);

    expect(await shop.listIds()).toEqual([ids[1], ids[0]]);
    const { runs } = await operator.json('/v1/runs');
    expect(runs.map(({ tenant, state }) => `${tenant} ${state}`)).toEqual([
      'operator done',
      'shop done',
      'shop running',
    ]);
  });

  test("one Idempotency-Key gives each tenant its own run, and the operator's id is the key's hash", async () => {
    const { shop, bank, operator } = await share();
    const submit = () =>
      Promise.all(
        [shop, bank, operator].map((client, at) =>
          client.submit({ ...ok, title: `${at}` }, { 'idempotency-key': 'k' }),
        ),
      );
    const ids = await submit();
    expect(new Set(ids).size).toBe(3);
    expect(await submit()).toEqual(ids);
    expect(ids[2]).toBe(`run_${createHash('sha256').update('k').digest('hex').slice(0, 32)}`);
    const labelled = (labels: object) => shop.submit({ ...ok, labels }, { 'idempotency-key': 'labelled' });
    expect(await labelled({ a: '1', b: '2' })).toBe(await labelled({ b: '2', a: '1' }));
  });

  test('runs are filtered, retried and deleted, and their usage outlives them', async () => {
    const { shop, operator } = await share({}, ['--retention', '400d']);
    const request = { message: 'Fix it', ...ok, dir: 'app', timeout: '90s', labels: { team: 'web', pr: 'a=b' } };
    const first = await shop.run(request);
    const failed = await shop.run({ model: 'script/auth', labels: { team: 'web' }, title: 'Nightly' });
    const waiting = await shop.submit(hang);
    await shop.reaches(waiting, 'step_start');
    expect(await shop.get(first.id)).toMatchObject({ tenant: 'shop', labels: request.labels, hasPatch: false });
    expect((await shop.get(first.id)).request).toEqual(request);
    expect((await shop.get(failed.id)).title).toBe('Nightly');
    expect(await shop.listIds('label=team=web')).toEqual([failed.id, first.id]);
    expect(await shop.listIds('label=team=web&label=pr=a=b')).toEqual([first.id]);
    expect(await shop.listIds(`state=done&after=${failed.id}`)).toEqual([first.id]);
    expect(await operator.listIds('reason=auth&tenant=shop')).toEqual([failed.id]);
    const stored = parseEvents(await (await shop.api(`/v1/runs/${waiting}/events?follow=false`)).text());
    expect(stored.map(({ type }) => type)).toContain('step_start');

    const retry = await operator.send(`/v1/runs/${first.id}/retry`);
    expect(retry.status).toBe(202);
    const again = await shop.ended(((await retry.json()) as any).id);
    expect(await shop.get(again.id)).toMatchObject({ tenant: 'shop', request });

    const remove = async (id: string) => (await shop.api(`/v1/runs/${id}`, { method: 'DELETE' })).status;
    expect([await remove(waiting), await remove(first.id), await remove(first.id)]).toEqual([409, 204, 404]);
    expect(await shop.listIds()).toEqual([again.id, waiting, failed.id]);
    for (const [path, body] of [
      ['messages', { message: 'More' }],
      ['approvals/call_1', { allow: true }],
    ] as const) {
      expect((await shop.send(`/v1/runs/${again.id}/${path}`, body)).status).toBe(409);
    }
    expect((await shop.api(`/v1/runs/${again.id}/patch`)).status).toBe(404);

    const rows = async (query: string) => (await shop.json(`/v1/usage?${query}`)).rows;
    const outputTokens = first.result.usage.outputTokens! + again.result.usage.outputTokens!;
    for (const since of ['2020-01-01', '2020-01-01T01:00:00+01:00', '400d', '0', Date.parse('2020-01-01')]) {
      expect(await rows(`since=${since}&by=label:team`)).toMatchObject([
        { key: 'web', runs: 3, completed: 2, usage: { outputTokens } },
      ]);
    }
    expect(await rows('since=2999-01-01')).toEqual([]);
    // Read as milliseconds, a year, a count of days or a time in seconds would give the usage of all time.
    for (const since of ['7', '2999', '20990101', '4102444800']) {
      expect((await shop.api(`/v1/usage?since=${since}`)).status).toBe(400);
    }
  });

  test('a caller that deletes each page of the list still gets the next', async () => {
    const { shop, bank, operator } = await share();
    for (const client of [shop, operator]) {
      const ids = [(await shop.run(ok)).id, (await shop.run(ok)).id, (await shop.run(ok)).id];
      const seen: string[] = [];
      for (let query = ''; query !== '&after=null';) {
        const { runs, next } = await client.json(`/v1/runs?limit=1${query}`);
        seen.unshift(runs[0].id);
        await client.api(`/v1/runs/${runs[0].id}`, { method: 'DELETE' });
        query = `&after=${next}`;
      }
      expect(seen).toEqual(ids);
      expect((await bank.api(`/v1/runs?after=${ids[0]}`)).status).toBe(404);
      expect((await client.api('/v1/runs?after=run_0')).status).toBe(404);
    }
  });

  test('the list goes on after a run that has passed its retention', async () => {
    const { shop } = await share({}, ['--retention', '1s']);
    const older = await shop.submit(hang);
    const expired = await shop.submit(ok);
    await expect.poll(async () => (await shop.api(`/v1/runs/${expired}`)).status).toBe(404);
    expect(await shop.listIds(`after=${expired}`)).toEqual([older]);
  });

  test("one tenant's receiver that never answers holds up no other tenant's callbacks", async () => {
    let [held, abandoned] = [0, 0];
    const silent = createServer((request) => {
      held++;
      request.socket.on('close', () => abandoned++);
    }).listen(0, '127.0.0.1');
    await once(silent, 'listening');
    onTestFinished(() => silent.close().closeAllConnections());
    const [stuck, hooks] = [`http://127.0.0.1:${(silent.address() as AddressInfo).port}/`, await receiver()];
    const own = (url: string) => ({ callbacks: [url], callbackSecret: secretOf('both'), concurrency: 1 });
    const { service, shop, bank } = await share({ shop: own(stuck), bank: own(`${hooks.url}/`) });
    // A run that is cancelled while it waits is the quickest to end.
    await shop.reaches(await shop.submit(hang), 'step_start');
    const ids = await Promise.all(Array.from({ length: 200 }, () => shop.submit({ ...ok, callback: stuck })));
    const other = await bank.submit({ ...hang, callback: `${hooks.url}/` });
    await Promise.all(ids.map((id) => shop.cancel(id)));
    await bank.cancel(other);
    await expect.poll(() => hooks.received.length, { timeout: 55_000 }).toBe(1);
    // Had it waited its turn, most of the others would have timed out first.
    expect(abandoned).toBeLessThan(100);
    expect(held).toBeGreaterThan(0);
    // Those that wait their turn have not failed.
    expect(service.stderr().split('A callback of').length - 1).toBeLessThanOrEqual(held);
  });

  test('a spent budget is 402 for that tenant alone, until the config raises it', async () => {
    const budget = (tokens: number) => ({ shop: { budget: { tokens, per: 'month' } } });
    const { shop, bank, operator, configure } = await share(budget(1));
    const key = { 'idempotency-key': 'k' };
    const { id, result } = await shop.run(ok, key);
    expect(await shop.refusal(ok)).toBe(402);
    expect((await operator.send(`/v1/runs/${id}/retry`)).status).toBe(402);
    expect(await shop.submit(ok, key)).toBe(id);
    await bank.run(ok);
    const spent = { tokens: result.usage.inputTokens! + result.usage.outputTokens! };
    const budgets = [{ tenant: 'shop', tokens: 1, per: 'month', spent }];
    expect(await shop.json('/v1/account')).toMatchObject({ tenant: 'shop', operator: false, budgets });
    expect(await operator.json('/v1/account')).toMatchObject({ tenant: 'operator', operator: true, budgets });
    expect((await operator.json('/v1/account')).tenants).toEqual(expect.arrayContaining(['shop', 'bank']));
    expect(await shop.json('/v1/account')).not.toHaveProperty('tenants');
    expect((await bank.json('/v1/account')).budgets).toEqual([]);
    configure(budget(1e9));
    await expect.poll(() => shop.refusal(ok)).toBe(202);
  });

  test("a tenant's concurrency holds back its own runs only, and can be raised while they wait", async () => {
    const { shop, bank, configure } = await share({ shop: { concurrency: 1 } });
    const [first, second] = [await shop.submit(hang), await shop.submit(hang)];
    await shop.reaches(first, 'step_start');
    await bank.run(ok);
    expect((await shop.get(second)).state).toBe('queued');
    configure({ shop: { concurrency: 2 } });
    await shop.reaches(second, 'step_start');
  });

  test('the waiting runs of a tenant that is removed make no model call', async () => {
    const box = sandbox({ 'shop/a': '' });
    const service = await open([...writeTenants(box, { shop: { dir: 'shop' } }), '--concurrency', '1'], { box });
    const shop = clientFor(service, 'shop');
    const blocker = await service.submit(hang);
    await service.reaches(blocker, 'step_start');
    const waiting = await shop.submit(ok);
    writeTenants(box, { bank: { budget: { tokens: 1, per: 'day' } } });
    // The new budget shows once the queue has the new limits.
    await expect.poll(async () => (await clientFor(service).json('/v1/account')).budgets).toHaveLength(1);
    await service.cancel(blocker);
    expect((await service.ended(waiting)).result).toMatchObject({
      terminalReason: 'budget_limit',
      usage: { calls: 0 },
    });
  });

  test("a callback is signed with its owner's secret, is sent again after a failure, and follows no redirect", async () => {
    let tries = 0;
    const hooks = await receiver((path) =>
      path === '/shop/moved' ? [307, { location: '/elsewhere' }] : [tries++ === 0 ? 500 : 204],
    );
    const own = (name: string) => ({ callbacks: [`${hooks.url}/${name}/*`], callbackSecret: secretOf(name) });
    const { service, shop, operator, configure } = await share({ shop: own('shop'), operator: own('operator') });
    const { id, result } = await shop.run({ ...ok, callback: `${hooks.url}/shop/done?pr=7` });
    await expect.poll(() => hooks.received.map(({ status }) => status)).toEqual([500, 204]);
    const [refused, taken] = hooks.received;
    expect(taken).toMatchObject({ id: refused.id, path: '/shop/done?pr=7' });
    expect(taken.verify(secretOf('shop'))).toMatchObject({
      type: 'run.ended',
      id,
      tenant: 'shop',
      state: 'done',
      result,
    });
    expect(() => taken.verify(secretOf('operator'))).toThrow('signature');

    await operator.run({ ...ok, callback: `${hooks.url}/operator/done` });
    await expect.poll(() => hooks.received[2]?.verify(secretOf('operator')).tenant).toBe('operator');

    await shop.run({ ...ok, callback: `${hooks.url}/shop/moved` });
    await service.sees('a redirect is never followed', 'stderr');
    const late = await shop.submit({ ...hang, callback: `${hooks.url}/shop/late` });
    configure({});
    await expect
      .poll(() => shop.refusal({ callback: `${hooks.url}/shop/`, check: ['x'] }))
      .toContain('callback is not');
    await shop.cancel(late);
    await service.sees(`${late} failed: its URL is no longer`, 'stderr');
    expect(new Set(hooks.received.slice(3).map(({ path }) => path))).toEqual(new Set(['/shop/moved']));
  });
}
