// What spans hold when content capture is on.
import { expect, test } from 'vitest';
import { collector } from '../support/collector.ts';
import { sandbox } from '../support/sandbox.ts';
import { play } from '../support/truerun.ts';
import { bySession, call, done, read, task, together } from '../support/turns.ts';
import { playWrapped } from '../support/wrap.ts';

const capture = { OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: 'true' };
const says = (role: string, content: string) => ({ role, parts: [{ type: 'text', content }] });
const parse = (span: any, name: string) => JSON.parse(span.attributes[`gen_ai.${name}`]);

function expectExchange({ span }: any, prompt: string, answer: string) {
  expect(span.attributes).toMatchObject({ 'input.value': prompt, 'output.value': answer });
  expect(parse(span, 'input.messages')).toEqual([says('user', prompt)]);
  expect(parse(span, 'output.messages')).toEqual([{ ...says('assistant', answer), finish_reason: 'stop' }]);
}

test.each([
  [32_000, {}],
  [4000, { OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT: '4000' }],
])('exported messages are JSON of at most %i characters that ends with the newest', async (limit, settings) => {
  const otlp = await collector();
  const files = Object.fromEntries(['a', 'b', 'c'].map((name) => [name, `${name} "quoted" \\ 😀\n`.repeat(1000)]));
  const large = call('grep', { pattern: '"\\\\'.repeat(20_000) });
  const turns = [read('a'), large, read('b'), read('c'), done];
  const env = { ...otlp.env, ...capture, ...settings };
  await play('anthropic', turns, [], { box: sandbox(files), env });

  const values = otlp
    .spans()
    .flatMap(({ attributes }) => Object.entries(attributes))
    .filter(([name]) => /^gen_ai.*(messages|instructions|definitions|arguments)$/.test(name));
  expect(values.length).toBeGreaterThan(20);
  for (const [, json] of values) {
    expect(json.length).toBeLessThanOrEqual(limit);
    expect(Object.keys(JSON.parse(json))).not.toEqual([]);
  }
  const last = otlp.rawSpans().findLast(({ name }) => name.startsWith('chat'));
  expect(last.attributes['truerun.content.truncated']).toBe(true);
  expect(parse(last, 'input.messages').at(-1).parts[0].response).toContain('c "quoted" \\ 😀');
});

test('the run and each agent have what they were asked and what they answered', async () => {
  const turns = bySession({ 'Do the task': [task('Look'), done], Look: [{ text: 'Seen.' }] });
  const { result, all } = await play('anthropic', turns, [], { env: capture });
  expectExchange(result, 'Do the task', 'Done.');
  expectExchange(all('session_complete')[0], 'Do the task', 'Done.');
  expectExchange(all('subagent_complete')[0], 'Look', 'Seen.');
});

test('so does a wrapped program, whose call for a title is not its prompt', async () => {
  const steps = [
    { chat: 'Name this', tools: [] },
    { chat: 'Fix it', tools: ['Bash'] },
  ];
  const { result, all } = await playWrapped('anthropic', [{ text: 'A title' }, done], steps, [], { env: capture });
  expectExchange(result, 'Fix it', 'Done.');
  expect(parse(all('message_complete')[1]!.span, 'tool.definitions')).toEqual([{ type: 'function', name: 'Bash' }]);
});

test("an attempt has its tools, one message for each result, and the conventions' finish words", async () => {
  const turns = [together(read('a'), read('b')), { text: 'No', finish: 'content-filter' as const }];
  const { all, requests } = await play('anthropic', turns, [], { box: sandbox({ a: 'A', b: 'B' }), env: capture });
  const [first, second] = all('message_complete').map(({ span }) => span);

  expect(parse(first, 'tool.definitions').map(({ name }) => name)).toEqual(
    requests[0]!.body.tools.map(({ name }) => name),
  );
  expect(parse(first, 'tool.definitions')[0]).toMatchObject({ type: 'function', parameters: { type: 'object' } });
  expect(parse(second, 'input.messages').map(({ role }) => role)).toEqual(['user', 'assistant', 'tool', 'tool']);
  expect(
    [first!, second!].map((span) => [
      span.attributes['gen_ai.response.finish_reasons'],
      parse(span, 'output.messages')[0].finish_reason,
    ]),
  ).toEqual([
    [['tool_call'], 'tool_call'],
    [['content_filter'], 'content_filter'],
  ]);
  expect(all('message_complete')[0]!.finish).toBe('tool-calls');
});
