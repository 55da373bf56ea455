// OpenAI, through its Responses API. The chat completions API is in openai-compatible.ts.
import { fillUsage } from '../dialect.ts';
import { wantsReasoningText } from '../model.ts';
import type { Provider } from '../provider.ts';
import { withoutField } from '../wire.ts';

/** From GPT-5 on, this much of a large window is kept for the answer, whatever limit a request sets. */
const RESERVED_OUTPUT_TOKENS = 128_000;
const MAX_CACHE_KEY_CHARS = 64;

export const openai: Provider = {
  npm: '@ai-sdk/openai',
  system: 'openai',
  namespace: 'openai',
  variables: { apiKey: ['OPENAI_API_KEY'], baseURL: ['OPENAI_BASE_URL'] },
  baseURL: 'https://api.openai.com/v1',
  keyCheck: { path: 'models', header: 'authorization', prefix: 'Bearer ' },
  async create(modelID, settings) {
    const { createOpenAI } = await import('@ai-sdk/openai');
    return createOpenAI({ ...settings, name: undefined }).responses(modelID);
  },
  wire: {
    eventPattern: /"type": ?"response\./,
    readOutputLimit: (body) => body.max_output_tokens,
    // `store: false` is never left out, since the server would then keep the conversation.
    workarounds: [
      withoutField('prompt_cache_key'),
      withoutField('include', { trigger: /["'`]include\b|encrypted content is not supported/i }),
      withoutField('reasoning.summary', { trigger: /reasoning.summar/i }),
      withoutField('reasoning', { trigger: /reasoning\.effort|(?:param|field|argument)\w*\W+reasoning\b/i }),
      withoutField('max_output_tokens'),
      withoutField('temperature'),
    ],
  },
  options: (modelID, request) => ({
    promptCacheKey: request.cacheKey?.slice(-MAX_CACHE_KEY_CHARS),
    // Nothing is kept on the server, so reasoning comes back encrypted and is replayed.
    store: false,
    // The adapter would ask for summaries with every effort, and not every account may have them.
    reasoningSummary: wantsReasoningText(request) ? 'auto' : null,
    // It also drops the effort for a name that it does not know, such as that of an Azure deployment.
    forceReasoning: request.effort && !/gpt-[34]|-chat/.test(modelID) ? true : undefined,
  }),
  prices: () => import('../prices/openai.json', { with: { type: 'json' } }),
  dialect: {
    errors: {
      quota: /insufficient_quota|usage_limit_reached|billing_(hard_limit|not_active)/,
      // This comes with status 429.
      tooLarge: /Request too large for .* per min/,
      // OpenRouter, vLLM and llama.cpp use these words too.
      overflow: /context[_ ](length|window|size|limit)|maximum model length/i,
      blocked: /"content_policy_violation"|violating our usage policy/,
      staleReasoning: /encrypted content .*could not be/i,
    },
    getInputLimit: (modelID, window) =>
      /gpt-[5-9]/i.test(modelID) && window >= 400_000 ? window - RESERVED_OUTPUT_TOKENS : undefined,
    retryHeader: 'retry-after-ms',
    retryPrefix: /try again in /,
    usageFields: {
      inputTokens: 'input_tokens',
      outputTokens: 'output_tokens',
      cacheReadTokens: 'cached_tokens',
      cacheWriteTokens: 'cache_write_tokens',
      reasoningTokens: 'reasoning_tokens',
    },
    lastEvent: /(?:event: ?|data: ?\{"type": ?")response\.(?:completed|incomplete|failed)\b/,
    // When this event gives no reason, the adapter reports a normal finish.
    incompleteEvent: 'response.incomplete',
    repair: {
      when: /"usage": ?\{/,
      apply({ response }) {
        if (response?.usage) fillUsage(response, 'input_tokens', 'output_tokens');
      },
    },
  },
};
