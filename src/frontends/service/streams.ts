// Each reader pulls from the store at its own pace, so a slow one costs one page of memory and holds up nothing.
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import type { RunEvent } from '../../protocol/events.ts';
import { drawTrace } from '../../trace/page.ts';
import { TraceBuilder } from '../../trace/tree.ts';
import { Verifier } from '../../trace/verifier.ts';
import type { Backend, Page } from './backend.ts';

const FRAME_MS = 300;

export type Pages = AsyncIterable<Page>;

/** A run's stream from one `seq`, live to its end. A page has no lines when the run has been quiet for a while. */
export async function* follow(backend: Backend, id: string, from: number, signal: AbortSignal): Pages {
  const read = backend.reader(id, from);
  for await (const _ of backend.changes.watch('line', id, signal)) {
    for (let next = 'now'; next === 'now' && !signal.aborted;) {
      // A fast reader of a long stream must not keep the runs from their turn.
      await setImmediate();
      const page = await read();
      yield page;
      if (page.next === 'never') return;
      ({ next } = page);
    }
  }
}

export async function* asNdjson(pages: Pages): AsyncIterable<string> {
  for await (const { lines } of pages) if (lines.length > 0) yield lines.join('');
}

export async function* asServerSent(pages: Pages, seq: number): AsyncIterable<string> {
  for await (const { lines } of pages) yield lines.map((line) => `id: ${seq++}\ndata: ${line}\n`).join('') || ':\n\n';
}

/** The drawing of `trace --html`, again whenever it has changed. */
export async function* asDrawings(pages: Pages): AsyncIterable<string> {
  const [verifier, fold] = [new Verifier(), new TraceBuilder()];
  let changed = false;
  for await (const { lines, next } of pages) {
    for (const event of lines.map((line) => JSON.parse(line) as RunEvent)) {
      verifier.add(event);
      fold.add(event);
      changed = true;
    }
    if (next === 'now' || !changed) continue;
    changed = false;
    yield `${JSON.stringify(drawTrace(fold.tree(verifier.finish()), { live: next === 'later' }))}\n`;
    if (next === 'later') await sleep(FRAME_MS);
  }
}

/** `make` is given a signal that aborts when the reader leaves. */
export function streamed(type: string, make: (signal: AbortSignal) => AsyncIterable<string>): Response {
  const left = new AbortController();
  const chunks = make(left.signal)[Symbol.asyncIterator]();
  const source = {
    async pull(controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> {
      const { done, value } = await chunks.next();
      if (left.signal.aborted) return;
      if (done) controller.close();
      else controller.enqueue(Buffer.from(value));
    },
    cancel: (): void => left.abort(),
  };
  const headers = { 'content-type': type, 'cache-control': 'no-store', 'x-accel-buffering': 'no' };
  return new Response(new ReadableStream(source, { highWaterMark: 0 }), { headers });
}
