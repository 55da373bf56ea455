import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer, request, type IncomingMessage } from 'node:http';
import type { AddressInfo, Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { proxyVariables, startProxy, type ProxyOptions } from '../../src/environment/sandbox/proxy.ts';
import { isPublicAddress } from '../../src/net/addresses.ts';

const LOOPBACK = { address: '127.0.0.1', family: 4 };

/** A loopback server that records what it is asked. It also answers CONNECT, as a host's own proxy would. */
async function listen() {
  const seen: string[] = [];
  const record = ({ method, url, headers }: IncomingMessage) =>
    seen.push([method, url, headers.host, headers['proxy-authorization']].filter(Boolean).join(' '));
  const server = createServer((incoming, response) => {
    record(incoming);
    response.end('hello');
  });
  server.on('connect', (incoming, socket) => {
    record(incoming);
    socket.end('HTTP/1.1 200 OK\r\n\r\n');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return { seen, port: (server.address() as AddressInfo).port };
}

async function open(options: Partial<ProxyOptions>) {
  const folder = mkdtempSync(join(tmpdir(), 'proxy-'));
  const socketPath = join(folder, 'socket');
  const refused: string[] = [];
  const lookups: string[] = [];
  const proxy = await startProxy({
    socketPath,
    env: {},
    allows: () => true,
    onRefused: (host, port) => refused.push(`${host}:${port}`),
    resolve: async (host) => (lookups.push(host), [LOOPBACK]),
    ...options,
  });
  onTestFinished(async () => {
    await proxy.close();
    rmSync(folder, { recursive: true });
  });
  return {
    proxy,
    refused,
    lookups,
    get: async (path: string, headers = {}) => {
      const [response] = await once(request({ socketPath, path, headers, agent: false }).end(), 'response');
      return { status: response.statusCode, body: await text(response) };
    },
    connect: async (path: string) => {
      const [response, socket] = await once(request({ socketPath, path, method: 'CONNECT' }).end(), 'connect');
      return { status: response.statusCode, socket: (socket as Socket).on('error', () => {}) };
    },
  };
}

test('a host that a rule names is reached by HTTP and CONNECT, at the address that was checked', async () => {
  const { port, seen } = await listen();
  const { get, connect, lookups, refused } = await open({ allowsPrivate: (host) => host === 'app.test' });
  expect(await get(`http://APP.test.:${port}/a?b`, { host: 'other.test' })).toEqual({ status: 200, body: 'hello' });
  const { status, socket } = await connect(`app.test:${port}`);
  expect(status).toBe(200);
  socket.write('GET /tunnel HTTP/1.0\r\n\r\n');
  expect(await text(socket)).toContain('hello');
  expect(seen).toEqual([`GET /a?b app.test:${port}`, 'GET /tunnel']);
  expect(lookups).toEqual(['app.test', 'app.test']);
  expect(refused).toEqual([]);
});

test('a host that is not allowed is refused and reported, and never looked up', async () => {
  const { port, seen } = await listen();
  const { get, connect, lookups, refused } = await open({ allows: () => false, allowsPrivate: () => true });
  expect(await get(`http://app.test:${port}/`)).toMatchObject({
    status: 403,
    body: expect.stringContaining('sandbox refused'),
  });
  expect((await connect(`App.Test.:${port}`)).status).toBe(403);
  expect(refused).toEqual([`app.test:${port}`, `app.test:${port}`]);
  expect([...lookups, ...seen]).toEqual([]);
});

test.each(['app.test', 'localhost', '127.0.0.1', '0x7f.1', '2130706433', '[::ffff:127.0.0.1]'])(
  'allowing any public host does not open loopback as %s',
  async (host) => {
    const { port, seen } = await listen();
    const { get, connect, refused } = await open({});
    expect((await get(`http://${host}:${port}/`)).status).toBe(403);
    expect((await connect(`${host}:${port}`)).status).toBe(403);
    expect(refused).toHaveLength(2);
    expect(seen).toEqual([]);
  },
);

test("requests go through the host's own proxy, with its password, unless NO_PROXY covers them", async () => {
  const [upstream, direct] = await Promise.all([listen(), listen()]);
  const url = `http://me:pw@127.0.0.1:${upstream.port}`;
  const { get, connect } = await open({
    env: { HTTP_PROXY: url, HTTPS_PROXY: url, NO_PROXY: 'near.test' },
    allowsPrivate: (host) => host === 'near.test',
    resolve: async (host) => (host === 'far.test' ? Promise.reject(new Error('no such name')) : [LOOPBACK]),
  });
  expect((await get('http://far.test/a')).status).toBe(200);
  expect((await connect('far.test:443')).status).toBe(200);
  expect((await get(`http://near.test:${direct.port}/b`)).status).toBe(200);
  expect((await connect('inner.test:443')).status).toBe(403);
  expect(upstream.seen).toEqual([
    'GET http://far.test/a far.test Basic bWU6cHc=',
    'CONNECT far.test:443 far.test:443 Basic bWU6cHc=',
  ]);
  expect(direct.seen).toEqual([`GET /b near.test:${direct.port}`]);
});

test('a name that does not resolve, and a target that is no host, are errors and not refusals', async () => {
  const { get, connect, refused } = await open({ resolve: () => Promise.reject(new Error('no such name')) });
  expect(await get('http://gone.test/')).toEqual({ status: 502, body: 'no such name\n' });
  for (const target of ['app.test', 'a$b.test:80', 'app.test:0', `${'a'.repeat(300)}:80`]) {
    expect((await connect(target)).status).toBe(400);
  }
  expect(refused).toEqual([]);
});

test('closing the proxy ends an open tunnel', async () => {
  const { port } = await listen();
  const { connect, proxy } = await open({ allowsPrivate: () => true });
  const { socket } = await connect(`app.test:${port}`);
  await Promise.all([once(socket.resume(), 'close'), proxy.close()]);
  expect(socket.destroyed).toBe(true);
});

test('loopback, link-local and private addresses are not public, in any form', () => {
  const inner = ['0.0.0.0', '10.1.2.3', '100.64.0.1', '127.9.9.9', '169.254.1.1', '172.31.0.1', '192.168.0.1'];
  const forms = inner.flatMap((address) => [address, `::ffff:${address}`, `64:ff9b::${address}`]);
  expect([...forms, '::', '::1', 'fd00::1', 'fe80::1'].filter(isPublicAddress)).toEqual([]);
  const outer = ['203.0.113.7', '172.32.0.1', '2001:db8::1', '::ffff:203.0.113.7', '64:ff9b::203.0.113.7'];
  expect(outer.filter(isPublicAddress)).toEqual(outer);
});

test("the proxy's variables keep the user's own Java and Maven options", () => {
  expect(proxyVariables(3128, { JAVA_TOOL_OPTIONS: '-Xmx1g', MAVEN_OPTS: '-Xss4m' })).toMatchObject({
    https_proxy: 'http://127.0.0.1:3128',
    JAVA_TOOL_OPTIONS: expect.stringMatching(/^-Xmx1g .*-Dhttps.proxyPort=3128/),
    MAVEN_OPTS: expect.stringMatching(/^-Xss4m -D/),
  });
});
