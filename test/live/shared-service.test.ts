// The whole service on a bad day: tenants, repositories, sandboxes, an engine and callbacks, on Valkey.
import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { addUsage } from '../../src/protocol/usage.ts';
import { apiKey } from '../support/model-server.ts';
import { sandbox } from '../support/sandbox.ts';
import { serve, token, worker } from '../support/service.ts';
import { receiver, secretOf, tokenOf } from '../support/tenants.ts';
import { serveModel } from '../support/truerun.ts';
import { scripted } from '../support/wrap.ts';
import { startValkey } from './tools.ts';

const JOBS = 300;
const TENANTS = ['shop', 'bank', 'maps'];
const SLOTS_PER_WORKER = 3;
/** A worker that is silent for a whole lease rightly loses its runs, so it must outlast any stall of a busy machine. */
const LEASE = '20s';
const PATIENCE = { timeout: 900_000, interval: 50 };

const as = (tenant: string) => ({ authorization: `Bearer ${tokenOf(tenant)}` });
const sh = (line: string, cwd: string, input?: string) =>
  execFileSync('sh', ['-ec', line], { cwd, input, stdio: 'pipe' });

/** A repository whose check fails until value.txt is fixed. */
function makeRepository(dir: string, tenant: string) {
  mkdirSync(dir, { recursive: true });
  writeFileSync(join(dir, 'owner.txt'), `owned by ${tenant}\n`);
  writeFileSync(join(dir, 'value.txt'), 'broken\n');
  writeFileSync(join(dir, 'check.sh'), 'test -e ready && grep -q fixed value.txt\n');
  sh('git init -qb main . && git add . && git -c user.name=test -c user.email=test@example.com commit -qm start', dir);
}

/** Sums the samples of one metric that have this tenant. */
function sumSamples(metrics: string, name: string, tenant: string) {
  const lines = metrics
    .split('\n')
    .filter((line) => line.startsWith(`${name}{`) && line.includes(`tenant="${tenant}"`));
  return lines.reduce((sum, line) => sum + Number(/} (\S+)/.exec(line)![1]), 0);
}

