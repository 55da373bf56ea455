// Passes one reply from the upstream to the program as it arrives, and keeps a copy for reading.
import type { IncomingHttpHeaders, ServerResponse } from 'node:http';
import { PassThrough } from 'node:stream';
import type { Secrets } from '../../core/secrets.ts';
import { dialects } from '../../model/providers/index.ts';
import { EndDetector } from '../../model/transport.ts';
import { type HttpRequest, type HttpResponse, request } from '../../net/http.ts';
import { Failure } from '../../protocol/failure.ts';
import { errorCode } from '../../util/errors.ts';
import { IdleTimer } from '../../util/idle-timer.ts';

/** These describe one connection. The length goes too, since masking or decompression can change it. */
const HOP_BY_HOP = /^(connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|content-length)$/;
/** The body is passed on decompressed. A redirect would lead the program around the gateway, and a cookie is a credential. */
const NOT_FOR_PROGRAM = /^(content-encoding|location|set-cookie|alt-svc)$/;

/** The headers that a proxy passes on, which excludes those that describe one connection. */
export function endToEndHeaders(headers: IncomingHttpHeaders): Record<string, string> {
  const kept = Object.entries(headers).filter(([name]) => !HOP_BY_HOP.test(name));
  return Object.fromEntries(kept.map(([name, value]) => [name, String(value)]));
}

/** Answers with an error of the gateway's own, in a shape that every provider's SDK shows. */
export function sendError(response: ServerResponse, status: number, message: string): void {
  if (response.headersSent) return void response.destroy();
  const error = { type: 'truerun_gateway_error', code: status, message: `truerun: ${message}` };
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify({ type: 'error', error }));
}

export class Relay {
  /** The upstream's response. If the connection breaks, its body just ends, so that all that came before is read. */
  readonly copy: Promise<HttpResponse>;
  /** Whether the program closed its connection before the reply was complete. */
  wasAbandoned = false;
  /** The upstream's HTTP status, once there is one. */
  status: number | undefined;
  readonly #outgoing: ServerResponse;
  readonly #credentials: Secrets;
  readonly #abort = new AbortController();
  readonly #seen = new EndDetector(dialects);
  #hasEnded = false;
  #isRead = false;
  #timer: IdleTimer | undefined;
  #refreshesTimer = false;
  /** Ends the program's response as the upstream would have. */
  #end = (): void => void this.#outgoing.destroy();

  /** Sends the request at once. */
  constructor(url: URL, init: HttpRequest, outgoing: ServerResponse, credentials: Secrets) {
    this.#outgoing = outgoing;
    this.#credentials = credentials;
    const sent = request(url, { ...init, redirect: 'manual', repeatable: true, signal: this.#abort.signal });
    this.copy = sent.then((response) => this.#pass(response));
    this.copy.catch((error: unknown) => {
      this.#hasEnded = true;
      sendError(outgoing, 502, `Could not reach ${url.host} (${errorCode(error) ?? 'no reply'}).`);
    });
    if (outgoing.destroyed) this.#onClose();
    else outgoing.once('close', () => this.#onClose());
  }

  /** Whether the program may already be acting on the whole reply, so that its next request can come at any time. */
  get isEnding(): boolean {
    return this.#hasEnded || this.#seen.hasFinish || this.#seen.hasLastEvent;
  }

  /** Breaks off both connections. */
  cut(): void {
    this.#abort.abort(new Failure('abandoned', 'The gateway stopped the call.'));
    if (!this.#outgoing.writableEnded) this.#outgoing.destroy();
  }

  /**
   * Says that the copy is no longer read. An upstream that leaves a complete reply open gets `lingerMs` to end it. The
   * rest of a reply that we could not read is passed on until it has been silent for `idleMs`.
   */
  stopCopying(lingerMs: number, idleMs: number): void {
    this.#isRead = true;
    if (this.#hasEnded) return;
    this.#refreshesTimer = !this.isEnding;
    const ms = this.isEnding ? lingerMs : idleMs;
    if (ms === 0) return;
    this.#timer = new IdleTimer(ms, () => {
      if (this.isEnding) this.#end();
      this.cut();
    });
  }

  #onClose(): void {
    // Codex leaves at the last event, and the usage may still follow the finish.
    if (this.isEnding) return;
    this.wasAbandoned = true;
    this.cut();
  }

  #pass(response: HttpResponse): HttpResponse {
    const { status, headers, body } = response;
    this.status = status;
    const outgoing = this.#outgoing;
    const passed = Object.entries(endToEndHeaders(headers)).filter(([name]) => !NOT_FOR_PROGRAM.test(name));
    outgoing.writeHead(
      status,
      Object.fromEntries(passed.map(([name, value]) => [name, this.#credentials.mask(value)])),
    );
    // The headers leave with the first bytes of the body if those are already here. It is the socket that is corked,
    // because on Node 24 a corked response that ends sends its last chunk before the others.
    const { socket } = outgoing;
    socket?.cork();
    outgoing.flushHeaders();
    setImmediate(() => socket?.uncork());

    const copy = new PassThrough();
    // An error may quote the key, also inside a stream. Latin-1 maps each byte to one character and back.
    const masker = this.#credentials.stream();
    this.#end = () => void outgoing.end(masker.end(), 'latin1');
    body.on('data', (chunk: Buffer) => {
      if (outgoing.writable && !outgoing.write(masker.push(chunk.toString('latin1')), 'latin1')) body.pause();
      this.#seen.push(chunk);
      if (!this.#isRead) copy.write(chunk);
      if (this.#refreshesTimer) this.#timer?.refresh();
    });
    outgoing.on('drain', () => body.resume()).on('close', () => body.resume());
    const finish = (): void => {
      this.#hasEnded = true;
      this.#timer?.clear();
      copy.end();
    };
    body.on('end', () => {
      finish();
      this.#end();
    });
    body.on('error', () => {
      finish();
      // The program must see the break too, but only after the bytes that came before it.
      if (outgoing.writable) outgoing.write(masker.end(), 'latin1', () => outgoing.destroy());
    });
    return { ...response, body: copy };
  }
}
