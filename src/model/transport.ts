// Carries a model's requests over our own HTTP, and notices what its adapter would miss: silence, a response that is
// complete but left open, and events that need repair.
import type { Readable } from 'node:stream';
import { type HttpRequest, type HttpResponse, request } from '../net/http.ts';
import { Failure } from '../protocol/failure.ts';
import { MIB } from '../util/bytes.ts';
import { IdleTimer } from '../util/idle-timer.ts';
import { isObject, tryParseJSON } from '../util/json.ts';
import { type Dialect, joinPatterns, type WireEvent } from './dialect.ts';
import type { Wire } from './wire.ts';

const END_OF_EVENT = /\n\r?\n$/;
const BLANK_LINE = /\n\r?\n/;
const KEEP_ALIVE = /^(?:null|"?\[?(?:ping|keep-?alive|heartbeat)\]?"?)$/i;
const ERROR_WORD = /error|fail|exception|^(?:code|detail|status_?code|base_resp)$/i;
const CONTENT_FIELD = /"(?:delta|content_block|parts)": ?[{["]/;
const NEWLINE = 10;
/** An event is held in memory until it ends, and not every adapter limits its size. */
const MAX_EVENT_BYTES = 64 * MIB;
/** How long to wait for more once the response looks complete. The usage can arrive some time after the finish. */
const LINGER_MS = { withUsage: 250, withoutUsage: 2000 };
/** A server that sends only keep-alives gets this many idle timeouts to send something else. */
const KEEP_ALIVE_FACTOR = 6;
/** How much of the end of a body is searched for an error. */
const TAIL_BYTES = 8192;

/** The part of a `Response` that adapters read. Making a real one would load Node's own fetch, which is slow. */
export interface LightResponse extends Pick<Response, 'ok' | 'status' | 'statusText'> {
  body: ReadableStream<Uint8Array>;
  headers: Map<string, string>;
}

/** Sends the requests of one model. */
export class ModelTransport {
  /** The calls in progress. Sessions share a model, and the signal is all that an adapter passes from a call to `fetch`. */
  readonly monitors: Map<HttpRequest['signal'], CallMonitor> = new Map();
  readonly #dialects: Dialect[];
  readonly #wire: Wire | undefined;
  readonly #send: typeof request;

  constructor(dialects: Dialect[], send: typeof request = request, wire?: Wire) {
    this.#dialects = dialects;
    this.#send = send;
    this.#wire = wire;
  }

  /** Sends a request, and reports its status to the monitor of the call that it belongs to. */
  async request(url: string | URL, init: HttpRequest): Promise<HttpResponse & { monitor: CallMonitor | undefined }> {
    const response = await this.#send(url, { ...init, repeatable: true });
    const monitor = this.monitors.get(init.signal);
    if (monitor) Object.assign(monitor, { status: response.status, sentHeaders: init.headers ?? {} });
    monitor?.onBytes();
    return { ...response, monitor };
  }

  /** The subset of `fetch` that adapters need, for a request whose response is a stream of events. */
  async fetch(url: string | URL, init: HttpRequest = {}): Promise<LightResponse> {
    const editBody = this.#wire && this.monitors.get(init.signal)?.editBody;
    const edited = editBody && typeof init.body === 'string' ? { ...init, body: editBody(init.body) } : init;
    const { status, statusText, headers, body, monitor } = await this.request(url, edited);
    const isBinary = this.#dialects.some(
      ({ binaryContentType: type }) => type && headers['content-type']?.includes(type),
    );
    const repair = status === 200 && !isBinary ? new SseRepair(this.#dialects, this.#wire) : undefined;
    return {
      ok: status >= 200 && status < 300,
      status,
      statusText,
      headers: new Map(Object.entries(headers).map(([name, value]) => [name, String(value)])),
      body: toEventStream(body, new EndDetector(this.#dialects), monitor, repair),
    };
  }
}

/** Hands a body to the adapter, and ends it once the response is complete. Without `repair`, it is not server-sent events. */
function toEventStream(
  body: Readable,
  seen: EndDetector,
  monitor: CallMonitor | undefined,
  repair: SseRepair | undefined,
): ReadableStream<Uint8Array> {
  let open = true;
  let linger: IdleTimer | undefined;

  return new ReadableStream<Uint8Array>({
    start(controller) {
      const end = (error?: Error): void => {
        if (!open) return;
        open = false;
        linger?.clear();
        if (monitor) monitor.strayError = repair?.strayError;
        // A connection that breaks after the finish has cost us the usage at most.
        if (error && !seen.hasFinish) controller.error(error);
        else controller.close();
        releaseBody(body);
      };
      const endAfter = (ms: number): void => {
        linger?.clear();
        if (open) linger = new IdleTimer(ms, () => (body.isPaused() ? endAfter(ms) : end()));
      };
      if (monitor) monitor.endSoon = () => endAfter(LINGER_MS.withUsage);

      body.on('end', end).on('error', end);
      body.on('data', (chunk: Buffer) => {
        if (!open) return;
        monitor?.onBytes();
        // An SSE parser skips a line whose field name is damaged, and the turn would pass with a piece missing.
        if (repair && chunk.includes(0)) return end(new Error('it holds a NUL byte'));
        controller.enqueue(repair?.push(chunk) ?? chunk);
        if ((controller.desiredSize ?? 0) < 0) body.pause();

        seen.push(chunk);
        if (repair && seen.eventBytes > MAX_EVENT_BYTES) return end(new Error('one event passed 64 MiB'));
        if (monitor) monitor.incomplete = seen.isIncomplete;
        linger?.clear();
        if (!seen.isBetweenEvents) return;
        if (seen.hasLastEvent) end();
        else if (seen.hasFinish) endAfter(seen.hasUsage ? LINGER_MS.withUsage : LINGER_MS.withoutUsage);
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

/**
 * Finds the end of a response in its bytes, since some servers leave the connection open afterwards. A model's own text
 * cannot match, because the newlines and quotes in it are escaped.
 */
export class EndDetector {
  hasLastEvent = false;
  hasFinish = false;
  hasUsage = false;
  isIncomplete = false;
  /** The size of the event that has not ended yet. */
  eventBytes = 0;
  /** The end of the text so far, since a match can span two chunks. */
  #recent = '\n';
  readonly #dialects: Dialect[];
  readonly #lastEvent: RegExp;
  readonly #finish: RegExp;
  readonly #usage: RegExp;

  constructor(dialects: Dialect[]) {
    this.#dialects = dialects;
    this.#lastEvent = new RegExp(`\n(?:${joinPatterns(dialects.map(({ lastEvent }) => lastEvent)).source})`);
    this.#finish = joinPatterns(dialects.map(({ finishField }) => finishField));
    this.#usage = joinPatterns(dialects.map(({ usageField }) => usageField));
  }

  get isBetweenEvents(): boolean {
    return END_OF_EVENT.test(this.#recent);
  }

  push(chunk: Buffer): void {
    const text = this.#recent + chunk.toString('latin1');
    this.#recent = text.slice(-64);
    this.eventBytes = BLANK_LINE.test(text) ? 0 : this.eventBytes + chunk.length;
    this.hasFinish ||= this.#finish.test(text);
    this.hasUsage ||= this.hasFinish && this.#usage.test(text);
    const last = this.#lastEvent.exec(text)?.[0];
    if (!last) return;
    this.hasLastEvent = true;
    this.isIncomplete ||= this.#dialects.some(({ incompleteEvent: type }) => type && last.endsWith(type));
  }
}

/**
 * Passes on server-sent events, whole lines at a time. It adds the fields that an adapter requires and a server left
 * out, and drops events that are no part of the API, such as a gateway's bill.
 */
export class SseRepair {
  readonly #dialects: Dialect[];
  /** Only the few events that match this are parsed twice. */
  readonly #mayNeedRepair: RegExp;
  #unfinished: Buffer[] = [];
  #tail = '';
  readonly #wire: Wire | undefined;
  /** Matches a line of data that is not obviously one of the API's events. */
  readonly #mayBeForeign: RegExp | undefined;
  /** Whether the last line was data, so that the next one would continue its event. */
  #isInEvent = false;

  constructor(dialects: Dialect[], wire?: Wire) {
    this.#dialects = dialects;
    this.#mayNeedRepair = joinPatterns(dialects.map(({ repair }) => repair?.when));
    this.#wire = wire;
    this.#mayBeForeign = wire?.eventPattern && new RegExp(`(?:^|\n)data:(?![^\n]*?(?:${wire.eventPattern.source}))`);
  }

  /** Takes the next chunk, and returns the lines that it completes. */
  push(chunk: Buffer): Buffer {
    this.#tail = (this.#tail + chunk.subarray(-TAIL_BYTES).toString('latin1')).slice(-TAIL_BYTES);
    const end = chunk.lastIndexOf(NEWLINE) + 1;
    const lines = Buffer.concat(end > 0 ? [...this.#unfinished.splice(0), chunk.subarray(0, end)] : []);
    this.#unfinished.push(chunk.subarray(end));
    const text = lines.toString('latin1');
    const wasInEvent = this.#isInEvent;
    if (text) this.#isInEvent = text.startsWith('data:', text.lastIndexOf('\n', text.length - 2) + 1);
    if (!this.#mayNeedRepair.test(text) && !this.#mayBeForeign?.test(text)) return lines;
    const repaired = lines
      .toString()
      .split('\n')
      .map((line, at, all) => {
        const startsEvent = at === 0 ? !wasInEvent : !all[at - 1]!.startsWith('data:');
        // A line that starts with a colon is a comment.
        return startsEvent && this.#isForeign(line) ? ':' : this.#repairLine(line);
      });
    return Buffer.from(repaired.join('\n'));
  }

  /** An error that ended the body as plain JSON instead of as an event. Adapters ignore it. */
  get strayError(): unknown {
    const json = this.#tail.slice(this.#tail.lastIndexOf('\n{') + 1);
    return json.startsWith('{') ? tryParseObject<WireEvent>(Buffer.from(json, 'latin1').toString())?.error : undefined;
  }

  /** Damaged data and errors of any shape are never foreign, since the turn would pass with a piece missing. */
  #isForeign(line: string): boolean {
    if (!this.#mayBeForeign?.test(line)) return false;
    const data = line.slice('data:'.length).trim();
    if (KEEP_ALIVE.test(data)) return true;
    const event = tryParseJSON(data);
    if (!isObject(event) || this.#wire?.isEvent?.(event)) return false;
    const keys = Object.keys(event).filter((key) => event[key]);
    const labels = [event.type, event.object, event.status].filter((label) => typeof label === 'string');
    return ![...keys, ...labels].some((word) => ERROR_WORD.test(word)) && !CONTENT_FIELD.test(data);
  }

  #repairLine(line: string): string {
    const isCandidate = line.startsWith('data:') && this.#mayNeedRepair.test(line);
    const event = isCandidate && tryParseObject<WireEvent>(line.slice('data:'.length));
    if (!event || event.error) return line;
    for (const { repair } of this.#dialects) repair?.apply(event);
    return `data: ${JSON.stringify(event)}`;
  }
}

/** Follows one call: it records what the HTTP response shows, and times out when the server falls silent. */
export class CallMonitor {
  /** The HTTP status, once there is one. */
  status: number | undefined;
  /** Whether the stream's last event called the response incomplete. */
  incomplete = false;
  /** An error that the server sent as plain JSON inside HTTP 200. */
  strayError: unknown;
  /** Ends the response's body soon, if the server does not. */
  endSoon: () => void = () => {};
  /** Changes the body of the request before it is sent. */
  editBody: ((json: string) => string) | undefined;
  /** The request's headers. A token that a cloud identity fetched is first seen here. */
  sentHeaders: Record<string, string> = {};
  readonly #idleMs: number;
  readonly #onSilence: (failure: Failure) => void;
  #bytesTimer: IdleTimer | undefined;
  #contentTimer: IdleTimer | undefined;

  /** An `idleMs` of 0 turns the timers off. */
  constructor(idleMs: number, onSilence: (failure: Failure) => void) {
    this.#idleMs = idleMs;
    this.#onSilence = onSilence;
  }

  start(): void {
    if (this.#idleMs === 0) return;
    this.#bytesTimer = this.#startTimer(this.#idleMs, 'nothing');
    this.#contentTimer = this.#startTimer(this.#idleMs * KEEP_ALIVE_FACTOR, 'only keep-alives');
  }

  stop(): void {
    this.#bytesTimer?.clear();
    this.#contentTimer?.clear();
    this.#bytesTimer = this.#contentTimer = undefined;
  }

  onBytes(): void {
    this.#bytesTimer?.refresh();
  }

  onContent(): void {
    this.#bytesTimer?.refresh();
    this.#contentTimer?.refresh();
  }

  #startTimer(ms: number, what: string): IdleTimer {
    const message = `The model sent ${what} for ${ms / 1000}s. Run it again, or raise --idle-timeout.`;
    return new IdleTimer(ms, () => this.#onSilence(new Failure('idle_timeout', message, 'MODEL_STREAM_IDLE_TIMEOUT')));
  }
}

/** Discards the rest of a body. Reading on lets the connection be used again, if the server does end the response. */
export function releaseBody(body: Readable): void {
  if (body.destroyed) return;
  const giveUp = setTimeout(() => body.destroy(), LINGER_MS.withoutUsage).unref();
  body.once('close', () => clearTimeout(giveUp));
  body.on('error', () => {}).resume();
}

/** Parses a server's text, and returns undefined unless it is a JSON object or array. */
export function tryParseObject<T extends object>(json: string): T | undefined {
  const value = tryParseJSON(json);
  return typeof value === 'object' && value ? (value as T) : undefined;
}
