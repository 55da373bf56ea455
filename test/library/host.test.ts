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
