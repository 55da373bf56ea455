import { existsSync, mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { apiKey } from '../support/model-server.ts';
import { sandbox } from '../support/sandbox.ts';
import { serve, token, worker } from '../support/service.ts';
import { serveModel } from '../support/truerun.ts';
import { startValkey } from './tools.ts';

const RUNS = 300;
const CALLS = 2;

test('300 runs each end once and run no tool twice, while workers, a server and Valkey fail', async () => {
  const valkey = await startValkey();
  onTestFinished(() => valkey.stop());
  const model = await serveModel('openai-compatible', ({ body }) => {
    const step = body.messages.filter(({ role }) => role === 'tool').length;
    const calls = step < CALLS ? [{ name: 'bash', input: { command: `echo ${step} >> log` } }] : [];
    return { delayMs: 200, calls, text: 'On we go.' };
  });
  const box = sandbox();
  const launch = { box, env: model.env };
  const args = [
    '--queue',
    valkey.url,
    '--lease',
    '3s',
    '--concurrency',
    '10',
    '-m',
    model.model,
    '--allow',
    'bash',
    '--allow',
    'edit',
  ];
  const servers = await Promise.all([serve(args, launch), serve(args, launch)]);
  const workers = await Promise.all([worker(args, launch), worker(args, launch)]);

  /** As a careful caller does: the same key again, on either server, until one accepts it. */
  async function submit(run: number): Promise<string> {
    for (let tries = run; ; tries++) {
      const sent = servers[tries % 2].post({ message: 'Go', dir: `${run}` }, { 'idempotency-key': `key-${run}` });
      const response = await sent.catch(() => undefined);
      if (response?.status === 202) return ((await response.json()) as any).id;
      expect(response?.status ?? 503).toBe(503);
      await sleep(100);
    }
  }
  const ids: string[] = [];
  async function submitUpTo(count: number) {
    while (ids.length < count) {
      mkdirSync(join(box.dir, `${ids.length}`));
      ids.push(await submit(ids.length));
    }
  }
  /** Each fault comes when the workers have their hands full. */
  const busyWith = (run: number) =>
    expect.poll(() => existsSync(join(box.dir, `${run}/log`)), { timeout: 120_000, interval: 10 }).toBe(true);

  await submitUpTo(80);
  await busyWith(55);
  await workers[0].stop('SIGKILL');
  workers[0] = await worker(args, launch);

  await submitUpTo(160);
  await busyWith(130);
  workers[1].child.kill('SIGSTOP');
  await servers[0].stop('SIGKILL');
  await Promise.all([submitUpTo(200), serve(args, launch).then((server) => (servers[0] = server)), sleep(5000)]);
  workers[1].child.kill('SIGCONT');
  await workers[1].sees('was stopped', 'stderr');

  await submitUpTo(260);
  await busyWith(230);
  await Promise.all([valkey.restart(), submitUpTo(RUNS)]);
  for (const server of servers) await expect.poll(async () => (await server.api('/readyz')).status).toBe(200);

  const reasons: Record<string, number> = {};
  for (const [run, id] of ids.entries()) {
    // This verifies the stream, and checks that its last line is the run's result.
    const { all, result } = await servers[run % 2].ended(id);
    expect(all('invocation_complete')).toHaveLength(1);
    reasons[result.terminalReason] = (reasons[result.terminalReason] ?? 0) + 1;
    const log = existsSync(join(box.dir, `${run}/log`)) ? box.read(`${run}/log`) : '';
    const started = all('tool_start').map((_, step) => `${step}\n`);
    expect(log).toBe(started.join('').slice(0, log.length));
    if (result.exitCode === 0) expect(log).toBe('0\n1\n');
    expect(await submit(run)).toBe(id);
  }
  console.log(reasons);
  expect(Object.keys(reasons).toSorted()).toEqual(['completed', 'lost']);
  expect(reasons.lost).toBeLessThanOrEqual(20);
  expect(new Set(ids).size).toBe(RUNS);

  const folder = join(valkey.dir, 'appendonlydir');
  const stored = Buffer.concat(readdirSync(folder).map((name) => readFileSync(join(folder, name))));
  expect([ids[0], apiKey, token].map((text) => stored.includes(text))).toEqual([true, false, false]);
});
