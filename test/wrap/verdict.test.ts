import { describe, expect, test } from 'vitest';
import { framesFor, type Turn, wires } from '../support/model-server.ts';
import { call, config, done } from '../support/turns.ts';
import { playWrapped } from '../support/wrap.ts';

const look = call('look', { at: 'a.txt' });
const first = { answer: ['call_0_0'] };

describe.each(wires)('%s', (wire) => {
  test('a run has the spans, usage and cost of its calls, and each reply arrives unchanged', async () => {
    const turns: Turn[] = [
      { ...look, usage: { input: 100, output: 20, cacheRead: 40 } },
      { text: ['Don', 'é ✓'], gzip: true, splitAt: [30, 60] },
    ];
    const env = config({ provider: { [wire]: { models: { 'mock-model': { cost: { input: 1, output: 2 } } } } } });
    const { result, all, replies } = await playWrapped(wire, turns, [{}, { ...first, gzip: true }], [], { env });
    expect(result).toMatchObject({ exitCode: 0, agentExitCode: 0, text: 'Doné ✓', span: { name: 'truerun wrap' } });
    expect(result.usage).toMatchObject({ status: 'reported', inputTokens: 110, outputTokens: 25, cacheReadTokens: 40 });
    expect(result.usage.costUSD).toBeCloseTo(160e-6, 9);
    expect(all('tool_use').map(({ part }) => part)).toMatchObject([
      { tool: 'look', state: { status: 'completed', input: { at: 'a.txt' }, output: 'seen' } },
    ]);
    expect(replies.map(({ text }) => text)).toEqual(turns.map((turn, at) => framesFor(wire, turn, at).join('')));
  });

  test.for<[string, Turn]>([
    ['output_limit', { text: 'Half', finish: 'length' }],
    ['content_filter', { finish: 'content-filter' }],
    ['stream_incomplete', { text: 'Half', end: 'reset' }],
    ['stream_incomplete', { body: 'data: {not json\n\n' }],
    ['rate_limit', { status: 429 }],
    ['provider_unavailable', { text: 'Half', streamError: { type: 'overloaded_error', status: 503 }, end: 'open' }],
  ])('a program that exits 0 after %s fails with that reason', async ([reason, turn]) => {
    const { result, replies } = await playWrapped(wire, [turn], [{ leaveAt: 'mock error' }]);
    expect(result).toMatchObject({ terminalReason: reason, agentExitCode: 0 });
    expect(replies[0]!.text).toBe(turn.body ?? framesFor(wire, turn, 0).join(''));
  });
});

const usage = { input_tokens: 7, output_tokens: 3 };
const message = {
  type: 'message',
  id: 'm',
  role: 'assistant',
  content: [{ type: 'output_text', text: 'Hi', annotations: [] }],
};
const whole = {
  anthropic: (cut: boolean) => ({
    type: 'message',
    content: [{ type: 'text', text: 'Hi' }],
    stop_reason: cut ? 'max_tokens' : 'end_turn',
    usage,
  }),
  openai: (cut: boolean) => ({
    id: 'r',
    status: cut ? 'incomplete' : 'completed',
    incomplete_details: cut ? { reason: 'max_output_tokens' } : null,
    output: [message],
    usage,
  }),
  'openai-compatible': (cut: boolean) => ({
    choices: [{ message: { role: 'assistant', content: 'Hi' }, finish_reason: cut ? 'length' : 'stop' }],
    usage: { prompt_tokens: 7, completion_tokens: 3 },
  }),
  google: (cut: boolean) => ({
    candidates: [{ content: { role: 'model', parts: [{ text: 'Hi' }] }, finishReason: cut ? 'MAX_TOKENS' : 'STOP' }],
    usageMetadata: { promptTokenCount: 7, candidatesTokenCount: 3 },
  }),
};
const json = (body: unknown): Turn => ({
  body: JSON.stringify(body, null, 2),
  headers: { 'content-type': 'application/json' },
});

