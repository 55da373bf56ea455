// Reads the copy of a reply with the adapter that `run` would use. The adapter makes a request as always, but nothing
// is sent: it is answered with the copy.
import { Readable } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type {
  LanguageModelV4,
  LanguageModelV4CallOptions,
  LanguageModelV4GenerateResult,
  LanguageModelV4StreamPart,
  LanguageModelV4StreamResult,
} from '@ai-sdk/provider';
import { isUnparsable } from '../../model/errors.ts';
import type { Model } from '../../model/model.ts';
import { providers } from '../../model/providers/index.ts';
import { resolveModel } from '../../model/resolve.ts';
import type { HttpRequest, HttpResponse } from '../../net/http.ts';
import type { Config } from '../../options/config/schema.ts';
import { MIB, readAll } from '../../util/bytes.ts';
import { isObject, tryParseJSON } from '../../util/json.ts';
import type { ModelCall } from './gateway.ts';
import type { Upstream, Upstreams } from './upstreams.ts';
import { WIRES } from './wires/index.ts';
import type { Fields, GatewayWire } from './wires/wire.ts';

const MAX_REPLY_BYTES = 64 * MIB;
const MAX_CACHED_MODELS = 64;
/** The name goes on spans, which hold no content. */
const MODEL_NAME = /^[\w.:@/+[\]-]{1,200}$/;
/** A reply of the Responses API with one of these has no finish, whatever its adapter reports. */
const UNFINISHED = new Set<unknown>(['incomplete', 'failed', 'cancelled', 'queued', 'in_progress']);

export class ReplayModels {
  readonly #config: Config;
  readonly #models = new Map<string, Promise<Model>>();
  readonly #replies = new WeakMap<AbortSignal, Promise<HttpResponse>>();

  constructor(config: Config) {
    this.#config = config;
  }

  /** Loads the adapters and prices that may be needed, so that the first call does not wait for them. */
  async preload(upstreams: Upstreams): Promise<void> {
    for (const wire of WIRES) {
      const upstream = upstreams.find(wire.provider, wire);
      // Whatever fails here fails again for the call that needs it.
      if (upstream) await this.#resolve(wire, upstream, 'unknown').catch(() => {});
    }
  }

  /** The model that a call names, with its price and limits. It has no upstream if the call is refused. */
  find({ wire, request: { modelID } }: ModelCall, upstream: Upstream | undefined): Promise<Model> {
    const id = typeof modelID === 'string' && MODEL_NAME.test(modelID) ? modelID : 'unknown';
    const key = `${wire.npm} ${upstream?.providerID} ${id}`;
    if (this.#models.size >= MAX_CACHED_MODELS) this.#models.clear();
    if (!this.#models.has(key)) this.#models.set(key, this.#resolve(wire, upstream, id));
    return this.#models.get(key)!;
  }

  /** The same model, which answers its next call with this reply. */
  withReply(model: Model, call: ModelCall, copy: Promise<HttpResponse>): Model {
    const doStream = async (options: LanguageModelV4CallOptions): Promise<LanguageModelV4StreamResult> => {
      const reply = await copy.catch(() => undefined);
      // The first bytes go to the program before the adapter gets any time.
      await nextTurn();
      const answerWith = (response: Promise<HttpResponse>): unknown =>
        this.#replies.set(options.abortSignal!, response);
      const type = reply?.headers['content-type'] ?? '';
      if (reply?.status !== 200 || type.includes('event-stream') || (call.request.stream && !type.includes('json'))) {
        answerWith(copy);
        return model.adapter.doStream(options);
      }
      const bytes = await readAll(reply.body, MAX_REPLY_BYTES);
      const json = tryParseJSON(bytes.toString());
      const answerWithText = (text: string): unknown =>
        answerWith(Promise.resolve({ ...reply, body: Readable.from([Buffer.from(`${text}\n`)]) }));
      if (call.request.stream) {
        // Without `alt=sse`, Gemini streams its events as one JSON list.
        const events = Array.isArray(json) && json.map((event) => `data: ${JSON.stringify(event)}\n`).join('\n');
        answerWithText(events || bytes.toString());
        return model.adapter.doStream(options);
      }
      const whole: Fields | undefined = isObject(json) ? (call.wire.adaptReply?.(json, call.path) ?? json) : undefined;
      answerWithText(whole ? JSON.stringify(whole) : bytes.toString());
      const parts = toStreamParts(await model.adapter.doGenerate(options).then(undefined, throwParseError));
      if (UNFINISHED.has(whole?.status)) parts.push({ type: 'raw', rawValue: { type: 'response.incomplete' } });
      return { stream: Readable.toWeb(Readable.from(parts)) as ReadableStream<LanguageModelV4StreamPart> };
    };
    return { ...model, adapter: Object.assign(Object.create(model.adapter) as LanguageModelV4, { doStream }) };
  }

  async #resolve(wire: GatewayWire, upstream: Upstream | undefined, modelID: string): Promise<Model> {
    const providerID = upstream?.providerID ?? wire.provider;
    const { system, baseURL } = providers[providerID]!;
    const options = { apiKey: 'unused', baseURL: upstream?.baseURL ?? baseURL };
    const provider = { [providerID]: { ...this.#config.provider?.[providerID], npm: wire.npm, options } };
    const replay = (_url: unknown, { signal }: HttpRequest): Promise<HttpResponse> => this.#replies.get(signal!)!;
    const model = await resolveModel(`${providerID}/${modelID}`, { provider }, {}, replay);
    // The limits and options in config are those of our own requests, not of the program's.
    const unset = { options: undefined, answerLimit: undefined, maxOutputTokens: undefined };
    return { ...model, ...unset, system, keySource: upstream?.keySource ?? model.keySource };
  }
}

/** For a whole reply, adapters wrap the error that says it is damaged in one that looks like the provider's own. */
function throwParseError(error: unknown): never {
  throw error instanceof Error && isUnparsable(error.cause) ? error.cause : error;
}

function toStreamParts(result: LanguageModelV4GenerateResult): LanguageModelV4StreamPart[] {
  const { content, finishReason, usage, response } = result;
  const blocks = content.flatMap((part, at): LanguageModelV4StreamPart[] => {
    if (part.type === 'tool-call') return [part];
    const isText = part.type === 'text' || part.type === 'reasoning';
    return isText ? [{ type: `${part.type}-delta`, id: String(at), delta: part.text }] : [];
  });
  const metadata = { type: 'response-metadata', id: response?.id, modelId: response?.modelId } as const;
  return [metadata, ...blocks, { type: 'finish', finishReason, usage }];
}
