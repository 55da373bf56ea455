// The server that a wrapped program calls in place of its model provider. It holds the real key, so it answers only
// this run's program, and forwards only model routes, to the configured upstream.
import { randomBytes, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo, Socket } from 'node:net';
import { promisify } from 'node:util';
import { Failure } from '../../protocol/failure.ts';
import { MIB, readAll } from '../../util/bytes.ts';
import { errorMessage } from '../../util/errors.ts';
import { isObject } from '../../util/json.ts';
import { oneLine } from '../../util/text.ts';
import type { GatewayProvider } from './agents/index.ts';
import { Relay, sendError } from './relay.ts';
import { buildHeaders, buildURL, KEY_HEADERS, missingKey, type Upstream, type Upstreams } from './upstreams.ts';
import { WIRES } from './wires/index.ts';
import type { CallRequest, Fields, GatewayWire } from './wires/wire.ts';

const ADDRESS = /^\/(anthropic|openai|google)(\/v1(?:alpha|beta)?)?(\/[^?]*)(?:\?(.*))?$/;
const MODEL_LIST = /^\/models(\/\w[\w.:-]*)?$/;
/** Above what any of the providers accepts. */
const MAX_REQUEST_BYTES = 128 * MIB;
const DECODERS = { gzip: 'gunzip', deflate: 'inflate', br: 'brotliDecompress', zstd: 'zstdDecompress' };

/** A program's request to a model. Whoever takes it must either forward or refuse it. */
export interface ModelCall {
  wire: GatewayWire;
  /** After the provider and the version. */
  path: string;
  headers: IncomingHttpHeaders;
  body: Fields;
  request: CallRequest;
  /** The upstream, or why the call must not reach one. */
  target: Upstream | Failure;
  forward(upstream: Upstream, traceHeaders: Record<string, string> | undefined): Relay;
  /** Does nothing once the call has been forwarded. */
  refuse(failure: Failure): void;
}

/** Who is told of the program's requests. */
export interface GatewayListener {
  onCall(call: ModelCall): Promise<void>;
  /** A request from the program that is no model call was refused. */
  onRefused(message: string): void;
}

export class Gateway {
  /** What the program holds in place of a real key. */
  readonly key: string = `truerun-${randomBytes(24).toString('hex')}`;
  /** Set only while the program runs. At other times every request is refused. */
  listener: GatewayListener | undefined;
  readonly #upstreams: Upstreams;
  readonly #allowsWeb: boolean;
  readonly #server = createServer({ keepAliveTimeout: 0, noDelay: true });

