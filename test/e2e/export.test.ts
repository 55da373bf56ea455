// What a healthy collector receives.
import { describe, expect, test } from 'vitest';
import { collector, mirrors } from '../support/collector.ts';
import { apiKey } from '../support/model-server.ts';
import { sandbox } from '../support/sandbox.ts';
import { play, run, startRun } from '../support/truerun.ts';
import { bySession, done, read, task, together } from '../support/turns.ts';

const script = (name: string) => ['-m', `script/${name}`, 'Do the task'];
const bash = (command: string) => ({ calls: [{ name: 'bash', input: { command } }] });
const capture = { OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: 'true' };
const caller = { trace: '0af7651916cd43dd8448eb211c80319c', span: 'b7ad6b7169203331' };
const traceparent = (flags: string) => `00-${caller.trace}-${caller.span}-${flags}`;

describe('spans', () => {
  test.each([
    ['ok', 'completed'],
    ['error-finish', 'model_error'],
    ['child-error', 'completed'],
    ['hang', 'terminated'],
  ])('of script/%s equal their mirrors, and arrive with the metrics before the exit', async (name, reason) => {
    const otlp = await collector();
    const started = startRun(script(name), { env: otlp.env });
    if (name === 'hang') await started.sees('step_start').then(() => started.child.kill('SIGTERM'));
    const { events, result, stderr, all } = await started.ended();

    expect({ stderr, reason: result.terminalReason }).toEqual({ stderr: '', reason });
    expect(otlp.spans()).toEqual(mirrors(events));
    for (const { resource, status } of otlp.rawSpans()) {
      expect(resource).toMatchObject(all('invocation_start')[0]!.resource);
      expect(status.message !== undefined).toBe(status.code === 2);
    }
    expect(otlp.points('truerun.runs')).toMatchObject([
      { value: 1, attributes: { 'truerun.terminal_reason': reason } },
    ]);
    expect(otlp.paths()).toEqual(['/v1/metrics', '/v1/traces']);
  });

  test('join the trace in TRACEPARENT, and a shell sees its own span and no exporter header', async () => {
    const otlp = await collector();
    const env = { ...otlp.env, TRACEPARENT: traceparent('01'), OTEL_EXPORTER_OTLP_HEADERS: 'x-token=t0ken-for-otlp' };
    const { all, stdout } = await play('anthropic', [bash('env'), {}], ['--allow', 'bash'], { env });

    const [tool] = all('tool_use');
    expect(tool!.part.state.output).toContain(`TRACEPARENT=00-${caller.trace}-${tool!.spanID}-01`);
    expect(stdout).not.toMatch(/t0ken-for-otlp|OTLP_HEADERS/);
    const root = otlp.spans().find(({ name }) => name === 'truerun run');
    expect(root).toMatchObject({ traceID: caller.trace, parentSpanID: caller.span });
    expect(otlp.requests.map(({ headers }) => headers['x-token'])).toEqual(['t0ken-for-otlp', 't0ken-for-otlp']);
  });
});

