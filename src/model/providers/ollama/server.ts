// Ollama's own HTTP API. Its official client is not used, since it skips a damaged line in silence, and cannot abort
// one request among several.
import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { request } from '../../../net/http.ts';
import { MIB } from '../../../util/bytes.ts';
import type { ProviderSettings } from '../../provider.ts';
import { type CallMonitor, type ModelTransport, releaseBody, tryParseObject } from '../../transport.ts';
import { type Chunk, OVERFLOW_ADVICE } from './window.ts';

const MAX_LINE_CHARS = 64 * MIB;

type Signal = AbortSignal | undefined;

/** A client for one Ollama server. */
export class OllamaServer {
  readonly #api: string;
  readonly #headers: Record<string, string>;
  readonly #transport: ModelTransport;
  #version: number[] | undefined;

  constructor({ baseURL = '', apiKey, headers = {} }: ProviderSettings, transport: ModelTransport) {
    this.#transport = transport;
    this.#api = baseURL.replace(/(\/v1|\/api)?\/*$/, '/api');
    this.#headers = {
      'content-type': 'application/json',
      ...(apiKey && { authorization: `Bearer ${apiKey}` }),
      ...Object.fromEntries(Object.entries(headers).map(([name, value]) => [name.toLowerCase(), value])),
    };
  }

  /** Major, minor and patch, or undefined if the server does not say. */
  async getVersion(signal: Signal): Promise<number[] | undefined> {
    if (this.#version) return this.#version;
    const about = await this.#query<{ version?: unknown }>('version', signal);
    this.#version = /^v?(\d+)\.(\d+)\.(\d+)/.exec(String(about?.version))?.slice(1).map(Number);
    return this.#version;
  }

  /** What a model can do, such as `vision`. */
  async getCapabilities(model: string, signal: Signal): Promise<string[] | undefined> {
    return (await this.#query<{ capabilities?: string[] }>('show', signal, { model }))?.capabilities;
  }

  /** The context window that a model is loaded with. It can be smaller than the one that was asked for. */
  async getWindow(model: string, signal: Signal): Promise<number | undefined> {
    const loaded = await this.#query<{ models?: { name: string; context_length?: number }[] }>('ps', signal);
    const names = [model, `${model}:latest`].map((name) => name.toLowerCase());
    return loaded?.models?.find(({ name }) => names.includes(name.toLowerCase()))?.context_length;
  }

  /** Sends a chat request. The chunks end with the one that is `done`, unless the stream is cut. */
  async chat(body: object, signal: Signal): Promise<AsyncIterable<Chunk>> {
    const outgoing = { method: 'POST', headers: this.#headers, body: JSON.stringify(body), signal };
    const response = await this.#transport.request(`${this.#api}/chat`, outgoing);
    if (response.status < 300) return readChunks(response.body, response.monitor);
    const responseBody = await text(response.body);
    const reported = tryParseObject<Chunk>(responseBody)?.error;
    const data = typeof reported === 'string' ? {} : undefined;
    const message = typeof reported === 'string' ? reported : response.statusText;
    const advice = { context_limit: OVERFLOW_ADVICE };
    throw Object.assign(new Error(message), { data, responseBody, responseHeaders: response.headers, advice });
  }

  async #query<T extends object>(path: string, signal: Signal, body?: object): Promise<T | undefined> {
    const post = body && { method: 'POST', body: JSON.stringify(body), repeatable: true };
    const response = await request(`${this.#api}/${path}`, { headers: this.#headers, signal, ...post });
    const json = await text(response.body);
    return response.status === 200 ? tryParseObject<T>(json) : undefined;
  }
}

async function* readChunks(body: Readable, monitor: CallMonitor | undefined): AsyncGenerator<Chunk> {
  try {
    for await (const line of readLines(body, monitor)) {
      if (line.trim() === '') continue;
      const chunk = tryParseObject<Chunk>(line);
      if (!chunk) throw new Error('a line is not JSON');
      if (chunk.error) {
        const data = typeof chunk.error === 'object' ? chunk.error : { message: chunk.error };
        throw Object.assign(new Error(), data, { data });
      }
      yield chunk;
      if (chunk.done) return;
    }
  } finally {
    releaseBody(body);
  }
}

async function* readLines(body: Readable, monitor: CallMonitor | undefined): AsyncGenerator<string> {
  let unfinished = '';
  for await (const piece of body.setEncoding('utf8').iterator({ destroyOnReturn: false })) {
    monitor?.onBytes();
    const lines = (piece as string).split('\n');
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop()!;
    if (unfinished.length > MAX_LINE_CHARS) throw new Error('a line passed 64 MiB');
    yield* lines;
  }
  yield unfinished;
}
