// A run with a child session, read back from the APIs of a real Phoenix and a real MLflow, set up as the docs say.
import { spawnSync } from 'node:child_process';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { hasOnlyLoopback, unshareArguments } from '../support/loopback-only.ts';
import { sandbox } from '../support/sandbox.ts';
import { run, serveModel } from '../support/truerun.ts';
import { bySession, config, read, task, together } from '../support/turns.ts';
import { installMlflow, installPhoenix, startMlflow, startPhoenix } from './tools/llm-backends.ts';

const PATIENT = { timeout: 60_000, interval: 250 };
/** Phoenix prices a call from its own list, so the model must be a real one. */
const MODEL = 'claude-sonnet-4-5';
const usage = { input: 1000, output: 100, cacheRead: 400 };

/** Four calls, of which the last has more history than fits in a span. */
async function exportRun(env: object) {
  const turns = bySession({
    'Do the task': [
      { ...task('Look around'), usage },
      { ...together(read('a'), read('b'), read('c')), usage },
      { text: 'All done.', usage },
    ],
    'Look around': [{ text: 'Seen.', usage }],
  });
  const server = await serveModel('anthropic', turns);
  const box = sandbox(
    Object.fromEntries(['a', 'b', 'c'].map((name) => [name, `file ${name} "quoted"\n`.repeat(1000)])),
  );
  const settings = {
    OTEL_EXPORTER_OTLP_PROTOCOL: 'http/protobuf',
    OTEL_EXPORTER_OTLP_TIMEOUT: '30000',
    OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: 'true',
  };
  return run(['-m', `anthropic/${MODEL}`, 'Do the task'], { box, env: { ...server.env, ...settings, ...env } });
}

async function fetchJSON(url: string, body?: object): Promise<any> {
  const post = body && { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) };
  return (await fetch(url, post)).json();
}

describe.runIf(!hasOnlyLoopback())('on a machine with a network', () => {
  beforeAll(() => Promise.all([installPhoenix(), installMlflow()]));

  test('the tests of this file pass where loopback is the only network', () => {
    const vitest = ['node_modules/.bin/vitest', 'run', '--project', 'live', import.meta.filename];
    expect(spawnSync('unshare', unshareArguments(vitest), { stdio: 'inherit' }).status).toBe(0);
  });
});

describe.runIf(hasOnlyLoopback())(
  'the trace has its input, output, messages, tokens and cost, each counted once',
  () => {
    test('in Phoenix, whose refusal of JSON and of metrics is explained', async () => {
      const url = await startPhoenix();
      const endpoint = { OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `${url}/v1/traces` };
      const { result, stderr, all } = await exportRun(endpoint);
      expect(stderr).toBe('');

      const query = `{ getTraceByOtelId(traceId: "${result.traceID}") {
      costSummary { total { cost tokens } }
      rootSpan { spanKind input { value } output { value } cumulativeTokenCountTotal }
      spans(first: 100) { edges { node { spanId spanKind attributes } } }
    } }`;
      const trace = await vi.waitFor(async () => {
        const { data, errors } = await fetchJSON(`${url}/graphql`, { query });
        expect(errors).toBeUndefined();
        expect(data.getTraceByOtelId).toMatchObject({
          costSummary: { total: { cost: expect.closeTo(result.usage.costUSD!, 9), tokens: 4400 } },
          rootSpan: {
            spanKind: 'chain',
            input: { value: 'Do the task' },
            output: { value: 'All done.' },
            cumulativeTokenCountTotal: 4400,
          },
        });
        return data.getTraceByOtelId;
      }, PATIENT);
      const spans = trace.spans.edges.map(({ node }) => node);
      const last = spans.find(({ spanId }) => spanId === all('message_complete').at(-1)!.spanID);
      const { llm } = JSON.parse(last.attributes);
      expect(spans.filter(({ spanKind }) => spanKind === 'llm')).toHaveLength(4);
      expect(llm.input_messages.at(-1).message).toMatchObject({
        role: 'tool',
        content: expect.stringContaining('file c'),
      });
      expect(llm.output_messages).toMatchObject([{ message: { role: 'assistant', content: 'All done.' } }]);
      expect(llm.tools.length).toBeGreaterThan(3);

      const asJSON = await exportRun({ ...endpoint, OTEL_EXPORTER_OTLP_PROTOCOL: '' });
      expect(asJSON.stderr).toMatch(/HTTP 415.*set OTEL_EXPORTER_OTLP_PROTOCOL=http\/protobuf/);
      const withMetrics = await exportRun({ OTEL_EXPORTER_OTLP_ENDPOINT: url });
      expect(withMetrics.stderr).toContain('OTEL_METRICS_EXPORTER=none');
    });

    test('in MLflow, with a price from config', async () => {
      const url = await startMlflow();
      const cost = { input: 7, output: 11, cache_read: 2 };
      const { result, stderr, all } = await exportRun({
        OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `${url}/v1/traces`,
        OTEL_EXPORTER_OTLP_HEADERS: 'x-mlflow-experiment-id=0',
        ...config({ provider: { anthropic: { models: { [MODEL]: { cost } } } } }),
      });
      expect(stderr).toBe('');
      expect(result.usage.costUSD).toBeCloseTo((4 * (600 * 7 + 400 * 2 + 100 * 11)) / 1e6, 9);

      const { trace } = await fetchJSON(`${url}/api/3.0/mlflow/traces/get?trace_id=tr-${result.traceID}`);
      const { request_preview: input, response_preview: output, trace_metadata: metadata } = trace.trace_info;
      expect([input, output]).toEqual(['"Do the task"', '"All done."']);
      expect(JSON.parse(metadata['mlflow.trace.tokenUsage'])).toMatchObject({
        total_tokens: 4400,
        cache_read_input_tokens: 1600,
      });
      expect(JSON.parse(metadata['mlflow.trace.cost']).total_cost).toBeCloseTo(result.usage.costUSD!, 9);
      const spanID = Buffer.from(all('message_complete').at(-1)!.spanID, 'hex').toString('base64');
      const { attributes } = trace.spans.find((span) => span.span_id === spanID);
      const messages = (name: string) => attributes.find(({ key }) => key === name).value.array_value.values;
      expect(JSON.stringify(messages('mlflow.spanInputs').at(-1))).toContain('file c');
      expect(JSON.stringify(messages('mlflow.spanOutputs'))).toContain('All done.');
    });
  },
);
