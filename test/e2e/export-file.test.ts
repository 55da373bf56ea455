// `truerun export`.
import { expect, test } from 'vitest';
import { collector, mirrors } from '../support/collector.ts';
import { sandbox } from '../support/sandbox.ts';
import { run, truerun } from '../support/truerun.ts';

const saved = (name: string, env = {}) => run(['-m', `script/${name}`, 'Do the task'], { env });
const send = (stream: string, env: Record<string, string>) =>
  truerun(['export', 'run.ndjson'], { box: sandbox({ 'run.ndjson': stream }), env });

test('a saved stream gives what live export gave, and no metrics', async () => {
  const [live, later] = [await collector(), await collector()];
  const { stdout } = await saved('child-error', { ...live.env, OTEL_RESOURCE_ATTRIBUTES: 'team=a%20b' });
  expect(await send(stdout, later.env)).toEqual({ code: 0, stdout: 'Sent 7 spans of 1 run.\n', stderr: '' });
  expect(later.rawSpans()).toEqual(live.rawSpans());
  expect(later.rawSpans()[0].resource.team).toBe('a b');
  expect(later.paths()).toEqual(['/v1/traces']);
});

test('runs that were saved with no collector keep their own resources, also from stdin', async () => {
  const otlp = await collector();
  const [a, b] = await Promise.all([
    saved('ok', { OTEL_SERVICE_NAME: 'a' }),
    saved('auth', { OTEL_SERVICE_NAME: 'b' }),
  ]);
  const { code } = await truerun(['export', '-'], { stdin: a.stdout + b.stdout, env: otlp.env });
  expect(code).toBe(0);
  expect(otlp.spans()).toEqual(mirrors([...a.events, ...b.events]));
  expect(otlp.rawSpans().map(({ resource }) => resource['service.name'])).toEqual(['a', 'a', 'a', 'b', 'b', 'b']);
});

test('a stream that stops short is sent whole, with its open spans lost', async () => {
  const otlp = await collector();
  const { stdout } = await saved('error-finish');
  const sent = await send(stdout.slice(0, stdout.indexOf('"tool_use"')), otlp.env);
  expect(sent).toMatchObject({ code: 0, stdout: expect.stringMatching(/^Sent 4 spans.*stops short.*lost/) });
  expect(otlp.rawSpans().map(({ name, attributes }) => [name, attributes['truerun.terminal_reason']])).toEqual([
    ['chat error-finish', 'completed'],
    ['execute_tool read', 'lost'],
    ['invoke_agent build', 'lost'],
    ['truerun run', 'lost'],
  ]);
});

test('it fails, and says why, whenever the trace did not arrive', async () => {
  const [otlp, refusing] = [
    await collector(),
    await collector({ answer: (response) => response.writeHead(401).end() }),
  ];
  const { stdout } = await saved('error-finish');
  const outcomes = await Promise.all([
    send(stdout, refusing.env),
    send(stdout, { ...otlp.env, OTEL_TRACES_SAMPLER: 'always_off' }),
    send(stdout, {}),
    send(stdout.replace('"exitCode":1', '"exitCode":0'), otlp.env),
    send('', otlp.env),
    truerun(['export', 'absent'], { env: otlp.env }),
  ]);
  expect(outcomes.map((outcome) => `${outcome.code} ${outcome.stdout}${outcome.stderr}`)).toEqual(
    [
      /^1 .*HTTP 401/,
      /^1 .*always_on/,
      /^2 .*OTLP_ENDPOINT/,
      /^65 .*Nothing was sent/,
      /^75 .*empty/,
      /^2 .*absent/,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
  expect(otlp.requests).toEqual([]);
});
