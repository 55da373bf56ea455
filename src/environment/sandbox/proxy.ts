// The only way out of a sandbox: an HTTP proxy on a Unix socket, which runs outside it.
import type { LookupAddress } from 'node:dns';
import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import type { LookupFunction, Socket } from 'node:net';
import type { PrepareRequestFunctionOpts, PrepareRequestFunctionResult } from 'proxy-chain';
import { findProxy } from '../../net/proxy.ts';
import type { Env } from '../../util/env.ts';
import { errorMessage } from '../../util/errors.ts';

/** A host is in lower case with no final dot, and an IPv6 address is in brackets. */
export interface ProxyOptions {
  socketPath: string;
  /** Whether the host may be reached at a public address. `() => true` allows any public host. */
  allows: (host: string, port: number) => boolean;
  /** Whether a rule names this exact host, which may then have a loopback, link-local or private address. */
  allowsPrivate?: (host: string, port: number) => boolean;
  onRefused: (host: string, port: number) => void;
  /** The variables of the host, which name its own proxy if it has one. */
  env: Env;
  /** Replaces the system's resolver. */
  resolve?: (host: string) => Promise<LookupAddress[]>;
}

export interface RunningProxy {
  /** Also ends the connections that are open. */
  close(): Promise<void>;
}

/** Each connection costs two descriptors of truerun's own process, which other runs may share. */
const MAX_CONNECTIONS = 512;
/** A host's name reaches the model, the terminal and the events, so nothing but a name may pass for one. */
const HOST = /^([\w.-]{1,253}|\[[\da-f:]+\])$/;

export async function startProxy(options: ProxyOptions): Promise<RunningProxy> {
  const [{ Server }, { Agent }] = await Promise.all([import('proxy-chain'), import('node:http')]);
  // The global pool could hand over a connection to an address that another run had checked.
  const httpAgent = new Agent({ keepAlive: true });
  const proxy = new Server({
    authRealm: 'truerun',
    prepareRequestFunction: async (request) => ({ httpAgent, ...(await chooseRoute(request, options)) }),
  });
  const { server } = proxy;
  server.maxConnections = MAX_CONNECTIONS;
  // The library drops a connection that has no remote address, and one on a Unix socket never has.
  server.prependListener('connection', (socket: Socket) =>
    Object.defineProperty(socket, 'remoteAddress', { value: 'sandbox' }),
  );
  await once(server.listen(options.socketPath), 'listening');
  return {
    async close() {
      await proxy.close(true);
      httpAgent.destroy();
    },
  };
}

/** Says how to reach the host of a request, or throws the answer that the client gets in its place. */
async function chooseRoute(
  { request, hostname, port, isHttp }: PrepareRequestFunctionOpts,
  { allows, allowsPrivate, onRefused, env, resolve = resolveHost }: ProxyOptions,
): Promise<PrepareRequestFunctionResult> {
  const { isPublicAddress } = await import('../../net/addresses.ts');
  // The URL parser gives an address one spelling: `0x7f.1` is 127.0.0.1.
  const host = URL.parse(`http://${hostname}`)?.hostname.replace(/\.$/, '') ?? '';
  if (!HOST.test(host) || !port) throw answerWith(400, 'That is not a host and a port.');
  const refuse = (): Error => {
    onRefused(host, port);
    return answerWith(403, `truerun's sandbox refused the connection to ${host}:${port}.`);
  };
  const badGateway = (error: unknown): Error => answerWith(502, errorMessage(error));

  // A lookup carries the name out of the sandbox, so only an allowed name is looked up.
  if (!allows(host, port)) throw refuse();
  pinTarget(request, host, port, isHttp);
  let upstreamProxyUrl: string;
  try {
    upstreamProxyUrl = findProxy(new URL(`${isHttp ? 'http' : 'https'}://${host}:${port}`), env);
  } catch (error) {
    throw badGateway(error);
  }
  const literal = host.replace(/^\[|\]$/g, '');
  const family = process.getBuiltinModule('node:net').isIP(literal);
  const addresses = family
    ? [{ address: literal, family }]
    : await resolve(host).catch((error: unknown) => {
        // Behind a proxy, often only that proxy can look up public names.
        if (upstreamProxyUrl) return [];
        throw badGateway(error);
      });
  if (!allowsPrivate?.(host, port) && !addresses.every(({ address }) => isPublicAddress(address))) throw refuse();
  if (upstreamProxyUrl) return { upstreamProxyUrl };
  // A second lookup could give an address that was never checked.
  const lookup: LookupFunction = (_name, { all }, done) =>
    process.nextTick(() => (all ? done(null, addresses) : done(null, addresses[0]!.address, addresses[0]!.family)));
  return { dnsLookup: lookup as PrepareRequestFunctionResult['dnsLookup'] };
}

/** The library knows such an error by its name, which its own class loses when the bundle is minified. */
function answerWith(statusCode: number, message: string): Error {
  return Object.assign(new Error(`${message}\n`), { name: 'RequestError', statusCode });
}

/** Makes the request name the host that was judged and no other, since the next server may read it differently. */
function pinTarget(request: IncomingMessage, host: string, port: number, isHttp: boolean): void {
  if (!isHttp) {
    request.url = `${host}:${port}`;
    return;
  }
  const url = new URL(request.url!);
  url.hostname = host;
  request.url = url.href;
  // The library sends only the first Host header.
  request.rawHeaders.unshift('Host', url.host);
}

async function resolveHost(host: string): Promise<LookupAddress[]> {
  return (await import('node:dns/promises')).lookup(host, { all: true });
}

/**
 * The variables that send each toolchain to a proxy on this port of the sandbox's loopback. Those that hold a list of
 * options keep what `inherited` has in them. `opensHosts` says whether the proxy allows any host.
 */
export function proxyVariables(port: number, inherited: Env = {}, opensHosts = true): Env {
  const url = `http://127.0.0.1:${port}`;
  // The sandbox's own servers are reached directly.
  const direct = 'localhost,.localhost,127.0.0.1,0.0.0.0,::1';
  // Java leaves loopback out by default.
  const java = ['http', 'https'].flatMap((scheme) => [
    `-D${scheme}.proxyHost=127.0.0.1`,
    `-D${scheme}.proxyPort=${port}`,
  ]);
  const append = (name: string, words: string[]): Env => ({
    [name]: [inherited[name], ...words].filter(Boolean).join(' '),
  });
  return {
    ...Object.fromEntries(
      Object.entries({ HTTP_PROXY: url, HTTPS_PROXY: url, ALL_PROXY: url, NO_PROXY: direct }).flatMap(
        ([name, value]) => [
          [name, value],
          [name.toLowerCase(), value],
        ],
      ),
    ),
    // Node reads the variables above only with this one, from 22.21 and 24 on.
    NODE_USE_ENV_PROXY: '1',
    // These win over a proxy in the tool's own config file, which is out of reach.
    npm_config_proxy: url,
    npm_config_https_proxy: url,
    npm_config_noproxy: direct,
    CARGO_HTTP_PROXY: url,
    YARN_HTTP_PROXY: url,
    YARN_HTTPS_PROXY: url,
    // From 3.9 on, Maven ignores Java's proxy settings without the last option.
    ...append('MAVEN_OPTS', [...java, '-Daether.connector.http.useSystemProperties=true']),
    ...append('GRADLE_OPTS', java),
    // Every JVM announces this one on stderr, which can fail a test, so it is set only when it is of use.
    ...(opensHosts && append('JAVA_TOOL_OPTIONS', java)),
  };
}
