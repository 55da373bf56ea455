// The published adapter converts messages, tools and chunks. It takes a client of our own, which is where we add what
// it cannot send. It also drops files in silence, and calls a cut turn a normal one, so both are checked here.
import type {
  LanguageModelV4,
  LanguageModelV4CallOptions as CallOptions,
  LanguageModelV4FinishReason,
  LanguageModelV4Prompt as Prompt,
  LanguageModelV4StreamPart as Part,
  LanguageModelV4StreamResult,
} from '@ai-sdk/provider';
import { createOllama, type OllamaClient } from 'ai-sdk-ollama';
import type { ModelConfig } from '../../../options/config/schema.ts';
import { Failure } from '../../../protocol/failure.ts';
import type { ProviderContext, ProviderSettings } from '../../provider.ts';
import { OllamaServer } from './server.ts';
import {
  type Chunk,
  isRelease,
  KEEP_WHOLE_PROMPT,
  rejectCutPrompt,
  rejectFullWindow,
  rejectOldVersion,
} from './window.ts';

interface ChatRequest {
  messages: { role: string; thinking?: string }[];
  options: Record<string, unknown>;
}

/** A model that is called through Ollama's own API. */
export function createOllamaModel(
  modelID: string,
  settings: ProviderSettings,
  { modelConfig, transport }: ProviderContext,
  server: OllamaServer = new OllamaServer(settings, transport),
): LanguageModelV4 {
  return {
    specificationVersion: 'v4',
    provider: 'ollama',
    modelId: modelID,
    supportedUrls: {},
    doGenerate: () => Promise.reject(new Error('Only streaming is supported.')),
    doStream: (options) => streamChat(server, modelID, modelConfig, options),
  };
}

/** Asks a server that was configured as another provider whether it is Ollama. With `isOllama`, it throws if the server does not answer. */
export async function createModelIfOllama(
  modelID: string,
  settings: ProviderSettings,
  context: ProviderContext,
  { isOllama, signal }: { isOllama: boolean; signal: AbortSignal },
): Promise<LanguageModelV4 | undefined> {
  const server = new OllamaServer(settings, context.transport);
  if (await server.getVersion(signal)) return createOllamaModel(modelID, settings, context, server);
  if (!isOllama) return undefined;
  throw new Failure(
    'request_rejected',
    `The server of ${settings.name} is Ollama, whose /v1 drops the start of a long prompt and reports no error. Its own API did not answer at /api/version. Let /api through the proxy, or use -m ollama/${modelID} with Ollama's address in OLLAMA_HOST.`,
  );
}

async function streamChat(
  server: OllamaServer,
  modelID: string,
  config: ModelConfig | undefined,
  options: CallOptions,
): Promise<LanguageModelV4StreamResult> {
  const { prompt, abortSignal: signal } = options;
  const version = await server.getVersion(signal);
  if (isRelease(version)) rejectOldVersion(version);
  await rejectUnreadableFiles(server, modelID, options);
  const { fields, parameters, effort = options.reasoning } = readConfig(config);
  const askedWindow = parameters.num_ctx as number | undefined;
  // The adapter would drop the chunks that came before an error, so the error is held until they have passed.
  let failed: { error: unknown } | undefined;

  async function* checkChunks(chunks: AsyncIterable<Chunk>): AsyncGenerator<Chunk> {
    try {
      for await (const chunk of chunks) {
        yield chunk;
        if (!chunk.done) continue;
        if (!isRelease(version)) rejectCutPrompt(chunk, prompt, askedWindow);
        if (chunk.done_reason !== 'length') continue;
        rejectFullWindow(chunk, (await server.getWindow(modelID, signal).catch(() => undefined)) ?? askedWindow);
      }
    } catch (error) {
      failed = { error };
    }
  }

  async function chat(request: ChatRequest): Promise<AsyncIterable<Chunk>> {
    restoreThinking(request, prompt);
    const body = { ...request, ...fields, options: { ...request.options, ...parameters }, ...KEEP_WHOLE_PROMPT };
    return checkChunks(await server.chat(body, signal));
  }

  const adapter = createOllama({ client: { chat } as unknown as OllamaClient })(modelID);
  const reasoning = effort === 'max' ? 'high' : effort;
  const { stream } = await Promise.resolve(
    adapter.doStream({ ...options, prompt: withoutReasoning(prompt), reasoning }),
  ).catch((error: Error) => Promise.reject(error.cause ?? error));
  const corrected = new TransformStream<Part, Part>({
    transform: (part, controller) =>
      controller.enqueue(part.type === 'finish' ? { ...part, finishReason: correctFinish(part.finishReason) } : part),
    flush: (controller) => failed && controller.enqueue({ type: 'error', error: failed.error }),
  });
  return { stream: stream.pipeThrough(corrected) };
}

/** A model's `options` are Ollama's parameters, such as `top_p`. The names that they have at /v1 work too. */
function readConfig(config: ModelConfig | undefined): {
  fields: object;
  parameters: Record<string, unknown>;
  effort: CallOptions['reasoning'];
} {
  const { think, keep_alive, format, reasoningEffort, reasoning_effort, options, ...rest } = config?.options ?? {};
  const { max_tokens, stop, ...parameters } = { ...rest, ...Object(options) } as Record<string, unknown>;
  const renamed = { num_ctx: config?.limit?.context, num_predict: max_tokens, stop: stop && [stop].flat() };
  return {
    fields: withoutUndefined({ think, keep_alive, format }),
    parameters: { ...withoutUndefined(renamed), ...parameters },
    effort: (reasoningEffort ?? reasoning_effort) as CallOptions['reasoning'],
  };
}

function withoutUndefined(fields: object): object {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined));
}

/** The adapter drops a PDF, and Ollama drops an image that the model cannot see. Neither says so. */
async function rejectUnreadableFiles(server: OllamaServer, modelID: string, options: CallOptions): Promise<void> {
  const parts = options.prompt.flatMap((message) => (message.role === 'user' ? message.content : []));
  const types = parts.flatMap((part) => (part.type === 'file' ? part.mediaType : []));
  if (types.length === 0) return;
  const other = types.find((type) => !type.startsWith('image/'));
  if (other) throw new Failure('invalid_input', `Ollama cannot read a file of type ${other}. Give it as text.`);
  if ((await server.getCapabilities(modelID, options.abortSignal))?.includes('vision') === false) {
    throw new Failure('invalid_input', `${modelID} cannot see images. Leave them out, or use a vision model.`);
  }
}

/** The adapter would add reasoning to the text of the answer. */
function withoutReasoning(prompt: Prompt): Prompt {
  return prompt.map((message) =>
    message.role === 'assistant'
      ? { ...message, content: message.content.filter(({ type }) => type !== 'reasoning') }
      : message,
  );
}

function restoreThinking({ messages }: ChatRequest, prompt: Prompt): void {
  const converted = messages.filter(({ role }) => role === 'assistant');
  for (const [at, { content }] of prompt.filter((message) => message.role === 'assistant').entries()) {
    converted[at]!.thinking = content.map((part) => (part.type === 'reasoning' ? part.text : '')).join('') || undefined;
  }
}

/** The adapter calls every turn with a tool call `tool-calls`, and one with no reason `stop`. */
function correctFinish({ unified, raw }: LanguageModelV4FinishReason): LanguageModelV4FinishReason {
  if (raw === 'stop') return { unified, raw };
  return { unified: raw === undefined ? 'interrupted' : raw === 'length' ? 'length' : 'other', raw };
}
