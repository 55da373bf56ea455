// Any server that speaks OpenAI's chat completions API, and the wordings of those that have no file of their own.
import { fillUsage, joinPatterns } from '../dialect.ts';
import { type Provider, requireSetting } from '../provider.ts';
import { findObjects, type RequestBody } from '../wire.ts';
import { CACHE_CONTROL, isClaude } from './anthropic.ts';
import { chatCompletions, ODD_CALL, repairCalls } from './chat-completions.ts';

const QUOTA = new RegExp(
  joinPatterns([
    /"quota_exceeded"|exceeded_current_quota/,
    /(?:spend|spending|billing|budget|cost|credit)[ _](?:limit|cap)/,
    /budget[ _](?:has been )?exceeded/,
    /(?:monthly|weekly)[ _](?:\w+[ _])?(?:limit|quota|cap|budget)/,
    /insufficient[ _](?:account[ _])?(?:balance|credit|funds)|(?:out of|all available|depleted your \w+ included) credits/,
    /credits? (?:are |is )?(?:depleted|exhausted)|"Arrearage"/,
  ]),
  'i',
);

const OVERFLOW = new RegExp(
  joinPatterns([
    /maximum prompt length|reduce the length of the messages|exceeded model token limit|range of input length/,
    /(?:input|prompt|context)(?: length| tokens?)?(?: is| was)? too (?:long|large)/,
    /exceeds? (?:the )?max(?:imum)? (?:allowed )?(?:input|prompt) (?:length|token)/,
  ]),
  'i',
);

export const openaiCompatible: Provider = {
  npm: '@ai-sdk/openai-compatible',
  needsBaseURL: true,
  system: 'openai_compatible',
  variables: { apiKey: ['OPENAI_COMPATIBLE_API_KEY'], baseURL: ['OPENAI_COMPATIBLE_BASE_URL'] },
  keyless: 'anonymous',
  keyCheck: { path: 'models', header: 'authorization', prefix: 'Bearer ' },
  // Each adapter builds and compiles a schema of its own for chunks.
  sharesAdapter: true,
  async create(modelID, settings, { inspectChunk }) {
    const baseURL = requireSetting(settings, 'baseURL', 'OPENAI_COMPATIBLE_BASE_URL');
    const { createOpenAICompatible } = await import('@ai-sdk/openai-compatible');
    // This is the adapter's only hook that sees a chunk before any of it is passed on.
    const metadataExtractor = {
      extractMetadata: async () => undefined,
      createStreamExtractor: () => ({ processChunk: inspectChunk, buildMetadata: () => undefined }),
    };
    const options = {
      includeUsage: true,
      ...settings,
      baseURL,
      metadataExtractor,
      transformRequestBody: markLastMessage,
    };
    return createOpenAICompatible(options).chatModel(modelID);
  },
  wire: chatCompletions,
  forModel: (family) =>
    isClaude(family) ? { cacheMarks: { system: { openaiCompatible: { cache_control: CACHE_CONTROL } } } } : undefined,
  dialect: {
    errors: {
      quota: QUOTA,
      overflow: OVERFLOW,
      // These are Groq's.
      badOutput: /tool_use_failed|output_parse_failed/,
      // llama.cpp sends this with status 500.
      rejected: /image input is not supported/,
    },
    finishWords: {
      normal: ['stop', 'eos', 'eos_token'],
      calls: ['tool_calls', 'function_call'],
      cut: ['length'],
      blocked: ['content_filter', 'sensitive'],
      error: ['error', 'abort', 'insufficient_system_resource'],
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
      when: joinPatterns([/"usage": ?\{|"finish_reason": ?""/, ODD_CALL]),
      apply(event) {
        repairCalls(event);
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

/** Gateways such as LiteLLM take Claude's cache mark on a message, where the adapter cannot always put it. */
function markLastMessage(body: RequestBody): RequestBody {
  const messages = findObjects(body, 'messages');
  if (messages[0]?.cache_control) messages.at(-1)!.cache_control = CACHE_CONTROL;
  return body;
}
