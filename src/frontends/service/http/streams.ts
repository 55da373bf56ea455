// Each reader pulls from the store at its own pace, so a slow one costs one page of memory and holds up nothing.
import { setImmediate } from 'node:timers/promises';
import type { Backend, StreamPage } from '../queue/backend.ts';

export type Pages = AsyncIterable<StreamPage>;

/** A run's stream from one `seq`, live to its end. A page has no lines when the run has been quiet for a while. */
export async function* follow(backend: Backend, id: string, from: number, signal: AbortSignal): Pages {
  const read = backend.reader(id, from);
  for await (const _ of backend.notifier.watch('line', id, signal)) {
    for (let next = 'now'; next === 'now' && !signal.aborted;) {
      // Yield to the event loop, so that a fast reader of a long stream cannot starve the runs.
      await setImmediate();
      const page = await read();
      yield page;
      if (page.next === 'never') return;
      ({ next } = page);
    }
  }
}

/** As `follow`, but it ends with the last line that is stored. */
export async function* readStored(backend: Backend, id: string, from: number, signal: AbortSignal): Pages {
  for await (const page of follow(backend, id, from, signal)) {
    yield page;
    if (page.next !== 'now') return;
  }
}

export async function* asNdjson(pages: Pages): AsyncIterable<string> {
  for await (const { lines } of pages) if (lines.length > 0) yield lines.join('');
}

export async function* asServerSentEvents(pages: Pages, seq: number): AsyncIterable<string> {
  for await (const { lines } of pages) yield lines.map((line) => `id: ${seq++}\ndata: ${line}\n`).join('') || ':\n\n';
}

/** A streaming response. `make` is given a signal that aborts when the client disconnects. */
export function streamResponse(type: string, make: (signal: AbortSignal) => AsyncIterable<string>): Response {
  const disconnected = new AbortController();
  const chunks = make(disconnected.signal)[Symbol.asyncIterator]();
  const source = {
    async pull(controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> {
      const { done, value } = await chunks.next();
      if (disconnected.signal.aborted) return;
      if (done) controller.close();
      else controller.enqueue(Buffer.from(value));
    },
    cancel: (): void => disconnected.abort(),
  };
  const headers = { 'content-type': type, 'cache-control': 'no-store', 'x-accel-buffering': 'no' };
  return new Response(new ReadableStream(source, { highWaterMark: 0 }), { headers });
}
