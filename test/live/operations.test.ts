// A real Prometheus scrapes a server and a worker, with the rules and the dashboard's queries as they are shipped.
import { execFile, execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import ms from 'ms';
import { expect, onTestFinished, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { scrape } from '../support/metrics.ts';
import { sandbox } from '../support/sandbox.ts';
import { clientOf, serve, token, worker, workerWithPort } from '../support/service.ts';
import { clientFor, writeTenants } from '../support/tenants.ts';
import { serveModel, truerun } from '../support/truerun.ts';
import { conda, startPrometheus, startValkey } from './tools.ts';

const project = fileURLToPath(new URL('../..', import.meta.url));
const read = (path: string) => readFileSync(join(project, path), 'utf8');
const soon = { timeout: 60_000, interval: 200 };

async function useValkey() {
  const valkey = await startValkey();
  onTestFinished(() => valkey.stop());
  return { valkey, queue: ['--queue', valkey.url] };
}

/** Only the targets, the token's file and the waits differ from what is shipped. */
async function usePrometheus(...targets: { url: string }[]) {
  const [config, rules] = ['prometheus', 'rules'].map((name) => parse(read(`otel-collector/${name}.yaml`)));
  const box = sandbox({ token });
  config.global = { scrape_interval: '1s', evaluation_interval: '500ms' };
  const [job] = config.scrape_configs;
  delete job.dns_sd_configs;
  job.static_configs = [{ targets: targets.map(({ url }) => new URL(url).host) }];
  job.authorization.credentials_file = join(box.dir, 'token');
  const alerts = rules.groups.flatMap((group) => group.rules).filter((rule) => rule.alert);
  for (const alert of alerts) alert.for &&= '500ms';
  box.write('rules.yaml', stringify(rules));
  box.write('prometheus.yaml', stringify(config));
  const prometheus = await startPrometheus(join(box.dir, 'prometheus.yaml'));
  onTestFinished(() => prometheus.stop('SIGKILL'));

  async function api(path: string, parameters = {}) {
    const answer: any = await (
      await fetch(`${prometheus.url}/api/v1/${path}?${new URLSearchParams(parameters)}`)
    ).json();
    expect(answer.status, answer.error).toBe('success');
    return answer.data;
  }
  const values = async (query: string): Promise<number[]> =>
    (await api('query', { query })).result.map(({ value }) => Number(value[1]));
  /** The summary of each alert that fires. */
  const firing = async () =>
    Object.fromEntries(
      (await api('alerts')).alerts
        .filter(({ state }) => state === 'firing')
        .map(({ labels, annotations }) => [labels.alertname, annotations.summary]),
    );
  return { api, values, firing, alertNames: alerts.map(({ alert }) => alert) };
}

/** The queries of the dashboard, with its variables filled in, and those of the docs. */
function listQueries(): string[] {
  const { panels } = JSON.parse(read('otel-collector/dashboard.json'));
  const ofPanels = panels.flatMap(({ targets }) =>
    targets.map(({ expr }) => expr.replaceAll('$tenant', '.*').replaceAll(/\$__(rate_interval|range)/g, '5m')),
  );
  const ofDocs = Array.from(read('docs/operations.md').matchAll(/```promql\n(.*?)```/gs), ([, query]) => query!);
  expect([ofPanels.length, ofDocs.length]).not.toContain(0);
  return [...ofPanels, ...ofDocs];
}

test('each query has data, and each alert fires when its fault comes', async () => {
  const { valkey, queue } = await useValkey();
  const model = await serveModel('anthropic', ({ messages }, index) => {
    const task = messages[0]!.text;
    if (task === 'Fail') return { status: 401 };
    if (task === 'Spend') return { text: 'Done.', usage: { input: 10, output: 4_000_000 } };
    if (index === 0) return { status: 503, headers: { 'retry-after-ms': '1' } };
    return messages.length === 1 ? { calls: [{ name: 'glob', input: { pattern: '*' } }] } : { text: 'Done.' };
  });
  const box = sandbox({
    'shop/a': '',
    '../earlier.cjs': 'const { now } = Date; Date.now = () => now() - 20 * 60_000;',
  });
  const tenants = writeTenants(box, { shop: { dir: 'shop', budget: { cost: 65, per: 'month' } } });
  const flags = [...queue, '-m', 'anthropic/claude-sonnet-4-5'];
  // As in the compose file, only the worker has the provider's key.
  const [server, other, taker] = await Promise.all([
    serve([...flags, ...tenants], { box }),
    serve([...flags, ...tenants], { box }),
    workerWithPort(flags, { box, env: model.env }),
  ]);
  const { api, values, firing, alertNames } = await usePrometheus(server, other, taker);
  const [shop, operator] = [clientFor(server, 'shop'), clientFor(server)];
  const seen = new Set<string>();
  async function fires(name: string, summary: RegExp) {
    await expect.poll(async () => (await firing())[name], soon).toMatch(summary);
    seen.add(name);
  }
  const runsSeen = () => values('sum(tenant_reason:truerun_usage_runs_total:max) + sum(truerun_runs_total)');

  // `increase` needs a sample from before each run: the zeros, and then the histograms of the first run.
  await expect.poll(() => values('up'), soon).toEqual([1, 1, 1]);
  await expect.poll(runsSeen, soon).toEqual([0]);
  const zeros = 'sum by (instance) (truerun_runs_total{truerun_tenant="shop"})';
  await expect.poll(() => values(zeros), soon).toEqual([0, 0, 0]);
  for (const count of [1, 2]) {
    expect((await shop.run({})).result.terminalReason).toBe('completed');
    await expect.poll(runsSeen, soon).toEqual([2 * count]);
  }
  for (const query of listQueries()) {
    await expect.poll(async () => (await values(query)).some(Number.isFinite), { ...soon, message: query }).toBe(true);
  }
  const { templating } = JSON.parse(read('otel-collector/dashboard.json'));
  const [, metric, label] = /^label_values\((\w+), (\w+)\)$/.exec(templating.list.at(-1).query)!;
  expect(await api(`label/${label}/values`, { 'match[]': metric })).toEqual(['operator', 'shop']);
  await expect.poll(firing, soon).toEqual({});

  await Promise.all(Array.from({ length: 10 }, () => operator.run({ message: 'Fail' })));
  await shop.run({ message: 'Spend' });
  await fires('TruerunFailureRate', /^[5-9]\d.*% of the runs/);
  await fires('TruerunCost', /^shop spent \$\d+ in/);
  await fires('TruerunBudget', /^shop has used 92.*% of its cost budget/);

  // The worker's own counters go with it, and two servers do not count a run twice.
  await taker.stop();
  await fires('TruerunNoWorkers', /No worker/);
  const { rows } = await operator.json('/v1/usage?by=tenant');
  const sum = (pick: (row: any) => number) => rows.reduce((total, row) => total + pick(row), 0);
  expect(await values('sum(tenant_reason:truerun_usage_runs_total:max)')).toEqual([sum((row) => row.runs)]);
  expect(await values('sum(tenant:truerun_usage_cost_total:max)')).toEqual([sum((row) => row.usage.costUSD ?? 0)]);

  // This server's clock is behind, so the run that it accepts is already old.
  const late = await serve([...flags, ...tenants], { box, env: { NODE_OPTIONS: `--require ${box.root}/earlier.cjs` } });
  await late.submit({});
  await fires('TruerunQueueAge', /^A run of operator has waited for 2\dm/);

  await valkey.kill();
  await fires('TruerunQueueUnreachable', /^127.* cannot read the queue/);
  await fires('TruerunNoServers', /No server/);
  expect([...seen].toSorted()).toEqual(alertNames.toSorted());
});

/** The compose file as Docker reads it, with a key and a token in the environment. */
async function readCompose() {
  const compose = join(await conda('docker-compose'), 'docker-compose');
  const env = { PATH: process.env.PATH, TRUERUN_TOKEN: token, ANTHROPIC_API_KEY: 'provider-key' };
  const args = ['--profile', 'service', 'config', '--format', 'json'];
  return JSON.parse(execFileSync(compose, args, { cwd: project, env, encoding: 'utf8' }));
}

test('a worker is not ready while its folder is empty, while the queue is away, or while it drains', async () => {
  const { valkey, queue } = await useValkey();
  const box = sandbox();
  const [server, taker] = await Promise.all([
    serve(queue, { box: sandbox({ 'a.txt': '' }) }),
    workerWithPort(queue, { box }),
  ]);
  const [, program, ...args] = (await readCompose()).services.worker.healthcheck.test;
  const healthCheck = args.map((arg) => arg.replace('http://127.0.0.1:4747', taker.url));
  async function probe() {
    const [alive, ready] = await Promise.all(['/healthz', '/readyz'].map((path) => fetch(taker.url + path)));
    const isHealthy = await promisify(execFile)(program, healthCheck).then(Boolean, () => false);
    const { status, detail }: any = await ready!.json();
    return [alive!.status, detail ?? status, isHealthy];
  }
  const unready = (cause: string) => [200, expect.stringContaining(cause), false];

  expect(await probe()).toEqual(unready('--dir is empty'));
  box.write('a', '');
  expect(await probe()).toEqual([200, 'ok', true]);

  await valkey.kill();
  const [duringOutage, metrics] = await Promise.all([probe(), scrape(taker)]);
  expect(duringOutage).toEqual(unready('cannot be stored'));
  expect(['truerun_queue_up', 'truerun_workers', 'truerun_runs_total'].map((name) => metrics(name))).toEqual([
    0,
    undefined,
    0,
  ]);
  await valkey.restart();
  await expect.poll(probe, soon).toEqual([200, 'ok', true]);
  await expect.poll(async () => (await server.api('/readyz')).status, soon).toBe(200);

  const id = await server.submit({ model: 'script/hang' });
  await server.reaches(id, 'step_start');
  taker.child.kill('SIGTERM');
  await taker.sees('Draining', 'stderr');
  expect(await probe()).toEqual(unready('shutting down'));
  expect((await scrape(taker))('truerun_runs_active')).toBe(1);
  await server.cancel(id);
  expect((await taker.done).code).toBe(0);
});

test("a worker's metrics need a token, and one that cannot listen takes no run", async () => {
  const { queue } = await useValkey();
  const box = sandbox({ a: '' });
  const server = await serve(queue, { box });
  const id = await server.submit({ model: 'script/ok' });
  const refused = await truerun(['worker', ...queue, '--port', new URL(server.url).port], { box });
  expect([refused.code, refused.stderr]).toEqual([1, expect.stringContaining('Cannot listen')]);
  expect((await server.get(id)).state).toBe('queued');

  const taker = await workerWithPort(queue, { box, env: { TRUERUN_TOKEN: '' } });
  expect((await taker.api('/metrics')).status).toBe(401);
  const made = /until the worker stops: (\S+)/.exec(taker.stderr())![1];
  await expect.poll(async () => (await scrape(clientOf(taker.url, made)))('truerun_runs_total'), soon).toBe(1);
  expect((await worker(queue, { box, env: { TRUERUN_TOKEN: '' } })).stderr()).not.toMatch(/token|http:/);
});

test("the compose file's service keeps keys from the server, lets workers write, and waits for a drain", async () => {
  const { services } = await readCompose();
  const { server, worker: workers, prometheus } = services;
  expect(JSON.stringify(server)).not.toMatch(/API_KEY|provider-key/);
  expect(workers.environment).toMatchObject({ ANTHROPIC_API_KEY: 'provider-key', TRUERUN_TOKEN: token });
  expect(workers.volumes.find(({ target }) => target === '/workspace')).not.toHaveProperty('read_only');

  const help = (await truerun(['worker', '--help'])).stdout.replaceAll(/\s+/g, ' ');
  const drainMs = ms(/--drain .*?default: "(\w+)"/.exec(help)![1] as ms.StringValue);
  for (const { healthcheck, stop_grace_period: grace } of [server, workers]) {
    expect(healthcheck.test.at(-1)).toContain('/readyz');
    expect(ms(grace.replace(/(?<=m)0s$/, '') as ms.StringValue)).toBeGreaterThan(drainMs);
  }
  for (const { ports = [] } of Object.values<any>(services)) {
    for (const port of ports) expect(port.host_ip).toBe('127.0.0.1');
  }

  const { scrape_configs: jobs } = parse(read('otel-collector/prometheus.yaml'));
  expect(jobs[0].authorization.credentials_file).toBe(prometheus.secrets[0].target);
  expect(workers.command.at(-1)).toBe(String(jobs[0].dns_sd_configs[0].port));
  execFileSync('promtool', ['check', 'config', '--syntax-only', 'otel-collector/prometheus.yaml'], { cwd: project });
  execFileSync('promtool', ['check', 'rules', 'otel-collector/rules.yaml'], { cwd: project });
});
