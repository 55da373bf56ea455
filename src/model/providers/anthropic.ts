import type { JSONObject } from '@ai-sdk/provider';
import { unknownCounts } from '../../protocol/usage.ts';
import { fillUsage } from '../dialect.ts';
import { type ReasoningOptions, wantsReasoningText } from '../model.ts';
import type { Provider } from '../provider.ts';

/** Marks the end of a prefix of the prompt that Claude should cache. */
export const CLAUDE_CACHE_MARK = { anthropic: { cacheControl: { type: 'ephemeral' } } };

export const anthropic: Provider = {
  npm: '@ai-sdk/anthropic',
  system: 'anthropic',
  namespace: 'anthropic',
  variables: { apiKey: ['ANTHROPIC_API_KEY'], baseURL: ['ANTHROPIC_BASE_URL'] },
  secretVariables: ['ANTHROPIC_AUTH_TOKEN', 'CLAUDE_CODE_OAUTH_TOKEN'],
  baseURL: 'https://api.anthropic.com/v1',
  keyCheck: { path: 'models', header: 'x-api-key', headers: { 'anthropic-version': '2023-06-01' } },
  async create(modelID, settings) {
    const { createAnthropic } = await import('@ai-sdk/anthropic');
    return createAnthropic({ ...settings, name: undefined })(modelID);
  },
  options: async (modelID, request) => ({
    // At the top of the request this caches the whole conversation, so no mark has to move from turn to turn.
    ...CLAUDE_CACHE_MARK.anthropic,
    thinking: await chooseClaudeThinking(modelID, request),
  }),
  cacheMarks: { system: CLAUDE_CACHE_MARK },
  prices: () => import('../prices/anthropic.json', { with: { type: 'json' } }),
  dialect: {
    errors: {
      quota: /billing_error|credit balance is too low|specified (workspace )?API usage limits/,
      overflow: /prompt is too long/i,
      blocked: /blocked by content filtering policy/,
      // Newer Claude models bind reasoning to all that came before it, which a summary or another flag changes.
      staleReasoning: /bound to a different conversation|invalid .signature. in .thinking/i,
    },
    finishWords: {
      normal: ['end_turn', 'stop_sequence'],
      calls: ['tool_use'],
      cut: ['max_tokens', 'model_context_window_exceeded'],
      paused: ['pause_turn'],
      blocked: ['refusal'],
    },
    usageFields: {
      inputTokens: 'input_tokens',
      outputTokens: 'output_tokens',
      cacheReadTokens: 'cache_read_input_tokens',
      cacheWriteTokens: 'cache_creation_input_tokens',
      reasoningTokens: 'thinking_tokens',
    },
    // The input is counted at the start of the stream.
    readEarlyCounts({ kind, providerMetadata }) {
      const usage = kind === 'anthropic.message_start' && providerMetadata?.anthropic?.usage;
      if (!usage) return undefined;
      const {
        input_tokens: uncached,
        cache_read_input_tokens: read,
        cache_creation_input_tokens: write,
      } = usage as Record<string, number | null | undefined>;
      return {
        ...unknownCounts,
        inputTokens: uncached == null || uncached < 0 ? null : uncached + (read ?? 0) + (write ?? 0),
        cacheReadTokens: read ?? null,
        cacheWriteTokens: write ?? null,
      };
    },
    lastEvent: /(?:event: ?|data: ?\{"type": ?")message_stop\b/,
    repair: {
      when: /"message_(?:start|delta)"/,
      apply(event) {
        if (event.type === 'message_start') fillUsage(event.message, 'input_tokens');
        if (event.type === 'message_delta') fillUsage(event, 'output_tokens');
      },
    },
  },
};

/** Whether a model id, as any provider spells it, names a Claude model. */
export const isClaude = (modelID: string): boolean => modelID.includes('claude');

/** What Anthropic's adapter knows of a Claude model, under any provider's spelling of its id. */
export async function getClaudeCapabilities(
  modelID: string,
): Promise<{ supportsAdaptiveThinking: boolean; maxOutputTokens: number }> {
  const { getModelCapabilities } = await import('@ai-sdk/anthropic/internal');
  return getModelCapabilities(modelID.slice(modelID.indexOf('claude')));
}

/** Newer Claude models decide for themselves when to think, and hide it unless they are asked for summaries. */
export async function chooseClaudeThinking(
  modelID: string,
  reasoning: ReasoningOptions,
): Promise<JSONObject | undefined> {
  if (!wantsReasoningText(reasoning) || !isClaude(modelID)) return undefined;
  const { supportsAdaptiveThinking } = await getClaudeCapabilities(modelID);
  return supportsAdaptiveThinking ? { type: 'adaptive', display: 'summarized' } : undefined;
}
