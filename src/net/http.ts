// All of our HTTP goes through here. Node's own fetch takes longer to load than a whole run should, and it ignores
// proxy variables.
import http, { type Agent, type IncomingHttpHeaders, type IncomingMessage } from 'node:http';
import type { Agent as SecureAgent } from 'node:https';
import { pipeline, type Readable } from 'node:stream';
import type { SecureContextOptions } from 'node:tls';
import { proxyFor } from './proxy.ts';

export interface HttpRequest {
  method?: string | undefined;
  headers?: Record<string, string> | undefined;
  body?: string | Uint8Array | undefined;
  signal?: AbortSignal | null | undefined;
  /** With `manual`, a redirect is the reply. */
  redirect?: string | undefined;
  /** Sending it twice does no harm. */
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
/** Any other header may hold a key, so it stays with the origin that it was meant for. */
const PUBLIC_HEADERS = /^(accept|content-type|user-agent)$/i;
/** A pooled connection that fails this soon had been closed before the request reached the server. */
const STALE_WITHIN_MS = 2000;
const KEEP_ALIVE = { keepAlive: true, timeout: 60_000 };

const agents = new Map<string, Promise<Agent>>();

/** The connection pool for a URL, which obeys HTTP_PROXY, HTTPS_PROXY and NO_PROXY. One with certificates is not shared. */
export async function agentFor(url: URL, certificates: SecureContextOptions = {}): Promise<Agent> {
  // Like the pools, these variables belong to the process and not to one run.
  const proxy = proxyFor(url, process.env);
  if (url.protocol === 'https:' && Object.values(certificates).some(Boolean)) {
    const agent = (await newAgent(true, proxy)) as SecureAgent;
    // A proxy agent's constructor would apply them to the proxy, and not to the server behind it.
    Object.assign(agent.options, certificates);
    return agent;
  }
  const key = url.protocol + proxy;
  if (!agents.has(key)) agents.set(key, newAgent(url.protocol === 'https:', proxy));
  return agents.get(key)!;
}

async function newAgent(secure: boolean, proxy: string): Promise<Agent> {
  if (!proxy) return new (secure ? await import('node:https') : http).Agent(KEEP_ALIVE);
  return secure
    ? new (await import('https-proxy-agent')).HttpsProxyAgent(proxy, KEEP_ALIVE)
    : new (await import('http-proxy-agent')).HttpProxyAgent(proxy, KEEP_ALIVE);
}

export async function request(address: string | URL, outgoing: HttpRequest, redirects = 0): Promise<HttpResponse> {
  const url = new URL(address);
  const response = await send(url, outgoing);
  const { statusCode: status = 0, statusMessage: statusText = '', headers } = response;
  const follows = REDIRECTS.has(status) && outgoing.redirect !== 'manual' && redirects < MAX_REDIRECTS;
  const next = follows && destination(url, headers.location);
  if (!next) return { url, status, statusText, headers, body: await decompressed(response) };
  response.destroy();
  const kept = Object.entries(outgoing.headers ?? {}).filter(
    ([name]) => next.origin === url.origin || PUBLIC_HEADERS.test(name),
  );
  const asGet = status < 307 && { method: 'GET', body: undefined };
  return request(next, { ...outgoing, ...asGet, headers: Object.fromEntries(kept) }, redirects + 1);
}

/** What was sent over TLS is never sent again without it. */
function destination(from: URL, location: string | undefined): URL | undefined {
  const to = location && URL.canParse(location, from.href) ? new URL(location, from) : undefined;
  return to?.protocol === 'https:' || to?.protocol === from.protocol ? to : undefined;
}

async function send(url: URL, outgoing: HttpRequest): Promise<IncomingMessage> {
  const { method = 'GET', headers, body, signal, repeatable = method === 'GET' } = outgoing;
  const agent = await agentFor(url);
  const transport = url.protocol === 'https:' ? await import('node:https') : http;
  const options = {
    method,
    agent,
    signal: signal ?? undefined,
    headers: { 'accept-encoding': 'gzip, br', ...headers },
  };
  const started = performance.now();
  const sent = transport.request(url, options);
  // Node would measure a string, join it to the headers, and only then encode it.
  const bytes = typeof body === 'string' ? Buffer.from(body) : body;
  try {
    return await new Promise((resolve, reject) => sent.on('response', resolve).on('error', reject).end(bytes));
  } catch (error) {
    // Some servers, llama.cpp among them, close a connection that they had promised to keep.
    const stale = sent.reusedSocket && !signal?.aborted && performance.now() - started < STALE_WITHIN_MS;
    if (stale && repeatable) return send(url, outgoing);
    throw error;
  }
}

async function decompressed(response: IncomingMessage): Promise<Readable> {
  const encoding = response.headers['content-encoding']?.toLowerCase();
  if (!encoding || encoding === 'identity') return response;
  const zlib = await import('node:zlib');
  // The last stream carries any error to its reader.
  return pipeline(response, encoding === 'br' ? zlib.createBrotliDecompress() : zlib.createUnzip(), () => {});
}