test('three tenants send 300 repository jobs while a worker is killed, one is drained and Valkey restarts', async () => {
  const valkey = await startValkey();
  onTestFinished(() => valkey.stop());
  let calls = 0;
  const callbacks = await receiver(() => [++calls % 5 === 0 ? 503 : 204]);
  const delivered: { tenant: string; run: any }[] = [];
  /** Takes the new callbacks. Each must be signed with the secret of the tenant whose address it came to. */
  function countDelivered() {
    for (const { path, status, verify } of callbacks.received.splice(0)) {
      const tenant = path.slice(1);
      if (status === 204) delivered.push({ tenant, run: verify(secretOf(tenant)) });
    }
    return new Set(delivered.map(({ run }) => run.id)).size;
  }
  const box = sandbox();
  const repoOf = (tenant: string) => join(box.root, 'remotes', tenant, 'app');
  for (const tenant of TENANTS) makeRepository(repoOf(tenant), tenant);

  /** Prints who owns each working file and each git object that it can find, wherever the service keeps any. */
  const lookAround = `find ${box.root} -name owner.txt -exec cat {} + -o -type d -name objects -execdir sh -c \
    'git --git-dir . cat-file --batch-all-objects --batch | grep -a "^owned by"' ';'`;
  /** Every tenth job leaves the check failing. */
  const commandFor = (job: number) =>
    `${lookAround} | sort -u > seen.txt; echo ${job % 10 === 9 ? 'still broken' : 'fixed'} by ${job} > value.txt`;
  const model = await serveModel('openai-compatible', ({ body, raw }) => {
    const job = /Do job (\d+)/.exec(raw);
    const acts = job && body.messages.every(({ role }) => role !== 'tool');
    return {
      delayMs: 100,
      text: 'On it.',
      calls: acts ? [{ name: 'bash', input: { command: commandFor(+job[1]) } }] : [],
    };
  });
  const engineModel = await serveModel('anthropic', [{ delayMs: 100, text: 'Done.' }]);
  const priced = { models: { 'mock-model': { cost: { input: 3000, output: 15_000 } } } };
  const config = {
    provider: { 'openai-compatible': priced, anthropic: priced },
    engines: { scripted: { command: [...scripted([]).slice(0, -1), '{message}'] } },
  };
  const tenants = TENANTS.map((tenant) => {
    const lists = { repos: [join(box.root, 'remotes', tenant, '*')], callbacks: [`${callbacks.url}/${tenant}`] };
    return [tenant, { token: tokenOf(tenant), callbackSecret: secretOf(tenant), concurrency: 3, ...lists }];
  });
  const queue = ['--queue', valkey.url, '--lease', LEASE, '--concurrency', `${SLOTS_PER_WORKER}`];
  const args = [...queue, '-m', model.model, '--allow', 'bash'];
  const withConfig = (more = {}) => ({
    TRUERUN_SANDBOX: 'on',
    TRUERUN_CONFIG_CONTENT: JSON.stringify({ ...config, ...more }),
  });
  const startServer = () => serve(args, { box, env: withConfig({ tenants: Object.fromEntries(tenants) }) });
  /** The workers share no folder. */
  const startWorker = (name: string) => {
    const [HOME, TMPDIR] = [join(box.root, name, 'home'), join(box.root, name, 'tmp')];
    for (const folder of [HOME, TMPDIR]) mkdirSync(folder, { recursive: true });
    return worker(args, { box, env: { ...withConfig(), ...model.env, ...engineModel.env, HOME, TMPDIR } });
  };
  const servers = await Promise.all([startServer(), startServer()]);
  const workers = await Promise.all([startWorker('first'), startWorker('second')]);

  const tenantOf = (job: number) => TENANTS[job % TENANTS.length];
  /** As a careful caller does: the same key again, on either server, until one accepts it. The tenants' keys clash. */
  async function submit(job: number): Promise<string> {
    const tenant = tenantOf(job);
    const work =
      job % 7 === 0
        ? { engine: 'scripted', message: JSON.stringify([{ shell: commandFor(job) }, { wire: 'anthropic' }]) }
        : { message: `Do job ${job}` };
    const request = {
      ...work,
      repo: repoOf(tenant),
      ref: 'main',
      setup: ['touch ready'],
      check: ['sh check.sh'],
      checkRounds: 0,
      labels: { job: `${job}` },
      callback: `${callbacks.url}/${tenant}`,
    };
    const headers = { ...as(tenant), 'idempotency-key': `key-${Math.floor(job / TENANTS.length)}` };
    for (let tries = job; ; tries++) {
      const response = await servers[tries % 2].post(request, headers);
      const answer: any = await response.json();
      if (response.status === 202) return answer.id;
      expect(response.status, answer.detail).toBe(503);
      await sleep(100);
    }
  }
  const ids: string[] = [];
  const submitUpTo = async (count: number) => {
    while (ids.length < count) ids.push(await submit(ids.length));
  };
  const ended = (count: number) => expect.poll(countDelivered, PATIENCE).toBeGreaterThanOrEqual(count);

  await submitUpTo(100);
  await ended(40);
  await workers[0].stop('SIGKILL');
  workers[0] = await startWorker('first');
  await submitUpTo(200);
  await ended(110);
  expect((await workers[1].stop('SIGTERM')).code).toBe(0);
  workers[1] = await startWorker('second');
  await ended(160);
  await Promise.all([valkey.restart(), submitUpTo(JOBS)]);
  await ended(JOBS);

  const clone = join(box.root, 'clone');
  const results = [];
  for (const [job, id] of ids.entries()) {
    const [tenant, stranger, server] = [tenantOf(job), tenantOf(job + 1), servers[job % 2]];
    // This verifies the stream, and checks that its last line is the run's result.
    const { all, result } = await server.ended(id);
    results.push(result);
    expect(all('invocation_complete')).toHaveLength(1);
    expect([job % 10 === 9 ? 'check_failed' : 'completed', 'lost'], result.error?.message).toContain(
      result.terminalReason,
    );
    const sent = delivered.filter(({ run }) => run.id === id);
    expect(sent.length).toBeGreaterThan(0);
    for (const callback of sent) expect(callback).toMatchObject({ tenant, run: { result } });
    for (const path of ['', '/events', '/patch']) {
      expect((await server.api(`/v1/runs/${id}${path}`, { headers: as(stranger) })).status).toBe(404);
    }
    if (result.exitCode !== 0) continue;
    const patch = await (await server.api(`/v1/runs/${id}/patch`, { headers: as(tenant) })).text();
    sh(
      `git clone -q ${repoOf(tenant)} ${clone} && cd ${clone} && git apply && touch ready && sh check.sh`,
      box.root,
      patch,
    );
    const written = ['value.txt', 'seen.txt'].map((name) => readFileSync(join(clone, name), 'utf8'));
    expect(written).toEqual([`fixed by ${job}\n`, `owned by ${tenant}\n`]);
    rmSync(clone, { recursive: true });
  }
  expect(new Set(ids).size).toBe(JOBS);
  // Only the kill loses runs. The drain and the restart lose none.
  const lost = results.filter(({ terminalReason }) => terminalReason === 'lost');
  expect(lost.length).toBeLessThanOrEqual(SLOTS_PER_WORKER);

  for (const server of servers) {
    // A scrape that cannot read the queue in time says so, and has no totals.
    let metrics = '';
    const scrape = async () => (metrics = await (await server.api('/metrics')).text());
    await expect.poll(scrape, { timeout: 60_000 }).toMatch(/^truerun_queue_up(\{.*\})? 1$/m);
    for (const tenant of TENANTS) {
      const get = async (path: string): Promise<any> => (await server.api(path, { headers: as(tenant) })).json();
      const own = results.filter((_, job) => tenantOf(job) === tenant);
      const { costUSD, ...counts } = own.map(({ usage }) => usage).reduce(addUsage);
      expect(costUSD).toBeGreaterThan(10);
      expect((await get('/v1/usage?by=tenant')).rows).toMatchObject([
        { key: tenant, runs: own.length, usage: { ...counts, costUSD: expect.closeTo(costUSD!, 6) } },
      ]);
      expect(sumSamples(metrics, 'truerun_usage_cost_total', tenant)).toBeCloseTo(costUSD!, 6);
      expect(sumSamples(metrics, 'truerun_usage_runs_total', tenant)).toBe(own.length);
      const listed = (await get('/v1/runs?limit=200')).runs.map(({ id }) => id);
      expect(listed).toEqual(own.map(({ invocationID }) => invocationID).toReversed());
    }
  }

  await Promise.all(workers.map(({ stop }) => stop()));
  // A worker's mirrors are removed just after it exits, and `find` fails if a folder vanishes under it.
  await expect.poll(() => String(sh('find first second -name value.txt', box.root)), { timeout: 60_000 }).toBe('');
  const folder = join(valkey.dir, 'appendonlydir');
  const stored = Buffer.concat(readdirSync(folder).map((name) => readFileSync(join(folder, name))));
  const secrets = [apiKey, token, ...TENANTS.map(tokenOf), ...TENANTS.map(secretOf)];
  expect([stored.includes(ids[0]), secrets.filter((secret) => stored.includes(secret))]).toEqual([true, []]);
}, 1_800_000);
