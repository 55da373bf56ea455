// One call to a model. The adapter is used directly: retries, tools and telemetry are ours.
import type {
  LanguageModelV4CallOptions,
  LanguageModelV4FunctionTool,
  LanguageModelV4Message,
  LanguageModelV4StreamPart,
} from '@ai-sdk/provider';
import type { Secrets } from '../core/secrets.ts';
import { Failure } from '../protocol/failure.ts';
import { MIB } from '../util/bytes.ts';
import type { Model } from './model.ts';
import type { ReasoningOptions } from './reasoning.ts';
import { Reply } from './reply.ts';
import { watches } from './transport.ts';
import { Watch } from './watch.ts';

/** Far above any model's output limit. It stops a server that streams for ever. */
const MAX_REPLY_CHARS = 64 * MIB;
const PARTS_BETWEEN_PAUSES = 512;
const MISTRAL = /(mi|mini|magi|dev|code)stral|[mp]ixtral/i;

export interface ModelRequest extends ReasoningOptions {
  system: string;
  messages: LanguageModelV4Message[];
  tools: LanguageModelV4FunctionTool[];
  temperature?: number | undefined;
  /** Who asks. Only the script provider reads it. */
  asker: { sessionID: string; agent: string; child: boolean };
}

export interface Listener {
  signal: AbortSignal;
  idleMs: number;
  secrets: Secrets;
  /** Must abort `signal` with this cause. */
  abort(cause: Failure): void;
  /** Called for each piece of output. Tool arguments are of kind `input`. */
  onDelta(kind: 'text' | 'reasoning' | 'input', text: string): void;
  /** Waits for our own readers. The model is not idle meanwhile. */
  room(): Promise<void>;
}

const DELTAS = { 'text-delta': 'text', 'reasoning-delta': 'reasoning', 'tool-input-delta': 'input' } as const;

/** Never rejects: what went wrong is part of the reply. */
export async function callModel(model: Model, request: ModelRequest, listener: Listener): Promise<Reply> {
  const reply = new Reply();
  const watch = new Watch(listener.idleMs, (cause) => listener.abort(cause));
  watches.set(listener.signal, watch);
  watch.start();
  try {
    const adapter = (await model.ollamaDetector?.findAdapter(listener.signal)) ?? model.adapter;
    const { stream } = await adapter.doStream(await optionsOf(model, request, listener.signal));
    await read(stream.getReader(), reply, watch, listener);
  } catch (error) {
    reply.thrown = { error };
  }
  watch.stop();
  if (model.ollamaDetector?.recognizes(reply.thrown?.error)) return callModel(model, request, listener);
  for (const name of ['authorization', 'x-amz-security-token']) listener.secrets.add(watch.sent[name]);
  reply.httpStatus = watch.status;
  reply.incomplete = watch.incomplete;
  if (watch.strayError) reply.streamed = { error: watch.strayError };
  return reply;
}

async function read(
  reader: ReadableStreamDefaultReader<LanguageModelV4StreamPart>,
  reply: Reply,
  watch: Watch,
  listener: Listener,
): Promise<void> {
  listener.signal.addEventListener('abort', () => void reader.cancel().catch(() => {}));
  listener.signal.throwIfAborted();
  for (let count = 1, size = 0; ; count++) {
    const { done, value: part } = await reader.read();
    if (done) return;
    reply.add(part);
    if ('delta' in part) {
      // An empty delta is how some servers keep a connection alive.
      if (part.delta === '') continue;
      listener.onDelta(DELTAS[part.type], part.delta);
      size += part.delta.length;
    } else if (part.type === 'tool-call') {
      listener.onDelta('input', '');
    } else if (part.type === 'error') {
      watch.windDown();
    }
    if (part.type !== 'ping') watch.heardContent();
    if (size > MAX_REPLY_CHARS) {
      listener.abort(new Failure('output_limit', "The model's turn passed 64 MiB. Set limit.output for it in config."));
    }
    if (count % PARTS_BETWEEN_PAUSES === 0) {
      watch.stop();
      await listener.room();
      watch.start();
    }
  }
}

async function optionsOf(
  model: Model,
  request: ModelRequest,
  abortSignal: AbortSignal,
): Promise<LanguageModelV4CallOptions> {
  const { system, tools, temperature, effort, asker } = request;
  const messages = MISTRAL.test(model.modelID) ? alternating(request.messages) : request.messages;
  const marks = model.cacheMarks;
  const history = marks?.last ? messages.with(-1, { ...messages.at(-1)!, providerOptions: marks.last }) : messages;
  return {
    prompt: [{ role: 'system', content: system, providerOptions: marks?.system }, ...history],
    tools: tools.length > 0 ? tools : undefined,
    temperature,
    reasoning: effort,
    maxOutputTokens: (await model.answerLimit?.(request)) ?? model.maxOutputTokens,
    providerOptions: model.providerID === 'script' ? { script: asker } : await model.options?.(request),
    abortSignal,
  };
}

/** Mistral's models refuse a message from the user straight after a tool's result. */
function alternating(messages: LanguageModelV4Message[]): LanguageModelV4Message[] {
  const nod: LanguageModelV4Message = { role: 'assistant', content: [{ type: 'text', text: 'Noted.' }] };
  return messages.flatMap((message, at) =>
    message.role === 'user' && messages[at - 1]?.role === 'tool' ? [nod, message] : message,
  );
}
