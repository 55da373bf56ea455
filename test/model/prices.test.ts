import { expect, onTestFinished, test, vi } from 'vitest';
import { describeModel } from '../../src/model/prices.ts';
import { unknownCounts, singleCallUsage } from '../../src/protocol/usage.ts';
import samples from './price-samples.json' with { type: 'json' };

const counts = { inputTokens: 100, outputTokens: 50, cacheReadTokens: 80, cacheWriteTokens: 0, reasoningTokens: 30 };

test('a call costs what the source of the prices says, on both sides of a tier or a price change', async () => {
  onTestFinished(() => void vi.useRealTimers());
  expect(samples.charges.length).toBeGreaterThan(100);
  for (const [provider, id, day, inputTokens, charge] of samples.charges as [
    string,
    string,
    string,
    number,
    number,
  ][]) {
    const { computeCost } = await describeModel(provider === 'aws' ? 'amazon-bedrock' : provider, id);
    vi.setSystemTime(day);
    const used = { ...counts, inputTokens, cacheWriteTokens: 7 };
    expect(singleCallUsage(used, computeCost!(used)).costUSD, id).toBeCloseTo(charge, 10);
  }
});

test.each([
  ['google', 'gemini-2.5-pro'],
  ['google', 'gemini-3.1-pro-preview'],
  ['google', 'gemini-flash-latest'],
  ['anthropic', 'claude-sonnet-4-5-20250929'],
  ['anthropic', 'claude-opus-5-5'],
  ['anthropic', 'claude-sonnet-5-6'],
  ['anthropic', 'claude-opus-5-6'],
  ['anthropic', 'claude-fable-5-2'],
  ['amazon-bedrock', 'us.anthropic.claude-opus-5-6'],
  ['openai', 'gpt-5.4'],
  ['openai', 'gpt-6.2-sol'],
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
  expect(limits).toEqual({ contextWindow: 400_000, inputLimit: 272_000 });
  expect(computeCost!({ ...counts, cacheWriteTokens: 5 })).toEqual({
    input: 15,
    output: 100,
    cache: { read: 40, write: 5 },
  });
  expect(computeCost!(unknownCounts)).toBeNull();
  expect(await describeModel('mine', 'gpt-5', { limit: { context: 8000 } })).toEqual({ contextWindow: 8000 });
});
