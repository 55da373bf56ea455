import { describe, expect, test } from 'vitest';
import { type ModelRequest, type Turn, wires } from '../support/model-server.ts';
import { read, task, trial } from '../support/trial.ts';
import { data } from '../support/wires/wire.ts';

const unknown = { status: 'missing', inputTokens: null, outputTokens: null, costUSD: null, callsWithoutUsage: 1 };

describe.concurrent.for(wires)('on %s', (wire) => {
  test.for([
    ['absent', { usage: null }, unknown],
    ['an empty object', { usage: {} }, unknown],
    ['only an input count', { usage: { input: 7 } }, { status: 'partial', inputTokens: 7, outputTokens: null }],
    ['only an output count', { usage: { output: 7 } }, { status: 'partial', inputTokens: null, outputTokens: 7 }],
    ['a reported zero', { usage: { input: 7, output: 0 } }, { status: 'reported', inputTokens: 7, outputTokens: 0 }],
    ['sent twice', { usageTwice: true }, { status: 'reported', inputTokens: 10, outputTokens: 5 }],
    ['in a late chunk', { gapMs: 30, end: 'open' }, { status: 'reported', inputTokens: 10, outputTokens: 5 }],
  ] as [string, Turn, object][])(
    'an answer whose usage is %s succeeds, with only what is known',
    async ([, turn, usage]) => {
      const subprocess = wire === 'anthropic';
      const { result, all } = await trial(wire, [{ text: 'Grüße 🌍', ...turn }], { maxRetries: 0, subprocess });
      expect(result).toMatchObject({ exitCode: 0, text: 'Grüße 🌍', usage: { ...usage, calls: 1 } });
      const { attributes } = all('message_complete')[0]!.span;
      expect(attributes['gen_ai.usage.input_tokens']).toBe(result.usage.inputTokens ?? undefined);
      expect(attributes['gen_ai.usage.output_tokens']).toBe(result.usage.outputTokens ?? undefined);
    },
  );

  test('cached and reasoning tokens are counted and priced once', async () => {
    const provider = { models: { 'mock-model': { cost: { input: 1000, cache_read: 100, output: 10_000 } } } };
    const usage = { input: 100, cacheRead: 80, output: 50, reasoning: 30 };
    const { result, all } = await trial(wire, [{ text: 'Done.', usage }], { provider, subprocess: wire === 'google' });
    expect(result.usage).toMatchObject({ inputTokens: 100, outputTokens: 50, cacheReadTokens: 80 });
    expect(result.usage.costUSD).toBeCloseTo(0.02 + 0.008 + 0.5, 9);
    // The Anthropic mock does not count reasoning apart.
    const output = wire === 'anthropic' ? { output: 50, reasoning: null } : { output: 20, reasoning: 30 };
    expect(all('message_complete')[0]!.tokens).toMatchObject({ total: 150, input: 20, cache: { read: 80 }, ...output });
  });

  test('a failed attempt stays visible after a retry succeeds, and makes the total a lower bound', async () => {
    const { result, all } = await trial(wire, [{ text: 'Half', end: 'reset' }, { text: 'Whole' }]);
    // Only Anthropic counts the input before it answers.
    const early = wire === 'anthropic' ? 10 : null;
    expect(all('message_complete')).toMatchObject([
      { partialText: 'Half', span: { status: 'ERROR' }, usage: { inputTokens: early, outputTokens: null } },
      { span: { status: 'OK' }, usage: { status: 'reported' } },
    ]);
    expect(all('text').map(({ part }) => part.text)).toEqual(['Whole']);
    expect(result.usage).toMatchObject({
      status: 'partial',
      inputTokens: 10 + (early ?? 0),
      outputTokens: 5,
      calls: 2,
    });
  });

  test("the root counts children and grandchildren, and a child's failure is the child's alone", async () => {
    const script: Record<string, Turn[]> = {
      'Do the task': [
        { calls: [task('child')], usage: { input: 1, output: 1 } },
        { text: 'Handled.', usage: { input: 2, output: 1 } },
      ],
      child: [
        { calls: [task('grandchild')], usage: { input: 10, output: 1 } },
        { finish: 'content-filter', usage: { input: 20, output: 1 } },
      ],
      grandchild: [
        { calls: [read()], usage: { input: 100, output: 1 } },
        { text: 'Read.', usage: { input: 200, output: 1 } },
      ],
    };
    const turns = ({ messages }: ModelRequest) => script[messages[0]!.text]![messages.length > 1 ? 1 : 0]!;
    const { result, all, requests } = await trial(wire, turns, { subprocess: wire === 'openai' });

    expect(result).toMatchObject({ exitCode: 0, text: 'Handled.', usage: { inputTokens: 333, outputTokens: 6 } });
    const children = all('subagent_complete');
    expect(children).toMatchObject([
      { terminalReason: 'completed', usage: { inputTokens: 300 } },
      { terminalReason: 'content_filter', usage: { inputTokens: 330 } },
    ]);
    expect(all('error')).toMatchObject([{ sourceSessionID: children[1]!.subagentSessionID }]);
    expect(all('session_error')).toEqual([]);
    expect(requests.at(-1)!.messages.at(-1)!.results[0]!.text).toContain('content_filter');
    const attempts = [...all('message_complete'), ...all('subagent_message_complete')];
    expect(attempts.reduce((sum, { span }) => sum + Number(span.attributes['gen_ai.usage.input_tokens']), 0)).toBe(333);
  });
});

const answer = data({ choices: [{ delta: { content: 'Hi' }, finish_reason: 'stop' }] });
const counts = { prompt_tokens: 10, completion_tokens: 2 };
const apart = { ...counts, total_tokens: 62, completion_tokens_details: { reasoning_tokens: 50 } };

test.concurrent.for([
  ['in a chunk with no choices', { usage: counts }, 2],
  ['beside an empty finish word', { choices: [{ delta: {}, finish_reason: '' }], usage: counts }, 2],
  ['with reasoning outside the output', { choices: [], usage: apart }, 52],
] as const)('a compatible server may send usage %s', async ([, chunk, outputTokens]) => {
  const { result } = await trial('openai-compatible', [{ body: answer + data(chunk) }], { maxRetries: 0 });
  expect(result).toMatchObject({ text: 'Hi', usage: { status: 'reported', inputTokens: 10, outputTokens } });
});