describe('metrics', () => {
  test('count each token and dollar once, with retries and tool calls, and no zero for what is unknown', async () => {
    const otlp = await collector();
    const cost = { input: 1_000_000, output: 2_000_000 };
    const config = { provider: { 'openai-compatible': { models: { 'mock-model': { cost } } } } };
    const turns = [
      { status: 500, headers: { 'retry-after-ms': '1' } },
      { calls: [{ name: 'read', input: { filePath: 'absent' } }], usage: { input: 100, output: 50 } },
      { text: 'Done.', usage: null },
    ];
    await play('openai-compatible', turns, [], {
      env: { ...otlp.env, TRUERUN_CONFIG_CONTENT: JSON.stringify(config) },
    });

    const values = (name: string, by: string) => otlp.points(name).map((point) => [point.attributes[by], point.value]);
    expect(values('gen_ai.client.token.usage', 'gen_ai.token.type')).toEqual([
      ['input', 100],
      ['output', 50],
    ]);
    expect(values('truerun.cost', 'gen_ai.request.model')).toEqual([['mock-model', 200]]);
    expect(otlp.spans().flatMap(({ attributes }) => attributes['gen_ai.usage.cost'] ?? [])).toEqual([200]);
    expect(values('truerun.calls_without_usage', 'gen_ai.request.model')).toEqual([['mock-model', 2]]);
    expect(values('truerun.retries', 'error.type')).toEqual([['provider_unavailable', 1]]);
    expect(values('truerun.tool.calls', 'truerun.terminal_reason')).toEqual([['tool_error', 1]]);
    expect(values('truerun.runs', 'truerun.usage.status')).toEqual([['partial', 1]]);
    expect(otlp.points('gen_ai.client.operation.duration')).toHaveLength(2);
    expect(otlp.points('gen_ai.client.operation.time_to_first_chunk')).toHaveLength(1);
  });

  test("time each tool and agent, and count an agent's own calls and the cached tokens", async () => {
    const otlp = await collector();
    const turns = bySession({
      'Do the task': [{ ...task('Look'), usage: { input: 100, output: 5, cacheRead: 40, cacheWrite: 7 } }, done],
      Look: [together(read('absent'), read('missing')), read('gone'), done],
    });
    await play('anthropic', turns, [], { env: otlp.env });

    const values = (name: string, by: string) =>
      Object.fromEntries(otlp.points(name).map((point) => [point.attributes[by], point.value]));
    const agent = 'gen_ai.agent.name';
    expect(values('gen_ai.invoke_agent.inference_calls', agent)).toEqual({ build: 2, general: 3 });
    expect(values('gen_ai.invoke_agent.tool_calls', agent)).toEqual({ build: 1, general: 3 });
    expect(Object.keys(values('gen_ai.invoke_agent.duration', agent))).toEqual(['general', 'build']);
    expect(otlp.points('gen_ai.execute_tool.duration').map(({ attributes }) => attributes)).toEqual([
      { 'gen_ai.tool.name': 'read', 'gen_ai.tool.type': 'function', 'error.type': 'tool_error' },
      { 'gen_ai.tool.name': 'task', 'gen_ai.tool.type': 'function' },
    ]);
    const cached = (kind: string) =>
      values(`gen_ai.client.inference.usage.${kind}.input_tokens`, 'gen_ai.request.model');
    expect([cached('cache_read'), cached('cache_write')]).toEqual([{ 'mock-model': 40 }, { 'mock-model': 7 }]);
  });

  test('of two runs at once have separate instances, and no id of a session or call', async () => {
    const otlp = await collector();
    const runs = await Promise.all([1, 2].map(() => run(script('demo'), { env: otlp.env })));
    expect(new Set(otlp.points().map(({ resource }) => resource['service.instance.id'])).size).toBe(2);
    const sent = JSON.stringify(otlp.points());
    for (const { result, all } of runs) {
      for (const id of [result.sessionID, result.invocationID, all('tool_use')[0]!.part.callID]) {
        expect(sent).not.toContain(id);
      }
    }
  });

  test('are not sent under OTEL_METRICS_EXPORTER=none', async () => {
    const otlp = await collector();
    await run(script('ok'), { env: { ...otlp.env, OTEL_METRICS_EXPORTER: 'none' } });
    expect(otlp.paths()).toEqual(['/v1/traces']);
  });
});

describe('content', () => {
  const marked = async (env: object) => {
    const otlp = await collector();
    const turns = [
      { ...bash(`echo MARK-command ${apiKey}; cat note`), text: 'MARK-text' },
      { calls: [{ name: 'MARK-tool', input: {} }] },
      { status: 400, error: { message: `MARK-error ${apiKey}` } },
    ];
    const flags = ['--allow', 'bash', '--print-logs', '--log-level', 'DEBUG', 'MARK-prompt'];
    const { stderr } = await play('openai-compatible', turns, flags, {
      box: sandbox({ note: 'MARK-output' }),
      env: { ...otlp.env, OTEL_LOGS_EXPORTER: 'otlp', OTEL_NODE_RESOURCE_DETECTORS: 'all', ...env },
    });
    expect(otlp.paths()).toEqual(['/v1/logs', '/v1/metrics', '/v1/traces']);
    expect(stderr + JSON.stringify([otlp.logs(), otlp.points()])).not.toContain('MARK');
    return otlp.bytes().toString();
  };

  test('is in no exported byte by default', async () => {
    expect(await marked({})).not.toMatch(new RegExp(`MARK|${apiKey}`));
  });

  test('is on the spans when capture is on, with keys masked', async () => {
    const sent = await marked(capture);
    for (const place of ['prompt', 'command', 'output', 'text', 'error']) expect(sent).toContain(`MARK-${place}`);
    expect(sent).not.toContain(apiKey);
  });

  test('of 2 MB is cut and marked, and every span passes a limit of 1 MB', async () => {
    const otlp = await collector();
    const turns = Array.from({ length: 20 }, (_, n) => ({ calls: [{ name: 'read', input: { filePath: `${n}` } }] }));
    const box = sandbox({ 'long.json': JSON.stringify({ turns: [...turns, {}] }) });
    const env = { ...otlp.env, ...capture };
    const { events, stderr } = await run(['-m', 'script/long.json', '-'], { box, env, stdin: '語'.repeat(700_000) });

    expect(stderr).toBe('');
    expect(otlp.bytes().length).toBeGreaterThan(2_000_000);
    expect(otlp.spans()).toEqual(mirrors(events));
    expect(otlp.spans().find(({ kind }) => kind === 'CLIENT')!.attributes).toMatchObject({
      'gen_ai.input.messages': expect.stringMatching(/^\[.*\]$/),
      'truerun.content.truncated': true,
    });
  });
});

