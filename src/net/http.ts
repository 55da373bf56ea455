// All of our HTTP goes through here. Node's own fetch takes longer to load than a whole run should, and it ignores
// proxy variables.
import http, { type Agent, type ClientRequest, type IncomingHttpHeaders, type IncomingMessage } from 'node:http';
import type { Agent as SecureAgent } from 'node:https';
import { pipeline, type Readable } from 'node:stream';
import type { SecureContextOptions } from 'node:tls';
import { findProxy } from './proxy.ts';

export interface HttpRequest {
  method?: string | undefined;
  headers?: Record<string, string> | undefined;
  body?: string | Uint8Array | undefined;
  /** An abort fails the request, or the reading of its body, with the signal's reason. */
  signal?: AbortSignal | null | undefined;
  /** With `manual`, a redirect is returned instead of followed. */
  redirect?: string | undefined;
  /** Whether sending it twice does no harm. By default only a GET is repeatable. */
  repeatable?: boolean;
}

export interface HttpResponse {
  url: URL;
  status: number;
  statusText: string;
  headers: IncomingHttpHeaders;
  /** Already decompressed. Read it to its end, or destroy it. */
  body: Readable;
}

const MAX_REDIRECTS = 10;
const REDIRECTS = new Set([301, 302, 303, 307, 308]);
/** Only these headers follow a redirect to another origin, since any other may hold a key. */
const PUBLIC_HEADERS = /^(accept|content-type|user-agent)$/i;
/** A pooled connection that fails this soon had been closed before the request reached the server. */
const STALE_WITHIN_MS = 2000;
const KEEP_ALIVE = { keepAlive: true, timeout: 60_000 };

const agents = new Map<string, Promise<Agent>>();

/** The connection pool for a URL, which obeys HTTP_PROXY, HTTPS_PROXY and NO_PROXY. One with certificates is not shared. */
export async function getHttpAgent(url: URL, certificates: SecureContextOptions = {}): Promise<Agent> {
  // Like the pools, these variables belong to the process and not to one run.
  const proxy = findProxy(url, process.env);
  if (url.protocol === 'https:' && Object.values(certificates).some(Boolean)) {
    const agent = (await createAgent(true, proxy)) as SecureAgent;
    // A proxy agent's constructor would apply them to the proxy, and not to the server behind it.
    Object.assign(agent.options, certificates);
    return agent;
  }
  const key = url.protocol + proxy;
  if (!agents.has(key)) agents.set(key, createAgent(url.protocol === 'https:', proxy));
  return agents.get(key)!;
}

async function createAgent(secure: boolean, proxy: string): Promise<Agent> {
  if (!proxy) return new (secure ? await import('node:https') : http).Agent(KEEP_ALIVE);
  return secure
    ? new (await import('https-proxy-agent')).HttpsProxyAgent(proxy, KEEP_ALIVE)
    : new (await import('http-proxy-agent')).HttpProxyAgent(proxy, KEEP_ALIVE);
}

/** Sends a request and follows redirects. It resolves once the headers of the response have arrived. */
export async function request(address: string | URL, outgoing: HttpRequest, redirects = 0): Promise<HttpResponse> {
  const url = new URL(address);
  const response = await send(url, outgoing);
  const { statusCode: status = 0, statusMessage: statusText = '', headers } = response;
  const follows = REDIRECTS.has(status) && outgoing.redirect !== 'manual' && redirects < MAX_REDIRECTS;
  const next = follows && findRedirectTarget(url, headers.location);
  if (!next) return { url, status, statusText, headers, body: await decompress(response) };
  response.destroy();
  const kept = Object.entries(outgoing.headers ?? {}).filter(
    ([name]) => next.origin === url.origin || PUBLIC_HEADERS.test(name),
  );
  const asGet = status < 307 && { method: 'GET', body: undefined };
  return request(next, { ...outgoing, ...asGet, headers: Object.fromEntries(kept) }, redirects + 1);
}

/** A redirect from HTTPS to plain HTTP is not followed. */
function findRedirectTarget(from: URL, location: string | undefined): URL | undefined {
  const to = location && URL.canParse(location, from.href) ? new URL(location, from) : undefined;
  return to?.protocol === 'https:' || to?.protocol === from.protocol ? to : undefined;
}

async function send(url: URL, outgoing: HttpRequest): Promise<IncomingMessage> {
  const { method = 'GET', headers, body, signal, repeatable = method === 'GET' } = outgoing;
  const agent = await getHttpAgent(url);
  const transport = url.protocol === 'https:' ? await import('node:https') : http;
  signal?.throwIfAborted();
  const started = performance.now();
  const sent = transport.request(url, { method, agent, headers: { 'accept-encoding': 'gzip, br', ...headers } });
  try {
    const response = awaitResponse(sent, signal);
    // Node would measure a string, join it to the headers, and only then encode it.
    sent.end(typeof body === 'string' ? Buffer.from(body) : body);
    return await response;
  } catch (error) {
    // Some servers, llama.cpp among them, close a connection that they had promised to keep.
    const stale = sent.reusedSocket && !signal?.aborted && performance.now() - started < STALE_WITHIN_MS;
    if (stale && repeatable) return send(url, outgoing);
    throw error;
  }
}

/** These listeners last as long as the response, so they are made where they cannot keep the request's body in memory. */
function awaitResponse(sent: ClientRequest, signal: HttpRequest['signal']): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => {
    // Node's own `signal` option destroys the request even while its socket is returning to the pool, and nothing
    // listens for that socket's error. So once there is a response, an abort destroys the response instead.
    let response: IncomingMessage | undefined;
    const abort = (): void => {
      reject(signal!.reason);
      (response ?? sent).destroy(signal!.reason);
    };
    signal?.addEventListener('abort', abort);
    sent.once('close', () => signal?.removeEventListener('abort', abort));
    sent.on('response', (incoming) => resolve((response = incoming))).on('error', reject);
  });
}

async function decompress(response: IncomingMessage): Promise<Readable> {
  const encoding = response.headers['content-encoding']?.toLowerCase();
  if (!encoding || encoding === 'identity') return response;
  const zlib = await import('node:zlib');
  // The last stream carries any error to its reader.
  return pipeline(response, encoding === 'br' ? zlib.createBrotliDecompress() : zlib.createUnzip(), () => {});
}
