// Any server that speaks OpenAI's chat completions API, and the wordings of those that have no file of their own.
import { fillUsage } from '../dialect.ts';
import { type Provider, requireSetting } from '../provider.ts';

export const openaiCompatible: Provider = {
  npm: '@ai-sdk/openai-compatible',
  needsBaseURL: true,
  system: 'openai_compatible',
  variables: { apiKey: ['OPENAI_COMPATIBLE_API_KEY'], baseURL: ['OPENAI_COMPATIBLE_BASE_URL'] },
  keyless: 'anonymous',
  keyCheck: { path: 'models', header: 'authorization', prefix: 'Bearer ' },
  async create(modelID, settings, { inspectChunk }) {
    const baseURL = requireSetting(settings, 'baseURL', 'OPENAI_COMPATIBLE_BASE_URL');
    const { createOpenAICompatible } = await import('@ai-sdk/openai-compatible');
    // This is the adapter's only hook that sees a chunk before any of it is passed on.
    const metadataExtractor = {
      extractMetadata: async () => undefined,
      createStreamExtractor: () => ({ processChunk: inspectChunk, buildMetadata: () => undefined }),
    };
    return createOpenAICompatible({ ...settings, baseURL, includeUsage: true, metadataExtractor }).chatModel(modelID);
  },
  dialect: {
    errors: {
      // The first is LiteLLM's.
      quota: /budget_exceeded|"quota_exceeded"|exceeded_current_quota|insufficient balance/i,
      // These are xAI's, Groq's and Moonshot's.
      overflow: /maximum prompt length|reduce the length of the messages|exceeded model token limit/,
      // llama.cpp sends this with status 500.
      textOnly: /image input is not supported/,
    },
    finishWords: {
      normal: ['stop', 'eos', 'eos_token'],
      calls: ['tool_calls', 'function_call'],
      cut: ['length'],
      blocked: ['content_filter'],
      error: ['error'],
    },
    usageFields: { inputTokens: 'prompt_tokens', outputTokens: 'completion_tokens' },
    // Some servers count reasoning beside the output instead of in it, which their total shows.
    correctCounts(counts, raw) {
      const outputTokens = (counts.outputTokens ?? Number.NaN) + (counts.reasoningTokens ?? 0);
      return raw?.total_tokens === (counts.inputTokens ?? 0) + outputTokens ? { ...counts, outputTokens } : counts;
    },
    lastEvent: /data: ?\[DONE\]/,
    finishField: /"finish_reason": ?"\w/,
    usageField: /"usage": ?\{/,
    repair: {
      when: /"usage": ?\{|"finish_reason": ?""/,
      apply(event) {
        if (event.usage && !event.type) {
          fillUsage(event, 'prompt_tokens', 'completion_tokens', 'total_tokens');
          event.choices ??= [];
        }
        // An empty word stands for null, and must not replace the finish that came before it.
        const choice = event.choices?.[0];
        if (choice?.finish_reason === '') choice.finish_reason = null;
      },
    },
  },
};
