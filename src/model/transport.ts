// All calls to a model go through here.
import type { Readable } from 'node:stream';
import { type HttpRequest, type HttpResponse, request } from '../net/http.ts';
import { MIB } from '../util/bytes.ts';
import { IdleTimer } from '../util/idle-timer.ts';
import { Mender } from './mend.ts';
import type { Watch } from './watch.ts';

/** An adapter hands its call's abort signal on to fetch, so that is how a response finds its attempt. */
export const watches: WeakMap<AbortSignal, Watch> = new WeakMap();

// Some servers leave the connection open after a whole response, so we look for its end ourselves. A model's own
// text cannot match these, since newlines and quotes in it are escaped.
const LAST_EVENT =
  /\n(?:data: ?\[DONE\]|(?:event: ?|data: ?\{"type": ?")(message_stop|response\.(?:completed|incomplete|failed))\b)/;
const FINISH_WORD = /"(?:finish_reason|finishReason|blockReason)": ?"\w/;
const USAGE = /"usage(?:Metadata)?": ?\{/;
const END_OF_EVENT = /\n\r?\n$/;
const BLANK_LINE = /\n\r?\n/;
/** An event is held in memory until it ends. The adapters' own limits differ, and OpenRouter's has none. */
const MAX_EVENT_BYTES = 64 * MIB;
/** How long to wait for more once the response looks whole. Usage may trail the finish by a while. */
const LINGER_MS = { withUsage: 250, withoutUsage: 2000 };

/** Sends a request to a model, and tells its attempt of the response. */
export async function requestModel(url: string | URL, init: HttpRequest): Promise<HttpResponse> {
  const reply = await request(url, { ...init, repeatable: true });
  const watch = init.signal ? watches.get(init.signal) : undefined;
  if (watch) Object.assign(watch, { status: reply.status, sent: init.headers ?? {} });
  watch?.heardBytes();
  return reply;
}

/** Discards the rest of a body. Reading on lets the connection be used again, if the server does end the response. */
export function releaseBody(body: Readable): void {
  if (body.destroyed) return;
  const giveUp = setTimeout(() => body.destroy(), LINGER_MS.withoutUsage).unref();
  body.once('close', () => clearTimeout(giveUp));
  body.on('error', () => {}).resume();
}

/** The fetch for adapters, whose answers are event streams. */
export const modelFetch = (async (url: string | URL, init: HttpRequest = {}): Promise<unknown> => {
  const { status, statusText, headers, body } = await requestModel(url, init);
  const watch = init.signal ? watches.get(init.signal) : undefined;
  const isText = status === 200 && !headers['content-type']?.includes('amazon.eventstream');
  // Adapters need no more of a Response than this, and a real one would load Node's own fetch.
  return {
    ok: status >= 200 && status < 300,
    status,
    statusText,
    headers: new Map(Object.entries(headers).map(([name, value]) => [name, String(value)])),
    body: watched(body, watch, isText ? new Mender() : undefined),
  };
}) as typeof fetch;

function watched(body: Readable, watch: Watch | undefined, mender: Mender | undefined): ReadableStream<Uint8Array> {
  let open = true;
  let eventBytes = 0;
  let linger: IdleTimer | undefined;
  const seen = { recent: '\n', last: false, finish: false, usage: false };

  return new ReadableStream<Uint8Array>({
    start(controller) {
      const end = (error?: Error): void => {
        if (!open) return;
        open = false;
        linger?.clear();
        if (watch) watch.strayError = mender?.strayError;
        // A connection that breaks after the finish has cost us the usage at most.
        if (error && !seen.finish) controller.error(error);
        else controller.close();
        releaseBody(body);
      };
      const endAfter = (ms: number): void => {
        linger?.clear();
        if (open) linger = new IdleTimer(ms, () => (body.isPaused() ? endAfter(ms) : end()));
      };
      if (watch) watch.windDown = () => endAfter(LINGER_MS.withUsage);

      body.on('end', end).on('error', end);
      body.on('data', (chunk: Buffer) => {
        if (!open) return;
        watch?.heardBytes();
        // An SSE parser skips a line whose field name is damaged, and the turn would pass with a piece missing.
        if (mender && chunk.includes(0)) return end(new Error('it holds a NUL byte'));
        controller.enqueue(mender?.take(chunk) ?? chunk);
        if ((controller.desiredSize ?? 0) < 0) body.pause();

        const text = seen.recent + chunk.toString('latin1');
        eventBytes = BLANK_LINE.test(text) ? 0 : eventBytes + chunk.length;
        if (mender && eventBytes > MAX_EVENT_BYTES) return end(new Error('one event passed 64 MiB'));
        const last = LAST_EVENT.exec(text);
        if (watch && last?.[1] === 'response.incomplete') watch.incomplete = true;
        seen.recent = text.slice(-64);
        seen.last ||= last !== null;
        seen.finish ||= FINISH_WORD.test(text);
        seen.usage ||= seen.finish && USAGE.test(text);
        linger?.clear();
        if (!END_OF_EVENT.test(seen.recent)) return;
        if (seen.last) end();
        else if (seen.finish) endAfter(seen.usage ? LINGER_MS.withUsage : LINGER_MS.withoutUsage);
      });
    },
    pull: () => void body.resume(),
    cancel() {
      open = false;
      linger?.clear();
      body.destroy();
    },
  });
}
