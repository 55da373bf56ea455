// The name, unit and buckets of each metric.
import type { Counter, Histogram, Meter } from '@opentelemetry/api';

const powers = (base: number, length: number, first = 1): number[] =>
  Array.from({ length }, (_, power) => first * base ** power);

// The boundaries that the GenAI conventions advise.
const TOKENS = powers(4, 14);
const SECONDS = powers(2, 14, 0.01);
const CALLS = powers(2, 8);
/** The conventions' boundaries for an agent stop at seven minutes, and a coding agent often works for longer. */
const RUN_SECONDS = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1200, 1800, 3600];

const HISTOGRAMS = {
  tokens: ['gen_ai.client.token.usage', '{token}', TOKENS],
  callDuration: ['gen_ai.client.operation.duration', 's', SECONDS],
  firstChunk: ['gen_ai.client.operation.time_to_first_chunk', 's', SECONDS],
  toolDuration: ['gen_ai.execute_tool.duration', 's', SECONDS],
  agentDuration: ['gen_ai.invoke_agent.duration', 's', RUN_SECONDS],
  agentModelCalls: ['gen_ai.invoke_agent.inference_calls', '{inference_call}', CALLS],
  agentToolCalls: ['gen_ai.invoke_agent.tool_calls', '{tool_call}', CALLS],
  runDuration: ['truerun.run.duration', 's', RUN_SECONDS],
  queueDuration: ['truerun.queue.duration', 's', RUN_SECONDS],
} satisfies Record<string, [name: string, unit: string, boundaries: number[]]>;

const COUNTERS = {
  cacheReadTokens: ['gen_ai.client.inference.usage.cache_read.input_tokens', '{token}'],
  cacheWriteTokens: ['gen_ai.client.inference.usage.cache_write.input_tokens', '{token}'],
  runs: ['truerun.runs', '{run}'],
  toolCalls: ['truerun.tool.calls', '{call}'],
  checks: ['truerun.checks', '{check}'],
  hooks: ['truerun.hooks', '{hook}'],
  retries: ['truerun.retries', '{retry}'],
  callsWithoutUsage: ['truerun.calls_without_usage', '{call}'],
  cost: ['truerun.cost', '{USD}'],
} satisfies Record<string, [name: string, unit: string]>;

/** The conventions require a modality on token counters, and providers give none for cached tokens. */
export const ANY_MODALITY = { 'gen_ai.token.modality': 'unknown' } as const;

export type Instruments = Record<keyof typeof HISTOGRAMS, Histogram> & Record<keyof typeof COUNTERS, Counter>;

export function createInstruments(meter: Meter): Instruments {
  const histograms = Object.entries(HISTOGRAMS).map(([key, [name, unit, explicitBucketBoundaries]]) => [
    key,
    meter.createHistogram(name, { unit, advice: { explicitBucketBoundaries } }),
  ]);
  const counters = Object.entries(COUNTERS).map(([key, [name, unit]]) => [key, meter.createCounter(name, { unit })]);
  return Object.fromEntries([...histograms, ...counters]) as Instruments;
}
