/** Whether the figure is known for all calls, for some, or for none of them. `none` means that no call was made. */
export type UsageStatus = 'reported' | 'partial' | 'missing' | 'none';

/** Input includes cache reads and writes, and output includes reasoning. Unknown is null, never 0. */
export interface Counts {
  inputTokens: number | null;
  outputTokens: number | null;
  cacheReadTokens: number | null;
  cacheWriteTokens: number | null;
  reasoningTokens: number | null;
}

export interface Usage extends Counts {
  status: UsageStatus;
  costUSD: number | null;
  costStatus: UsageStatus;
  calls: number;
  callsWithoutUsage: number;
}

/** US dollars, in buckets that do not overlap. */
export interface Cost {
  input: number;
  output: number;
  cache: { read: number; write: number };
}

/** Buckets that do not overlap, as aictrl's consumers read them. */
export interface Tokens {
  total: number;
  input: number | null;
  output: number | null;
  reasoning: number | null;
  cache: { read: number | null; write: number | null };
}

function everyCount(value: number | null): Counts {
  return {
    inputTokens: value,
    outputTokens: value,
    cacheReadTokens: value,
    cacheWriteTokens: value,
    reasoningTokens: value,
  };
}

export const unknownCounts: Counts = everyCount(null);

/** No model call was made: a known zero. */
export const noUsage: Usage = {
  status: 'none',
  ...everyCount(0),
  costUSD: 0,
  costStatus: 'none',
  calls: 0,
  callsWithoutUsage: 0,
};

const totalCost = ({ input, output, cache }: Cost): number => input + output + cache.read + cache.write;

/** A provider's own total, in the shares of our estimate. With none, it all counts as input. */
export function splitCost(total: number, estimate: Cost | null): Cost {
  if (!estimate || totalCost(estimate) === 0) return { input: total, output: 0, cache: { read: 0, write: 0 } };
  const share = (part: number): number => (total * part) / totalCost(estimate);
  const { input, output, cache } = estimate;
  return { input: share(input), output: share(output), cache: { read: share(cache.read), write: share(cache.write) } };
}

/** The usage of one model call. `cutOff` marks counts that were still rising when the stream broke. */
export function singleCallUsage(counts: Counts, cost: Cost | null, cutOff = false): Usage {
  const known = [counts.inputTokens, counts.outputTokens].filter((count) => count !== null).length;
  const status = known === 0 ? 'missing' : known === 1 || cutOff ? 'partial' : 'reported';
  const priced = cost !== null && status !== 'missing';
  return {
    status,
    ...counts,
    costUSD: priced ? totalCost(cost) : null,
    costStatus: priced ? status : 'missing',
    calls: 1,
    callsWithoutUsage: status === 'missing' ? 1 : 0,
  };
}

const sum = (a: number | null, b: number | null): number | null => (a === null ? b : a + (b ?? 0));
const blend = (a: UsageStatus, b: UsageStatus): UsageStatus => (a === b ? a : 'partial');

export function addUsage(a: Usage, b: Usage): Usage {
  if (a.calls === 0) return b;
  if (b.calls === 0) return a;
  return {
    status: blend(a.status, b.status),
    inputTokens: sum(a.inputTokens, b.inputTokens),
    outputTokens: sum(a.outputTokens, b.outputTokens),
    cacheReadTokens: sum(a.cacheReadTokens, b.cacheReadTokens),
    cacheWriteTokens: sum(a.cacheWriteTokens, b.cacheWriteTokens),
    reasoningTokens: sum(a.reasoningTokens, b.reasoningTokens),
    costUSD: sum(a.costUSD, b.costUSD),
    costStatus: blend(a.costStatus, b.costStatus),
    calls: a.calls + b.calls,
    callsWithoutUsage: a.callsWithoutUsage + b.callsWithoutUsage,
  };
}

/** The usage of work that may have made more calls than were seen. If none was seen, it is unknown. */
export function asLowerBound(usage: Usage): Usage {
  if (usage.calls === 0) return { ...usage, status: 'missing', ...unknownCounts, costUSD: null, costStatus: 'missing' };
  return markPartial(usage);
}

/** The usage of work that has not been seen to its end. Figures that were whole become partial. */
export function markPartial(usage: Usage): Usage {
  const lower = (status: UsageStatus): UsageStatus => (status === 'reported' ? 'partial' : status);
  return { ...usage, status: lower(usage.status), costStatus: lower(usage.costStatus) };
}

/** Null when neither input nor output is known. */
export function toTokenBuckets(counts: Counts): Tokens | null {
  const { inputTokens, outputTokens, cacheReadTokens: read, cacheWriteTokens: write, reasoningTokens } = counts;
  const total = sum(inputTokens, outputTokens);
  if (total === null) return null;
  return {
    total,
    input: inputTokens === null ? null : Math.max(0, inputTokens - (read ?? 0) - (write ?? 0)),
    output: outputTokens === null ? null : Math.max(0, outputTokens - (reasoningTokens ?? 0)),
    reasoning: reasoningTokens,
    cache: { read, write },
  };
}

/** Input and output together, as the limits on tokens count them. What is unknown counts as 0. */
export function sumTokens({ inputTokens, outputTokens }: Pick<Usage, 'inputTokens' | 'outputTokens'>): number {
  return (inputTokens ?? 0) + (outputTokens ?? 0);
}
