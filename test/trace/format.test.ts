import { expect, test } from 'vitest';
import { addUsage, noUsage, unknownCounts, singleCallUsage } from '../../src/protocol/usage.ts';
import { formatDuration, formatUsage } from '../../src/trace/format.ts';

test.each([
  [0, '0ms'],
  [999.6, '1.0s'],
  [12_340, '12.3s'],
  [59_990, '1m 00s'],
  [245_000, '4m 05s'],
  [3_599_900, '1h 00m'],
  [7_620_000, '2h 07m'],
])('%d ms is %s', (ms, shown) => {
  expect(formatDuration(ms)).toBe(shown);
});

const call = (inputTokens, outputTokens, usd?) =>
  singleCallUsage(
    { ...unknownCounts, inputTokens, outputTokens },
    usd === undefined ? null : { input: usd, output: 0, cache: { read: 0, write: 0 } },
  );

test.each([
  ['1,204 in / 88 out, $0.0041', call(1204, 88, 0.0041)],
  ['1,000,000 in / 0 out, $12.50', call(1e6, 0, 12.5)],
  ['5 in / 1 out, <$0.0001', call(5, 1, 0.00001)],
  ['5 in / 1 out', call(5, 1)],
  ['at least 5 in / ? out', call(5, null)],
  ['at least 5 in / 1 out, $0.5000', addUsage(call(5, 1, 0.5), call(null, null))],
  ['10 in / 2 out, at least $0.5000', addUsage(call(5, 1, 0.5), call(5, 1))],
  ['tokens unknown', call(null, null)],
  ['no model calls', noUsage],
])('usage reads %s', (shown, usage) => {
  expect(formatUsage(usage)).toBe(shown);
});
