import { describe, expect, test } from 'vitest';
import { apiKey, wires } from '../support/model-server.ts';
import { play, run, serveModel } from '../support/truerun.ts';
import { data } from '../support/wires/wire.ts';

const zeros = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, reasoning: 0 };
const unknown = { inputTokens: null, outputTokens: null, cacheReadTokens: null, reasoningTokens: null, costUSD: null };

describe.for(wires)('on %s', (wire) => {
  test('usage of all zeros is unknown, so a token budget stops at the first call', async () => {
    const turns = (_: unknown, index: number) => ({
      calls: [{ name: 'glob', input: { pattern: `*.${index}` } }],
      usage: zeros,
    });
    const { result } = await play(wire, turns, ['--max-total-tokens', '100', '--max-turns', '5']);
    expect(result).toMatchObject({
      terminalReason: 'budget_limit',
      usage: { ...unknown, status: 'missing', calls: 1 },
    });
  });

  test('an input of zero beside an output is unknown', async () => {
    const { result } = await play(wire, [{ text: 'Done.', usage: { input: 0, output: 5 } }]);
    expect(result).toMatchObject({ exitCode: 0, usage: { status: 'partial', inputTokens: null, outputTokens: 5 } });
  });

  test('zeros in a stream that is cut are unknown', async () => {
    const { result } = await play(wire, [{ usage: zeros, usageTwice: true, end: 'reset' }], ['--max-retries', '0']);
    expect(result.usage).toMatchObject({ ...unknown, status: 'missing' });
  });
});

test.for([
  ['for counted tokens is a free call', { prompt_tokens: 10, completion_tokens: 5 }, 0],
  ['for no tokens is unknown', { prompt_tokens: 0, completion_tokens: 0 }, null],
  ['for no input is unknown', { prompt_tokens: 0, completion_tokens: 5 }, null],
  [
    "on the user's own provider key is unknown",
    { prompt_tokens: 10, completion_tokens: 5, is_byok: true, cost_details: { upstream_inference_cost: 0 } },
    null,
  ],
] as const)('a bill of zero %s', async ([, counts, costUSD]) => {
  const body = data({ choices: [{ delta: { content: 'Hi' }, finish_reason: 'stop' }], usage: { ...counts, cost: 0 } });
  const server = await serveModel('openai-compatible', [{ body }]);
  const env = { OPENROUTER_API_KEY: apiKey, OPENROUTER_BASE_URL: server.url };
  const { result, all } = await run(['-m', 'openrouter/maker/unlisted', 'Go'], { env });
  expect(result).toMatchObject({ exitCode: 0, usage: { costUSD } });
  expect(all('message_complete')[0]!.cost === null).toBe(costUSD === null);
});