describe('a reply that is not streamed', () => {
  test.for(wires)('is read like a stream, from %s', async (wire) => {
    const { result, all } = await playWrapped(
      wire,
      [json(whole[wire](true)), json(whole[wire](false))],
      [{ stream: false }, { stream: false, say: 'Go on' }],
    );
    expect(result).toMatchObject({ exitCode: 0, text: 'HiHi', usage: { inputTokens: 14, outputTokens: 6 } });
    expect(all('message_complete').map(({ finish }) => finish)).toEqual(['length', 'stop']);
  });

  test.for(wires)('is no success if it cannot be read, from %s', async (wire) => {
    const { result, replies } = await playWrapped(wire, [json(['hello'])], [{ stream: false }]);
    expect(result).toMatchObject({ terminalReason: 'stream_incomplete', usage: { inputTokens: null } });
    expect(JSON.parse(replies[0]!.text)).toEqual(['hello']);
  });

  test('is no success while its status says that it is unfinished', async () => {
    const { result } = await playWrapped(
      'openai',
      [json({ ...whole.openai(false), status: 'queued' })],
      [{ stream: false }],
    );
    expect(result.terminalReason).toBe('unknown_finish');
  });

  test('has unknown usage if it gives none', async () => {
    const reply = json({ ...whole.anthropic(false), usage: undefined });
    const { result } = await playWrapped('anthropic', [reply], [{ stream: false }]);
    expect(result).toMatchObject({ exitCode: 0, usage: { status: 'missing', inputTokens: null } });
  });

  test("may be Gemini's list of events", async () => {
    const { result } = await playWrapped('google', [json([whole.google(false)])], [{}]);
    expect(result).toMatchObject({ exitCode: 0, text: 'Hi', usage: { inputTokens: 7 } });
  });
});

test.for<[string, string, Turn[], object[], string[]?]>([
  ['a failure that the program retries', 'completed', [{ status: 500 }, done], [{ times: 2 }]],
  ['a failed call, whatever the exit code', 'auth', [{ status: 401 }], [{}, { exit: 9 }]],
  ['a bad exit code after a good answer', 'agent_failed', [done], [{}, { exit: 9 }]],
  ['a bad exit code with no call', 'agent_failed', [done], [{ exit: 9 }]],
  ['exit 0 with no call', 'setup_failed', [done], []],
  ['an unanswered call', 'agent_failed', [look], [{}]],
  ['an unanswered call to StructuredOutput', 'completed', [call('StructuredOutput')], [{}]],
  ['an unanswered call to a --final-tool', 'completed', [look], [{}], ['--final-tool', 'look']],
  [
    'an unanswered call to a forced tool',
    'completed',
    [look],
    [{ body: { tool_choice: { type: 'tool', name: 'look' } } }],
  ],
  ['a paused turn', 'agent_failed', [{ text: 'So far', finish: { raw: 'pause_turn' } }], [{}]],
  ['leaving in the middle of a reply', 'agent_failed', [{ text: 'Half', end: 'hang' }], [{ leaveAt: 'Half' }]],
  ['leaving at the last event', 'completed', [{ ...done, end: 'open' }], [{ leaveAt: 'message_stop' }]],
  ['a whole reply that the server leaves open', 'completed', [{ ...done, end: 'open' }], [{}]],
])('%s is %s', async ([, reason, turns, steps, flags]) => {
  const { result } = await playWrapped('anthropic', turns, steps, flags);
  expect(result.terminalReason).toBe(reason);
  expect(result.agentExitCode).toBe(steps.some((step) => 'exit' in step) ? 9 : 0);
});

test('a result that is marked as an error fails its tool span, and not the run', async () => {
  const { result, all } = await playWrapped(
    'anthropic',
    [look, done],
    [{}, { ...first, isError: true, output: 'gone' }],
  );
  expect(result.exitCode).toBe(0);
  expect(all('tool_use')).toMatchObject([{ terminalReason: 'tool_error', part: { state: { error: 'gone' } } }]);
});

test.for<[string, Turn]>([
  ['quota', { status: 402 }],
  ['rate_limit', { status: 429 }],
  ['provider_unavailable', { status: 503 }],
  ['provider_unavailable', { streamError: { type: 'overloaded_error', status: 503 } }],
])('the advice for %s names no flag that is of no use to a wrapped program', async ([reason, turn]) => {
  const { result, stdout } = await playWrapped('anthropic', [turn], [{}]);
  expect(result.terminalReason).toBe(reason);
  expect(stdout).toMatch(/Run it again later\.|wait for the limit to reset\./);
  expect(stdout).not.toMatch(/--fallback-model|--max-retries/);
});

test('a chat stream that did not ask for usage, and got none, is told how to ask', async () => {
  const turns = [{ text: 'Hi', usage: null }];
  const silent = await playWrapped('openai-compatible', turns, [{}], ['--max-total-tokens', '100']);
  expect(silent.result.terminalReason).toBe('budget_limit');
  expect(silent.stdout).toContain('stream_options.include_usage');
  const asked = await playWrapped('openai-compatible', turns, [{ body: { stream_options: { include_usage: true } } }]);
  expect(asked.stdout).not.toContain('stream_options.include_usage');
});
