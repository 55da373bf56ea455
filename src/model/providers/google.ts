import { wantsReasoningText } from '../model.ts';
import type { Provider } from '../provider.ts';
import { findObjects, withoutField } from '../wire.ts';

export const google: Provider = {
  npm: '@ai-sdk/google',
  system: 'gcp.gemini',
  namespace: 'google',
  variables: {
    apiKey: ['GOOGLE_GENERATIVE_AI_API_KEY', 'GEMINI_API_KEY', 'GOOGLE_API_KEY'],
    baseURL: ['GOOGLE_GENERATIVE_AI_BASE_URL', 'GEMINI_BASE_URL', 'GOOGLE_BASE_URL'],
  },
  baseURL: 'https://generativelanguage.googleapis.com/v1beta',
  keyCheck: { path: 'models', header: 'x-goog-api-key' },
  async create(modelID, settings) {
    const { createGoogle } = await import('@ai-sdk/google');
    return createGoogle({ ...settings, name: undefined })(modelID);
  },
  wire: {
    eventPattern: /"(?:candidates|usageMetadata|promptFeedback)"/,
    readOutputLimit: (body) => findObjects(body, 'generationConfig')[0]?.maxOutputTokens,
    workarounds: [
      withoutField('generationConfig.thinkingConfig', { trigger: /thinking/i }),
      withoutField('generationConfig.temperature'),
    ],
  },
  options(modelID, request) {
    // Gemini refuses a request for thoughts from a model that is not thinking.
    const thinks = request.effort || !/gemini-(1\.|2\.0)|2\.5-flash-lite|gemma/.test(modelID);
    return thinks && wantsReasoningText(request) ? { thinkingConfig: { includeThoughts: true } } : {};
  },
  prices: () => import('../prices/google.json', { with: { type: 'json' } }),
  dialect: {
    errors: {
      // Its limits by the minute are called quotas too, but waiting helps with those.
      quota: /"quotaId": ?"\w*PerDay/,
      // This comes with status 400.
      badKey: /API_KEY_INVALID/,
      overflow: /exceeds the maximum number of tokens|input token count is \d+ but/,
    },
    retryPrefix: /"retryDelay": ?"/,
    finishWords: {
      blocked: ['image_prohibited_content', 'image_recitation'],
      error: [
        'malformed_function_call',
        'malformed_response',
        'missing_thought_signature',
        'too_many_tool_calls',
        'unexpected_tool_call',
      ],
    },
    usageFields: {
      inputTokens: 'promptTokenCount',
      outputTokens: 'candidatesTokenCount',
      cacheReadTokens: 'cachedContentTokenCount',
      reasoningTokens: 'thoughtsTokenCount',
    },
    // Gemini leaves out a count of zero, but its total shows that there was no output.
    correctCounts(counts, raw) {
      const hasNoOutput = counts.inputTokens !== null && raw?.totalTokenCount === counts.inputTokens;
      return hasNoOutput ? { ...counts, outputTokens: counts.outputTokens ?? 0 } : counts;
    },
    finishField: /"(?:finishReason|blockReason)": ?"\w/,
    usageField: /"usageMetadata": ?\{/,
  },
};
