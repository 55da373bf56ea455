// The built command, through a real collector with the committed configuration, into a real Jaeger.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import type { RunEvent } from '../../src/protocol/events.ts';
import { mirrors, spansOf } from '../support/collector.ts';
import { sandbox } from '../support/sandbox.ts';
import { run, startRun, truerun } from '../support/truerun.ts';
import { conda, startCollector, startJaeger } from './tools.ts';

let jaeger: Awaited<ReturnType<typeof startJaeger>>;
let collector: Awaited<ReturnType<typeof startCollector>>;

beforeAll(async () => {
  jaeger = await startJaeger();
  collector = await startCollector(jaeger);
});
afterAll(async () => {
  await collector?.stop();
  await jaeger?.stop();
});

const patience = { timeout: 30_000, interval: 200 };
const script = (name: string) => ['-m', `script/${name}`, 'Do the task'];
const query = async (path: string): Promise<any> => (await fetch(jaeger.url + path)).json();
const through = (protocol: string) => ({
  OTEL_EXPORTER_OTLP_ENDPOINT: protocol === 'grpc' ? collector.grpcUrl : collector.url,
  OTEL_EXPORTER_OTLP_PROTOCOL: protocol,
});

const stored = async (traceID: string) =>
  spansOf([(await query(`/api/v3/traces/${traceID}?raw_traces=true`)).result ?? {}]);

/** Jaeger has the ids, tree, times, status and attributes, usage among them, that the stream has. */
async function expectInJaeger(events: RunEvent[]) {
  const { traceID } = events[0]!;
  await expect.poll(async () => (await stored(traceID)).length, patience).toBe(mirrors(events).length);
  expect(await stored(traceID)).toEqual(mirrors(events));
}

const endings = { ok: 0, 'error-finish': 1, 'child-error': 0, hang: 143 };
const cases = ['http/json', 'http/protobuf', 'grpc'].flatMap((protocol) =>
  Object.entries(endings).map(([name, code]) => ({ protocol, name, code })),
);

test.each(cases)(
  'script/$name over $protocol is in Jaeger as the stream tells it',
  async ({ protocol, name, code }) => {
    const env = { ...through(protocol), OTEL_LOGS_EXPORTER: 'otlp' };
    const started = startRun(script(name), { env });
    if (name === 'hang') await started.sees('step_start').then(() => started.child.kill('SIGTERM'));
    const ran = await started.ended();
    expect(ran).toMatchObject({ code, stderr: '' });
    await expectInJaeger(ran.events);

    const instance = ran.all('invocation_start')[0]!.resource['service.instance.id'];
    const received = (kind: string) =>
      collector
        .log()
        .split(/^(?=\d{4}-)/m)
        .filter((entry) => entry.includes(kind))
        .join();
    await expect.poll(() => received('Name: truerun.runs'), patience).toContain(instance);
    await expect.poll(() => received('LogRecord #'), patience).toContain(`Trace ID: ${ran.result.traceID}`);
  },
);

test('a saved stream with megabytes of captured content arrives whole', async () => {
  const turns = Array.from({ length: 120 }, (_, n) => ({ calls: [{ name: 'read', input: { filePath: `${n}` } }] }));
  const box = sandbox({ 'long.json': JSON.stringify({ turns: [...turns, {}] }) });
  const env = { OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: 'true' };
  const { events, stdout } = await run(['-m', 'script/long.json', '-'], { box, env, stdin: '語'.repeat(40_000) });
  expect(await truerun(['export', '-'], { stdin: stdout, env: through('http/protobuf') })).toMatchObject({ code: 0 });
  await expectInJaeger(events);
});

test("the collector splits a batch that is over Jaeger's limit of 4 MiB", async () => {
  const traceId = 'a'.repeat(32);
  const attributes = [{ key: 'content', value: { stringValue: 'x'.repeat(90_000) } }];
  const spans = Array.from({ length: 100 }, (_, n) => ({ traceId, spanId: `${n + 1}`.padStart(16, '0'), attributes }));
  const body = JSON.stringify({ resourceSpans: [{ scopeSpans: [{ spans }] }] });
  await fetch(`${collector.url}/v1/traces`, { method: 'POST', headers: { 'content-type': 'application/json' }, body });
  await expect.poll(async () => (await stored(traceId)).length, patience).toBe(100);
});

test('with no collector between, Jaeger answers the searches in the manual', async () => {
  const env = {
    OTEL_EXPORTER_OTLP_ENDPOINT: jaeger.otlpUrl,
    OTEL_METRICS_EXPORTER: 'none',
    OTEL_SERVICE_NAME: 'direct',
  };
  const [, failed, unknown] = await Promise.all(
    ['ok', 'error-finish', 'no-usage'].map((name) => run(script(name), { env })),
  );
  const found = async (tags: object) => {
    const search = new URLSearchParams({ service: 'direct', operation: 'truerun run', tags: JSON.stringify(tags) });
    return (await query(`/api/traces?${search.toString()}`)).data.map((trace: any) => trace.traceID);
  };
  await expect.poll(() => found({ 'process.exit.code': '1' }), patience).toEqual([failed!.result.traceID]);
  expect(await found({ 'truerun.terminal_reason': 'model_error' })).toEqual([failed!.result.traceID]);
  await expect.poll(() => found({ 'truerun.usage.status': 'missing' }), patience).toEqual([unknown!.result.traceID]);
});

test('the compose file is valid, pins its images and opens ports on loopback only', async () => {
  const compose = join(await conda('docker-compose'), 'docker-compose');
  const { services } = JSON.parse(execFileSync(compose, ['config', '--format', 'json'], { encoding: 'utf8' }));
  expect(Object.keys(services)).toEqual(['collector', 'jaeger']);
  for (const { image, ports } of Object.values<any>(services)) {
    expect(image).toMatch(/:\d+\.\d+\.\d+$/);
    for (const port of ports) expect(port.host_ip).toBe('127.0.0.1');
  }
});
