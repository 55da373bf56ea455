import type {
  LanguageModelV4FinishReason,
  LanguageModelV4StreamPart as Part,
  SharedV4ProviderMetadata,
} from '@ai-sdk/provider';
import type { StreamingToolCallDelta, StreamingToolCallTracker } from '@ai-sdk/provider-utils';
import type { Provider } from '../provider.ts';
import { CACHE_CONTROL, CLAUDE_CACHE_MARK, isClaude } from './anthropic.ts';
import { chatCompletions } from './chat-completions.ts';

export const openrouter: Provider = {
  npm: '@openrouter/ai-sdk-provider',
  system: 'openrouter',
  namespace: 'openrouter',
  variables: { apiKey: ['OPENROUTER_API_KEY'], baseURL: ['OPENROUTER_BASE_URL'] },
  baseURL: 'https://openrouter.ai/api/v1',
  keyCheck: { path: 'key', header: 'authorization', prefix: 'Bearer ' },
  async create(modelID, settings) {
    const { createOpenRouter } = await import('@openrouter/ai-sdk-provider');
    const { StreamingToolCallTracker: CallTracker } = await import('@ai-sdk/provider-utils');
    const adapter = createOpenRouter({ ...settings, compatibility: 'strict' }).chat(modelID);
    const doStream = adapter.doStream.bind(adapter);
    adapter.doStream = async (options) => {
      const result = await doStream({ ...options, includeRawChunks: true });
      return { ...result, stream: result.stream.pipeThrough(rebuildFromRawChunks(CallTracker)) };
    };
    return adapter;
  },
  wire: chatCompletions,
  options: (family, { effort, cacheKey }) => ({
    reasoning: effort && { effort: effort === 'max' ? 'xhigh' : effort },
    // This keeps a session with the upstream provider that has its cache.
    session_id: cacheKey,
    ...(cacheKey && isClaude(family) && { cache_control: CACHE_CONTROL }),
  }),
  forModel: (family) => (isClaude(family) ? { cacheMarks: { system: CLAUDE_CACHE_MARK } } : undefined),
  prices: () => import('../prices/openrouter.json', { with: { type: 'json' } }),
  readBilledCost,
  dialect: {
    errors: {
      // These two come with status 403.
      quota: /Key limit exceeded/,
      blocked: /"flagged_input"/,
      // This comes with status 402, while other requests hold the account's credit.
      throttled: /in_flight_budget_exhausted|current in-flight requests/,
    },
    retryPrefix: /"Retry-After": ?"/,
  },
};

interface Chunk {
  choices?: { delta?: { tool_calls?: StreamingToolCallDelta[] } }[];
}

/**
 * Takes the calls and the finish from the server's own chunks, because the adapter hides a bad turn. It reports a cut or
 * failed stream as `tool-calls` if a call had begun, gives `{}` for arguments that are not JSON, and drops such a call
 * under `stop`.
 */
function rebuildFromRawChunks(CallTracker: typeof StreamingToolCallTracker): TransformStream<Part, Part> {
  let calls: StreamingToolCallTracker;
  /** The turn's signed reasoning, which goes back with its first call. */
  const signatures: SharedV4ProviderMetadata[] = [];
  return new TransformStream({
    start(controller) {
      calls = new CallTracker(controller, { buildToolCallProviderMetadata: () => signatures.pop() });
    },
    transform(part, controller) {
      if (part.type === 'raw') {
        for (const delta of (part.rawValue as Chunk | null)?.choices?.[0]?.delta?.tool_calls ?? []) {
          calls.processDelta(delta);
        }
      } else if (part.type === 'finish') {
        signatures.push({ openrouter: { reasoning_details: part.providerMetadata?.openrouter?.reasoning_details } });
        calls.flush();
        controller.enqueue({ ...part, finishReason: correctFinish(part.finishReason) });
      } else if (!part.type.startsWith('tool-')) {
        controller.enqueue(part);
      }
    },
  });
}

/** A finish that the adapter made up becomes `other`, so that the classifier judges the raw word. */
function correctFinish({ unified, raw }: LanguageModelV4FinishReason): LanguageModelV4FinishReason {
  if (raw === undefined) return { unified: unified === 'error' ? unified : 'interrupted', raw };
  return { unified: unified === 'tool-calls' && raw !== 'tool_calls' ? 'other' : unified, raw };
}

interface BilledUsage {
  prompt_tokens?: unknown;
  cost?: unknown;
  is_byok?: unknown;
  cost_details?: { upstream_inference_cost?: unknown } | null;
}

/** What OpenRouter says a call cost, in dollars. With the user's own provider key, its `cost` is only its fee. */
function readBilledCost(rawUsage: unknown): number | undefined {
  const { prompt_tokens: input, cost, is_byok: ownKey, cost_details: details } = Object(rawUsage) as BilledUsage;
  const parts = [cost, ownKey ? details?.upstream_inference_cost : 0];
  if (!parts.every((part) => typeof part === 'number' && part >= 0)) return undefined;
  const total = Number(parts[0]) + Number(parts[1]);
  // Some models are free. But a zero is a placeholder if no prompt was counted, or if another provider sends the bill.
  return total > 0 || (Number(input) > 0 && !ownKey) ? total : undefined;
}
