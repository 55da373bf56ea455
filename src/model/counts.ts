import type { LanguageModelV4Usage } from '@ai-sdk/provider';
import { type Counts, unknownCounts } from '../protocol/usage.ts';

// Adapters turn a count that is absent into 0. So a 0 is believed only if the provider's own usage has the field.
const FIELDS: Record<keyof Counts, RegExp> = {
  inputTokens: /"(prompt_tokens|input_tokens|promptTokenCount|inputTokens)":\d/,
  outputTokens: /"(completion_tokens|output_tokens|candidatesTokenCount|outputTokens|eval_count)":\d/,
  cacheReadTokens: /"(cached_tokens|cache_read_input_tokens|cachedContentTokenCount|cacheReadInputTokens)":\d/,
  cacheWriteTokens: /"(cache_write_tokens|cache_creation_input_tokens|cacheWriteInputTokens)":\d/,
  reasoningTokens: /"(reasoning_tokens|thinking_tokens|thoughtsTokenCount)":\d/,
};

export function countsOf({ inputTokens: input, outputTokens: output, raw }: LanguageModelV4Usage): Counts {
  const fields = JSON.stringify(raw ?? {});
  const known = (name: keyof Counts, count: number | undefined): number | null =>
    Number.isSafeInteger(count) && (count! > 0 || (count === 0 && FIELDS[name].test(fields))) ? count! : null;
  const inputTokens = known('inputTokens', input.total);
  // Gemini leaves out a count of zero, but its total shows that there was no output.
  const noOutput = inputTokens !== null && raw?.totalTokenCount === inputTokens;
  const outputTokens = known('outputTokens', output.total) ?? (noOutput ? 0 : null);
  const reasoningTokens = known('reasoningTokens', output.reasoning);
  // Some compatible servers count reasoning beside the output, not in it. Their total shows that too.
  const withReasoning = (outputTokens ?? Number.NaN) + (reasoningTokens ?? 0);
  return withoutPlaceholders({
    inputTokens,
    outputTokens: raw?.total_tokens === (inputTokens ?? 0) + withReasoning ? withReasoning : outputTokens,
    cacheReadTokens: known('cacheReadTokens', input.cacheRead),
    cacheWriteTokens: known('cacheWriteTokens', input.cacheWrite),
    reasoningTokens,
  });
}

/** Every request has a prompt. A server that counts no input has not counted, and its zeros are only placeholders. */
function withoutPlaceholders(counts: Counts): Counts {
  if (counts.inputTokens) return counts;
  const counted = Object.entries(counts).filter(([, count]) => count);
  return { ...unknownCounts, ...Object.fromEntries(counted) };
}

/** Anthropic counts the input at the start of its stream, which is all that we learn when the stream is cut. */
export function countsAtStart(usage: Record<string, number | null | undefined>): Counts {
  const { input_tokens: uncached, cache_read_input_tokens: read, cache_creation_input_tokens: write } = usage;
  return withoutPlaceholders({
    ...unknownCounts,
    inputTokens: uncached == null || uncached < 0 ? null : uncached + (read ?? 0) + (write ?? 0),
    cacheReadTokens: read ?? null,
    cacheWriteTokens: write ?? null,
  });
}

interface Bill {
  prompt_tokens?: unknown;
  cost?: unknown;
  is_byok?: unknown;
  cost_details?: { upstream_inference_cost?: unknown } | null;
}

/** What OpenRouter says a call cost, in dollars. With the user's own provider key, its `cost` is only its fee. */
export function billIn(rawUsage: unknown): number | undefined {
  const { prompt_tokens: input, cost, is_byok: ownKey, cost_details: details } = Object(rawUsage) as Bill;
  const parts = [cost, ownKey ? details?.upstream_inference_cost : 0];
  if (!parts.every((part) => typeof part === 'number' && part >= 0)) return undefined;
  const total = Number(parts[0]) + Number(parts[1]);
  // Some models are free. But a zero is a placeholder if no prompt was counted, or if another provider sends the bill.
  return total > 0 || (Number(input) > 0 && !ownKey) ? total : undefined;
}
