import type { JSONObject } from '@ai-sdk/provider';
import { unknownCounts } from '../../protocol/usage.ts';
import { fillUsage } from '../dialect.ts';
import { type ReasoningOptions, wantsReasoningText } from '../model.ts';
import type { Provider } from '../provider.ts';
import { findObjects, type Wire, withoutField } from '../wire.ts';

/** Marks the end of a prefix of the prompt that Claude should cache. */
export const CACHE_CONTROL = { type: 'ephemeral' };
export const CLAUDE_CACHE_MARK = { anthropic: { cacheControl: CACHE_CONTROL } };

/** Anthropic's Messages API. The workarounds are for gateways that know only an older version of it. */
export const anthropicMessages: Wire = {
  eventPattern: /"type": ?"(?:message_(?:start|delta|stop)|content_block_(?:start|delta|stop))"/,
  readOutputLimit: (body) => body.max_tokens,
  workarounds: [
    {
      description: 'with cache_control on the last message',
      trigger: /cache_control/,
      apply(body) {
        const last = findObjects(body, 'messages', 'content').at(-1);
        if (last && body.cache_control) last.cache_control = body.cache_control;
        delete body.cache_control;
      },
    },
    {
      description: 'without cache_control',
      trigger: /cache_control|prompt caching/,
      apply(body) {
        const holders = [body, ...findObjects(body, 'system'), ...findObjects(body, 'messages', 'content')];
        for (const holder of holders) delete holder.cache_control;
      },
    },
    withoutField('tools.eager_input_streaming'),
    withoutField('thinking.display', { trigger: /thinking.{0,20}display/ }),
    withoutField('thinking', { trigger: /\bthinking(?:\.type)?\W?: |thinking is not supported|not support thinking/ }),
    withoutField('output_config', { trigger: /output_config|\beffort\b/ }),
    withoutField('temperature'),
  ],
};

export const anthropic: Provider = {
  npm: '@ai-sdk/anthropic',
  system: 'anthropic',
  namespace: 'anthropic',
  variables: { apiKey: ['ANTHROPIC_API_KEY'], authToken: ['ANTHROPIC_AUTH_TOKEN'], baseURL: ['ANTHROPIC_BASE_URL'] },
  secretVariables: ['CLAUDE_CODE_OAUTH_TOKEN'],
  baseURL: 'https://api.anthropic.com/v1',
  keyCheck: { path: 'models', header: 'x-api-key', headers: { 'anthropic-version': '2023-06-01' } },
  async create(modelID, settings, { family }) {
    const { createAnthropic } = await import('@ai-sdk/anthropic');
    // The adapter knows a model only by its id, so it is given the family, and the server is given the real id.
    const renameModel: typeof fetch = (url, init) =>
      settings.fetch(url, { ...init, body: JSON.stringify({ ...JSON.parse(init!.body as string), model: modelID }) });
    return createAnthropic({ ...settings, name: undefined, fetch: family === modelID ? settings.fetch : renameModel })(
      family,
    );
  },
  wire: anthropicMessages,
  options: async (family, request) => ({
    // At the top of the request this caches the whole conversation, so no mark has to move from turn to turn.
    ...(request.cacheKey && CLAUDE_CACHE_MARK.anthropic),
    thinking: await chooseClaudeThinking(family, request),
  }),
  cacheMarks: { system: CLAUDE_CACHE_MARK },
  prices: () => import('../prices/anthropic.json', { with: { type: 'json' } }),
  dialect: {
    errors: {
      quota: /billing_error|enforced_spend_limit|credit balance is too low|specified (workspace )?API usage limits/,
      overflow: /prompt is too long/i,
      blocked: /blocked by content filtering policy/,
      // Newer Claude models bind reasoning to all that came before it, which a summary or another flag changes.
      staleReasoning: /bound to a different conversation|invalid .signature. in .thinking/i,
    },
    finishWords: {
      normal: ['end_turn', 'stop_sequence'],
      calls: ['tool_use'],
      cut: ['max_tokens'],
      overflow: ['model_context_window_exceeded'],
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
export const isClaude = (modelID: string): boolean => /claude/i.test(modelID);

/** What Anthropic's adapter knows of a Claude model, under any provider's spelling of its id. */
export async function getClaudeCapabilities(
  modelID: string,
): Promise<{ supportsAdaptiveThinking: boolean; rejectsSamplingParameters: boolean; maxOutputTokens: number }> {
  const { getModelCapabilities } = await import('@ai-sdk/anthropic/internal');
  return getModelCapabilities(modelID.toLowerCase().replace(/^.*?(?=claude)/, ''));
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
