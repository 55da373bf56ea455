import { readFileSync } from 'node:fs';
import { calcPrice } from '@pydantic/genai-prices';
import { expect, onTestFinished, test, vi } from 'vitest';
import { describeModel, type PriceRow } from '../../src/model/prices.ts';
import { unknownCounts, singleCallUsage } from '../../src/protocol/usage.ts';
import { providers, snapshot } from './snapshot-prices.ts';

const saved = (provider: string): PriceRow[] => JSON.parse(readFileSync(`src/model/prices/${provider}.json`, 'utf8'));
const counts = { inputTokens: 100, outputTokens: 50, cacheReadTokens: 80, cacheWriteTokens: 0, reasoningTokens: 30 };

test.each(providers)('the snapshot of %s is up to date', (provider) => {
  expect(saved(provider)).toEqual(snapshot(provider));
});

test.each(providers)(
  'each model of %s costs what the package says, on both sides of each tier and price change',
  async (providerId) => {
    onTestFinished(() => void vi.useRealTimers());
    for (const [names, , ...rates] of saved(providerId)) {
      const id = names.split(/[ *]/)[0]!;
      const { computeCost } = await describeModel(providerId === 'aws' ? 'amazon-bedrock' : providerId, id);
      for (const [from, above] of rates) {
        const timestamp = new Date(from || '2020-01-01');
        vi.setSystemTime(timestamp);
        for (const inputTokens of above < 0 ? [1000] : [above, above + 1]) {
          const used = { ...counts, inputTokens, cacheWriteTokens: 7 };
          const usage = { input_tokens: inputTokens, output_tokens: 50, cache_read_tokens: 80, cache_write_tokens: 7 };
          const expected = calcPrice(usage, id, { providerId, timestamp })!.total_price;
          expect(singleCallUsage(used, computeCost!(used)).costUSD, id).toBeCloseTo(expected, 10);
        }
      }
    }
  },
);

test.each([
  ['google', 'gemini-2.5-pro'],
  ['google', 'gemini-3.1-pro-preview'],
  ['google', 'gemini-flash-latest'],
  ['anthropic', 'claude-sonnet-4-5-20250929'],
  ['anthropic', 'claude-opus-5-5'],
  ['openai', 'gpt-5.4'],
  ['azure', 'GPT-4o'],
  ['google-vertex', 'claude-sonnet-4-5@20250929'],
  ['amazon-bedrock', 'us.anthropic.claude-sonnet-4-5-20250929-v1:0'],
  ['amazon-bedrock', 'eu.amazon.nova-pro-v1:0'],
  ['openrouter', 'anthropic/claude-sonnet-4.5'],
])('%s/%s has a price and a window', async (provider, id) => {
  const { contextWindow, computeCost } = await describeModel(provider, id);
  expect(contextWindow).toBeGreaterThanOrEqual(128_000);
  expect(computeCost!(counts)!.output).toBeGreaterThan(0);
});

test.each([
  ['google', 'gemini-3.6-flash-ultra'],
  ['anthropic', 'claude-sonnet-4-50'],
  ['anthropic', 'claude-opus-4-99-20990101'],
  ['anthropic', 'claude-2000'],
  ['openai', 'my-gpt-5'],
  ['openai', ''],
  ['openai-compatible', 'gpt-5'],
  ['ollama', 'gpt-oss-20b'],
  ['constructor', 'gpt-5'],
])('%s/%s gets no price from a lookalike', async (provider, id) => {
  expect(await describeModel(provider, id)).toEqual({});
});

test('config beats the snapshot, each token is priced once, and unknown counts cost null', async () => {
  const cost = { input: 1e6, output: 2e6, cache_read: 0.5e6 };
  const { computeCost, ...limits } = await describeModel('openai', 'gpt-5', { cost, limit: { output: 9 } });
  expect(limits).toEqual({ contextWindow: 400_000, maxOutput: 9 });
  expect(computeCost!({ ...counts, cacheWriteTokens: 5 })).toEqual({
    input: 15,
    output: 100,
    cache: { read: 40, write: 5 },
  });
  expect(computeCost!(unknownCounts)).toBeNull();
  expect(await describeModel('mine', 'gpt-5', { limit: { context: 8000 } })).toEqual({ contextWindow: 8000 });
});