  constructor(upstreams: Upstreams, allowsWeb: boolean) {
    this.#upstreams = upstreams;
    this.#allowsWeb = allowsWeb;
    this.#server.on('request', (incoming, outgoing) => {
      this.#handle(incoming, outgoing).catch((error: unknown) => {
        this.#refuse(outgoing, 400, `The gateway could not read a request: ${oneLine(errorMessage(error), 200)}.`);
      });
    });
  }

  /** Starts to listen on the loopback, and returns the port. */
  async listen(): Promise<number> {
    await once(this.#server.listen(0, '127.0.0.1'), 'listening');
    return (this.#server.on('error', () => {}).address() as AddressInfo).port;
  }

  /** Serves a connection that was accepted elsewhere. */
  accept(socket: Socket): void {
    this.#server.emit('connection', socket);
  }

  /** Refuses further requests, and closes the program's connections. */
  disconnect(): void {
    this.listener = undefined;
    this.#server.closeAllConnections();
  }

  close(): void {
    this.disconnect();
    this.#server.close();
  }

  async #handle(incoming: IncomingMessage, outgoing: ServerResponse): Promise<void> {
    const { method, headers, url = '' } = incoming;
    const [, name, version = '', path = '', search = ''] = ADDRESS.exec(url) ?? [];
    const pairs = search.split('&').filter(Boolean);
    const keys = [...KEY_HEADERS.map((header) => headers[header]), new URLSearchParams(search).get('key')];
    if (!this.listener || !keys.some((key) => this.#isOwnKey(key))) {
      return sendError(outgoing, 401, 'This gateway answers only the program that it was started for.');
    }
    // On this status Codex goes on without a WebSocket.
    if (headers.upgrade === 'websocket') return sendError(outgoing, 426, 'The gateway takes only HTTP requests.');

    const provider = name as GatewayProvider;
    const isPost = method === 'POST';
    const wire = WIRES.find((each) => each.provider === name && (each.route.test(path) || each.countRoute?.test(path)));
    if (isPost ? !wire : method !== 'GET' || !MODEL_LIST.test(path)) {
      const route = oneLine(`${method} ${url.replace(/\?.*/, '')}`, 200);
      return this.#refuse(outgoing, 404, `The gateway forwards only model calls, and ${route} is none.`);
    }
    const bytes = isPost ? await readAll(incoming, MAX_REQUEST_BYTES) : undefined;
    const query = pairs.filter((pair) => !pair.startsWith('key=')).join('&');
    const forward = (upstream: Upstream, traceHeaders?: Record<string, string>): Relay => {
      const init = { method, headers: { ...buildHeaders(upstream, headers), ...traceHeaders }, body: bytes };
      return new Relay(buildURL(upstream, version, path, query), init, outgoing, this.#upstreams.credentials);
    };
    const body = bytes && (await parseBody(bytes, headers['content-encoding']));
    const request = body && wire?.readRequest(body, path);
    const target = this.#chooseTarget(provider, wire, request);
    if (!this.listener) return void outgoing.destroy();
    if (!body || !request || !wire?.route.test(path)) {
      if (target instanceof Failure) return this.#refuse(outgoing, statusFor(target), target.message);
      return forward(target).stopCopying(0, 0);
    }
    let isForwarded = false;
    return this.listener.onCall({
      wire,
      path,
      headers,
      body,
      request,
      target,
      forward(upstream, traceHeaders) {
        isForwarded = true;
        return forward(upstream, traceHeaders);
      },
      refuse(failure) {
        if (!isForwarded && !outgoing.headersSent) sendError(outgoing, statusFor(failure), failure.message);
      },
    });
  }

  #chooseTarget(
    provider: GatewayProvider,
    wire: GatewayWire | undefined,
    request: CallRequest | undefined,
  ): Upstream | Failure {
    if (request?.webUse === undefined || this.#allowsWeb) {
      return this.#upstreams.find(provider, wire) ?? missingKey(provider);
    }
    const problem = `The program asked ${provider} for ${oneLine(request.webUse, 100)}, which can reach the network.`;
    return new Failure('request_rejected', `${problem} Turn it off in the program, or pass --allow net.`);
  }

  #isOwnKey(value: unknown): boolean {
    const given = Buffer.from(typeof value === 'string' ? value.replace(/^Bearer +/i, '') : '');
    return given.length === this.key.length && timingSafeEqual(given, Buffer.from(this.key));
  }

  #refuse(outgoing: ServerResponse, status: number, message: string): void {
    if (!outgoing.destroyed) this.listener?.onRefused(message);
    sendError(outgoing, status, message);
  }
}

/** No SDK retries these statuses. */
const statusFor = ({ reason }: Failure): number => (reason === 'auth' ? 401 : 400);

/** A request that cannot be read cannot be guarded, so this throws for one. */
async function parseBody(bytes: Buffer, encoding = 'identity'): Promise<Fields> {
  const body: unknown = JSON.parse((encoding === 'identity' ? bytes : await decode(bytes, encoding)).toString());
  if (isObject(body)) return body;
  throw new Error('it is not a JSON object');
}

async function decode(bytes: Buffer, encoding: string): Promise<Buffer> {
  const zlib = await import('node:zlib');
  // Node has zstd from 22.15 on.
  const decoder = zlib[DECODERS[encoding as keyof typeof DECODERS] as 'gunzip'] as typeof zlib.gunzip | undefined;
  if (!decoder) throw new Error(`Node ${process.version} cannot decode its content-encoding, ${encoding}`);
  return promisify(decoder)(bytes, { maxOutputLength: MAX_REQUEST_BYTES });
}
