// The library inside an application of its own, which is a process of its own here.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { sandbox } from '../support/sandbox.ts';
import { checked } from '../support/truerun.ts';

async function host(source: string, env = {}) {
  const box = sandbox({ 'a.md': '' });
  const library = new URL('../../dist/lib/index.js', import.meta.url).href;
  const program = `
    import { run } from '${library}';
    const events = [];
    const go = async (options) => {
      for await (const event of run({ message: 'Go', dir: ${JSON.stringify(box.dir)}, ...options })) events.push(event);
    };
    ${source}`;
  const options = { env: { ...box.env, ...env } };
  const { stdout, stderr } = await promisify(execFile)(
    process.execPath,
    ['--input-type=module', '-e', program],
    options,
  );
  expect(stderr).toBe('');
  return JSON.parse(stdout);
}

const traced = (sampler: string) => `
  import { context, trace } from '@opentelemetry/api';
  import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
  import * as sdk from '@opentelemetry/sdk-trace';
  const exporter = new sdk.InMemorySpanExporter();
  const spanProcessors = [new sdk.SimpleSpanProcessor({ exporter })];
  trace.setGlobalTracerProvider(new sdk.TracerProvider({ spanProcessors, sampler: new sdk.${sampler}() }));
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  const outer = await trace.getTracer('app').startActiveSpan('outer', async (span) => {
    await go({ model: 'script/child-error' });
    return span.spanContext();
  });
  const spans = exporter.getFinishedSpans().map((span) => ({
    ...span.spanContext(), name: span.name, parent: span.parentSpanContext.spanId, code: span.status.code, attributes: span.attributes,
  }));
  console.log(JSON.stringify({ outer, spans, events }));`;

test("its spans join the host's active trace and reach the host's exporter, under the stream's ids", async () => {
  const { outer, spans, events } = await host(traced('AlwaysOnSampler'));
  const { result } = checked(events, 0);
  expect(result).toMatchObject({ traceID: outer.traceId, span: { parentSpanID: outer.spanId } });
  const mirrors = events.filter((event) => 'terminalReason' in event);
  expect(spans).toMatchObject(
    mirrors.map(({ traceID: traceId, spanID: spanId, span: { name, parentSpanID: parent, status, attributes } }) => {
      return { traceId, spanId, name, parent, code: status === 'OK' ? 1 : 2, attributes };
    }),
  );
});

test('a host that samples nothing still gets the whole stream', async () => {
  const { spans, events } = await host(traced('AlwaysOffSampler'));
  expect(spans).toEqual([]);
  expect(checked(events, 0).all('subagent_complete')).toHaveLength(1);
});

test("a span that an extra tool starts is beneath the tool's span, and the host's meter gets the metrics", async () => {
  const { spans, points, events, variables } = await host(`
    import { context, createTraceState, metrics, propagation, trace } from '@opentelemetry/api';
    import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
    import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
    import * as sdk from '@opentelemetry/sdk-trace';
    import { jsonSchema } from 'ai';
    import { writeFileSync } from 'node:fs';
    const exporter = new sdk.InMemorySpanExporter();
    const reader = new (class extends MetricReader {})();
    trace.setGlobalTracerProvider(new sdk.TracerProvider({ spanProcessors: [new sdk.SimpleSpanProcessor({ exporter })] }));
    metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }));
    context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
    const lookup = {
      inputSchema: jsonSchema({ type: 'object', properties: { id: { type: 'string' } } }),
      sideEffects: false,
      async execute({ id }) {
        await new Promise(setImmediate);
        trace.getTracer('app').startSpan(id).end();
      },
    };
    const script = process.env.HOME + '/script.json';
    const lookups = ['a', 'b'].map((id) => ({ name: 'lookup', input: { id } }));
    const shell = { name: 'bash', input: { command: 'echo "$TRACESTATE $BAGGAGE"' } };
    writeFileSync(script, JSON.stringify({ turns: [{ calls: [...lookups, shell] }, { text: 'Done.' }] }));
    const caller = { traceId: 'a'.repeat(32), spanId: 'b'.repeat(16), traceFlags: 1, traceState: createTraceState('shop=1') };
    const request = propagation.setBaggage(
      trace.setSpanContext(context.active(), caller), propagation.createBaggage({ user: { value: 'ann' } }),
    );
    await context.with(request, () => go({ model: 'script/' + script, extraTools: { lookup }, allow: ['bash'] }));
    const spans = exporter.getFinishedSpans().map((span) => [span.name, span.parentSpanContext.spanId]);
    const { metrics: all } = (await reader.collect()).resourceMetrics.scopeMetrics[0];
    const points = all.find(({ descriptor }) => descriptor.name === 'truerun.runs').dataPoints;
    const variables = events.findLast(({ type }) => type === 'tool_use').part.state.output;
    console.log(JSON.stringify({ spans, points, events, variables }));`);

  const lookups = checked(events, 0)
    .all('tool_use')
    .filter(({ part }) => part.tool === 'lookup');
  expect(lookups).toHaveLength(2);
  for (const { part, spanID } of lookups) expect(spans).toContainEqual([(part.state.input as any).id, spanID]);
  expect(points.filter(({ value }) => value > 0)).toMatchObject([
    { value: 1, attributes: { 'truerun.terminal_reason': 'completed' } },
  ]);
  expect(points.some(({ attributes }) => attributes['truerun.terminal_reason'] === 'auth')).toBe(true);
  expect(variables).toContain('shop=1 user=ann');
});

test('it leaves the process as it found it, exports nothing, and lets it end', async () => {
  const source = `
    import { createServer } from 'node:http';
    let exported = 0;
    const collector = createServer((_, response) => (exported++, response.end())).listen(0, '127.0.0.1').unref();
    await new Promise((resolve) => collector.once('listening', resolve));
    process.env.OTEL_EXPORTER_OTLP_ENDPOINT = 'http://127.0.0.1:' + collector.address().port;
    const state = () => JSON.stringify([
      process.cwd(), process.env, process.exitCode, process.eventNames().map(String), Symbol.for('opentelemetry.js.api.1') in globalThis,
    ]);
    const before = state();
    await go({ model: 'script/demo' });
    const same = before === state();
    process.on('exit', () => console.log(JSON.stringify({ same, exported, last: events.at(-1).terminalReason })));`;
  expect(await host(source)).toEqual({ same: true, exported: 0, last: 'completed' });
});
