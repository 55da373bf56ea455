// The suite of the local back end, on a server, a worker and a real Valkey.
import { Redis } from 'ioredis';
import { expect, onTestFinished, test } from 'vitest';
import { queueSuite } from '../service/queue-suite.ts';
import { backendSuite, heldModel, type Open } from '../service/suite.ts';
import { alive } from '../support/alive.ts';
import { collector, mirrors, withoutRepeats } from '../support/collector.ts';
import { sandbox } from '../support/sandbox.ts';
import { clientOf, serve, worker } from '../support/service.ts';
import { clientFor, writeTenants } from '../support/tenants.ts';
import { truerun } from '../support/truerun.ts';
import { checkExamples } from './service-doc.ts';
import { startValkey } from './tools.ts';

async function queue() {
  const valkey = await startValkey();
  onTestFinished(() => valkey.stop());
  return { valkey, shared: ['--queue', valkey.url, '--lease', '2s'] };
}

const open: Open = async (args, launch) => {
  const all = [...(await queue()).shared, ...args];
  const own = all.filter((word, at) => ![word, all[at - 1]].includes('--max-queued'));
  const [server, doer] = await Promise.all([serve(all, launch), worker(own, launch)]);
  return { ...server, doer, again: () => worker(own, launch).then(() => server) };
};

backendSuite(open);
queueSuite(open);

// These need curl and jq.
test('the examples in the docs work', () => checkExamples());
test('the examples in the docs work when scaled out', async () => checkExamples((await queue()).valkey.url));

test('a frozen worker loses its run with no other worker there, and on waking adds nothing and stops', async () => {
  const { shared } = await queue();
  const call = (command: string) => ({ calls: [{ name: 'bash', input: { command } }] });
  const turns = [call('echo $$ > pid; exec sleep 600'), call('touch second')];
  const box = sandbox({ 'play.json': JSON.stringify({ turns }) });
  const args = [...shared, '-m', 'script/play.json', '--allow', 'bash', '--allow', 'edit'];
  const otel = await collector();
  const launch = { box, env: otel.env };
  const [server, doer] = await Promise.all([serve(args, launch), worker(args, launch)]);
  const id = await server.submit({});
  await expect.poll(() => box.read('pid')).toMatch(/\d\n/);
  doer.child.kill('SIGSTOP');
  const sealed = await server.ended(id);
  expect(sealed.result.terminalReason).toBe('lost');

  doer.child.kill('SIGCONT');
  await doer.sees(`Run ${id} was stopped`, 'stderr');
  expect(alive(Number(box.read('pid')))).toBe(false);
  expect(() => box.read('second')).toThrow('ENOENT');
  expect((await server.ended(id)).events).toEqual(sealed.events);
  const next = await server.run({ model: 'script/ok' });
  expect(next.result.exitCode).toBe(0);
  await Promise.all([server.stop(), doer.stop()]);
  expect(withoutRepeats(otel.spans())).toEqual(mirrors([...sealed.events, ...next.events]));
});

test('while Valkey is away a server says 503, and a run and its reader carry on afterwards', async () => {
  const { valkey, shared } = await queue();
  const model = await heldModel();
  const launch = { box: sandbox(), env: model.env };
  const args = [...shared, ...model.args];
  const [server] = await Promise.all([serve(args, launch), worker(args, launch)]);
  const id = await server.submit({ message: 'first' });
  await model.sees('first');
  const reading = await server.api(`/v1/runs/${id}/events`);
  await valkey.kill();
  model.release('first');
  await server.sees('Lost the queue', 'stderr');
  for (const response of [await server.api('/readyz'), await server.post({ message: 'x' })]) {
    expect(response.status).toBe(503);
  }
  expect(await truerun(['worker', ...args])).toMatchObject({ code: 1, stderr: expect.stringContaining('--queue') });
  await valkey.restart();
  expect(await reading.text()).toContain('"invocation_complete"');
  expect((await server.ended(id)).result.exitCode).toBe(0);
});

test("a server's limits and denials hold on a looser worker, and a run whose job went missing is still run", async () => {
  const { valkey, shared } = await queue();
  const box = sandbox();
  const server = await serve([...shared, '--max-turns', '2', '--deny', 'read'], { box });
  const id = await server.submit({ model: 'script/demo' });
  const redis = new Redis(valkey.url);
  onTestFinished(() => redis.disconnect());
  expect(await redis.del(await redis.keys('{truerun}:jobs:*'))).toBeGreaterThan(0);
  await worker(shared, { box });
  expect((await server.ended(id)).result).toMatchObject({ terminalReason: 'turn_limit', denials: 1 });
});

test('while Valkey is full a server is not ready, and a run that has started can still be cancelled and ended', async () => {
  const { valkey, shared } = await queue();
  const box = sandbox();
  const [server] = await Promise.all([serve(shared, { box }), worker(shared, { box })]);
  const id = await server.submit({ model: 'script/hang' });
  await server.reaches(id, 'step_start');
  const redis = new Redis(valkey.url);
  onTestFinished(() => redis.disconnect());
  await redis.config('SET', 'maxmemory', '1');
  for (const response of [await server.api('/readyz'), await server.post({ message: 'x' })]) {
    expect(response.status).toBe(503);
  }
  expect((await server.cancel(id)).status).toBe(202);
  expect((await server.ended(id)).result.terminalReason).toBe('cancelled');
});

test('a worker counts from 0 for a tenant that has sent nothing, and stops at once while Valkey is away', async () => {
  const { valkey, shared } = await queue();
  const box = sandbox();
  const doer = await worker([...shared, '--port', '0'], { box });
  await serve([...shared, ...writeTenants(box, { shop: {} })], { box });
  const scrape = async () => (await clientOf(/http:\S+/.exec(doer.stderr())![0]).api('/metrics')).text();
  await expect.poll(scrape).toMatch(/^truerun_runs_total\{.*tenant="shop".*\} 0$/m);
  await valkey.kill();
  await doer.sees('Lost the queue', 'stderr');
  expect((await doer.stop()).code).toBe(0);
}, 120_000);

test('a budget still holds after Valkey has lost its data', async () => {
  const { valkey, shared } = await queue();
  const box = sandbox({ 'shop/a': '' });
  const config = writeTenants(box, { shop: { dir: 'shop', budget: { tokens: 1, per: 'month' } } });
  const [server] = await Promise.all([serve([...shared, ...config], { box }), worker(shared, { box })]);
  const redis = new Redis(valkey.url);
  onTestFinished(() => redis.disconnect());
  await redis.flushall();
  const shop = clientFor(server, 'shop');
  expect((await shop.run({ model: 'script/demo' })).result).toMatchObject({
    terminalReason: 'budget_limit',
    usage: { calls: 1 },
  });
  await redis.del('{truerun}:limits');
  expect(await shop.refusal({})).toBe(402);
});

test('a worker with an empty folder is ready only while no server has files in its own', async () => {
  const { shared } = await queue();
  const [mounted, empty] = [sandbox(), sandbox()];
  const doer = await worker([...shared, '--port', '0'], { box: empty });
  const readiness = () => expect.poll(async () => (await fetch(`${/http:\S+/.exec(doer.stderr())![0]}/readyz`)).status);
  await readiness().toBe(503);
  const server = await serve(shared, { box: mounted });
  await readiness().toBe(200);
  mounted.write('app/a', '');
  await readiness().toBe(503);
  await server.submit({ dir: 'app', model: 'script/ok' });
  await doer.sees('is empty. Mount the workspaces', 'stderr');
  empty.write('app/a', '');
  await readiness().toBe(200);
});
