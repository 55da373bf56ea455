// The console's client of the service. Every request ends by itself, since a browser has only six connections to one
// server for all its tabs.
import type { RunEvent } from '../../protocol/events.ts';
import { tryParseJSON } from '../../util/json.ts';

/** A request is given up when the server has sent nothing for this long. */
const SILENCE_MS = 10_000;

/** A request that failed. It has no status if the server's own answer did not arrive. */
export class ApiError extends Error {
  readonly status: number | undefined;

  constructor(status?: number, detail = 'The server is out of reach.') {
    super(detail);
    this.status = status;
  }
}

interface Request {
  method?: 'POST' | 'DELETE';
  body?: unknown;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

export class Api {
  readonly #token: string;
  readonly #onRefused: () => void;

  constructor(token: string, onRefused: () => void) {
    this.#token = token;
    this.#onRefused = onRefused;
  }

  /** `path` follows `/v1/`. */
  async json<Answer>(path: string, request?: Request): Promise<Answer> {
    const text = await (await this.blob(path, request)).text();
    return (text ? JSON.parse(text) : undefined) as Answer;
  }

  /** With `maxBytes`, it stops once it has more than that, so a larger blob is not the whole body. */
  async blob(path: string, request?: Request, maxBytes: number = Infinity): Promise<Blob> {
    const chunks: Uint8Array<ArrayBuffer>[] = [];
    let size = 0;
    for await (const chunk of this.#read(path, request)) {
      chunks.push(chunk);
      if ((size += chunk.length) > maxBytes) break;
    }
    return new Blob(chunks);
  }

  /** The events of a run that are stored after one `seq`, in batches as they arrive. */
  async *events(id: string, after: number, signal: AbortSignal): AsyncGenerator<RunEvent[]> {
    const decoder = new TextDecoder();
    let unfinished = '';
    for await (const chunk of this.#read(`runs/${id}/events?follow=false&after=${after}`, { signal })) {
      const lines = decoder.decode(chunk, { stream: true }).split('\n');
      lines[0] = unfinished + lines[0]!;
      unfinished = lines.pop()!;
      if (lines.length > 0) yield lines.map((line) => JSON.parse(line) as RunEvent);
    }
  }

  async *#read(path: string, { method, body, headers, signal }: Request = {}): AsyncGenerator<Uint8Array<ArrayBuffer>> {
    const ended = new AbortController();
    const unlessSilent = async <T>(step: Promise<T>): Promise<T> => {
      const timer = setTimeout(() => ended.abort(), SILENCE_MS);
      try {
        return await step;
      } catch {
        throw new ApiError();
      } finally {
        clearTimeout(timer);
      }
    };
    try {
      // The path is relative, so that the console also works behind a proxy that adds a prefix.
      const response = await unlessSilent(
        fetch(`v1/${path}`, {
          method,
          body: JSON.stringify(body),
          headers: { authorization: `Bearer ${this.#token}`, 'content-type': 'application/json', ...headers },
          signal: AbortSignal.any(signal ? [signal, ended.signal] : [ended.signal]),
          cache: 'no-store',
        }),
      );
      if (response.status === 401) this.#onRefused();
      if (!response.ok) throw toApiError(response.status, await unlessSilent(response.text()));
      const reader = response.body?.getReader();
      while (reader) {
        const { done, value } = await unlessSilent(reader.read());
        if (done) break;
        yield value;
      }
    } finally {
      ended.abort();
    }
  }
}

/** An answer that is no problem document came from a proxy in front of the server. */
function toApiError(status: number, text: string): ApiError {
  const detail = (tryParseJSON(text) as { detail?: unknown } | null | undefined)?.detail;
  if (typeof detail === 'string') return new ApiError(status, detail);
  return new ApiError(undefined, `The server is out of reach: something in front of it answered ${status}.`);
}
