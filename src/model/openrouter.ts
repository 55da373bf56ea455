// OpenRouter's adapter makes the best of a bad turn: it calls a stream that was cut, or failed, `tool-calls` if a call
// had begun, gives `{}` for arguments that are not JSON, and drops such a call under `stop`. So the calls and the
// finish are taken from the server's own chunks.
import type {
  LanguageModelV4,
  LanguageModelV4FinishReason,
  LanguageModelV4StreamPart as Part,
  SharedV4ProviderMetadata,
} from '@ai-sdk/provider';
import { type StreamingToolCallDelta, StreamingToolCallTracker } from '@ai-sdk/provider-utils';
import { createOpenRouter } from '@openrouter/ai-sdk-provider';
import type { Settings } from './providers/index.ts';

interface Chunk {
  choices?: { delta?: { tool_calls?: StreamingToolCallDelta[] } }[];
}

export function openrouterModel(modelID: string, settings: Settings): LanguageModelV4 {
  const adapter = createOpenRouter({ ...settings, compatibility: 'strict' }).chat(modelID);
  const doStream = adapter.doStream.bind(adapter);
  adapter.doStream = async (options) => {
    const result = await doStream({ ...options, includeRawChunks: true });
    return { ...result, stream: result.stream.pipeThrough(asSent()) };
  };
  return adapter;
}

function asSent(): TransformStream<Part, Part> {
  let calls: StreamingToolCallTracker;
  /** The turn's signed reasoning, which goes back with its first call. */
  const signatures: SharedV4ProviderMetadata[] = [];
  return new TransformStream({
    start(controller) {
      calls = new StreamingToolCallTracker(controller, { buildToolCallProviderMetadata: () => signatures.pop() });
    },
    transform(part, controller) {
      if (part.type === 'raw') {
        for (const delta of (part.rawValue as Chunk | null)?.choices?.[0]?.delta?.tool_calls ?? []) {
          calls.processDelta(delta);
        }
      } else if (part.type === 'finish') {
        signatures.push({ openrouter: { reasoning_details: part.providerMetadata?.openrouter?.reasoning_details } });
        calls.flush();
        controller.enqueue({ ...part, finishReason: finishOf(part.finishReason) });
      } else if (!part.type.startsWith('tool-')) {
        controller.enqueue(part);
      }
    },
  });
}

/** As `other`, the raw word decides. */
function finishOf({ unified, raw }: LanguageModelV4FinishReason): LanguageModelV4FinishReason {
  if (raw === undefined) return { unified: unified === 'error' ? unified : 'interrupted', raw };
  return { unified: unified === 'tool-calls' && raw !== 'tool_calls' ? 'other' : unified, raw };
}