describe('logs', () => {
  const lines = (stderr: string) =>
    stderr
      .trimEnd()
      .split('\n')
      .map((line) => JSON.parse(line));

  test('name their spans, and are the same on stderr and over OTLP', async () => {
    const otlp = await collector();
    const env = { OTEL_EXPORTER_OTLP_LOGS_ENDPOINT: `${otlp.url}/v1/logs` };
    const { stderr, result } = await run([...script('error-finish'), '--print-logs'], { env });

    expect(lines(stderr).at(-1)).toMatchObject({
      level: 'error',
      msg: "truerun run failed: the model's turn ended in an error (MALFORMED_FUNCTION_CALL)",
      trace_id: result.traceID,
      span_id: result.spanID,
      'process.exit.code': 1,
    });
    expect(otlp.paths()).toEqual(['/v1/logs']);
    expect(
      otlp.logs().map((log) => [log.severityText.toLowerCase(), log.body.stringValue, log.traceId, log.spanId]),
    ).toEqual(lines(stderr).map((line) => [line.level, line.msg, line.trace_id, line.span_id]));
  });

  test('below --log-level are left out', async () => {
    const { stderr } = await run([...script('error-finish'), '--print-logs', '--log-level', 'WARN']);
    expect(lines(stderr).map(({ level }) => level)).toEqual(['warn', 'error', 'error']);
  });
});

test('no OTEL_* setting changes the stream or the exit code, and each has its effect on export', async () => {
  const VARYING = /^(id|timestamp|time|durationMs|process\.pid|resource|traceFlags|.*(ID|\.id|UnixNano|first_chunk))$/;
  const box = sandbox();
  const under = async (settings: object) => {
    const otlp = await collector();
    const { events, code, stderr } = await run(script('error-finish'), { box, env: { ...otlp.env, ...settings } });
    const stream = JSON.stringify(events, (key, value) => (VARYING.test(key) ? undefined : value));
    return { verdict: { code, stream: JSON.parse(stream) }, spans: otlp.spans(), paths: otlp.paths(), stderr };
  };
  const everywhere = {
    OTEL_TRACES_EXPORTER: 'console',
    OTEL_METRICS_EXPORTER: 'console',
    OTEL_LOGS_EXPORTER: 'console',
  };
  const [usual, ...others] = await Promise.all([
    under({}),
    under({ OTEL_SDK_DISABLED: 'true' }),
    under({ OTEL_TRACES_SAMPLER: 'always_off' }),
    under({ TRACEPARENT: traceparent('00') }),
    under({ OTEL_ATTRIBUTE_COUNT_LIMIT: '1', OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT: '5' }),
    under({ ...everywhere, OTEL_LOG_LEVEL: 'debug' }),
  ]);
  for (const { verdict } of others) expect(verdict).toEqual(usual.verdict);
  const [disabled, off, unsampled, limited, printed] = others;
  expect([disabled.paths, off.paths, unsampled.paths, printed.paths]).toEqual([
    [],
    ['/v1/metrics'],
    ['/v1/metrics'],
    [],
  ]);
  expect(limited.spans.find(({ name }) => name === 'truerun run')!.attributes).toEqual({
    'truerun.terminal_reason': 'model',
  });
  for (const text of ["name: 'truerun run'", 'truerun.runs', 'truerun run failed', 'Registered a global']) {
    expect(printed.stderr).toContain(text);
  }
});
