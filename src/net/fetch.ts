import { setMaxListeners } from 'node:events';
import { request } from './http.ts';

const BODILESS = new Set([204, 205, 304]);

/** `fetch` over our own HTTP, for libraries that need a real `Response`. Calling it loads Node's, which is slow. */
export const webFetch: typeof fetch = async (input, init) => {
  const outgoing = new Request(input, { ...init, signal: null });
  const signal = init?.signal ?? (input instanceof Request ? input.signal : undefined);
  // Libraries share one signal among all their requests, and Node would warn of a leak past ten.
  if (signal) setMaxListeners(0, signal);
  const reply = await request(outgoing.url, {
    method: outgoing.method,
    headers: Object.fromEntries(outgoing.headers),
    body: outgoing.body ? new Uint8Array(await outgoing.arrayBuffer()) : undefined,
    redirect: outgoing.redirect === 'follow' ? 'follow' : 'manual',
    signal,
  });
  const headers = Object.entries(reply.headers).flatMap(([name, values = []]) =>
    [values].flat().map((value): [string, string] => [name, value]),
  );
  // Unlike `Readable.toWeb`, an iterator never writes to a stream that its reader has cancelled.
  const chunks = reply.body.on('error', () => {})[Symbol.asyncIterator]();
  const body = new ReadableStream<Uint8Array>({
    async pull(controller) {
      const { done, value } = await chunks.next();
      if (done) controller.close();
      else controller.enqueue(value);
    },
    cancel: () => void reply.body.destroy(),
  });
  const { status, statusText } = reply;
  const response = new Response(BODILESS.has(status) ? null : body, { status, statusText, headers });
  return Object.defineProperty(response, 'url', { value: reply.url.href });
};
