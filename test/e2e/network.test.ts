import type { RequestListener } from 'node:http';
import https from 'node:https';
import { json } from 'node:stream/consumers';
import { brotliCompressSync, deflateSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { apiKey, wires } from '../support/model-server.ts';
import { certificates, listen, proxy, serve } from '../support/network.ts';
import { sandbox } from '../support/sandbox.ts';
import { read, trial } from '../support/trial.ts';
import { run, serveModel } from '../support/truerun.ts';
import { data } from '../support/wires/wire.ts';

const done = { text: 'Grüße 🌍' };
const { ca, tls } = await certificates();
const portOf = (address: string) => address.split(':').at(-1)!;

/** An MCP server with one tool, `ping`. */
const mcp: RequestListener = async (request, response) => {
  if (request.method !== 'POST') return void response.writeHead(405).end();
  const { id, method, params } = (await json(request)) as { id?: number; method: string; params: any };
  const serverInfo = { name: 'm', version: '1' };
  const result = {
    initialize: { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo },
    'tools/list': { tools: [{ name: 'ping', inputSchema: { type: 'object' } }] },
    'tools/call': { content: [{ type: 'text', text: 'pong' }] },
  }[method];
  if (id === undefined) return void response.writeHead(202).end();
  const answer = result ? { result } : { error: { code: -32601, message: 'No such method' } };
  response.setHeader('content-type', 'application/json').end(JSON.stringify({ jsonrpc: '2.0', id, ...answer }));
};

/** A model and an MCP server, both behind a private authority's certificate or both without TLS. */
async function site(secure: boolean) {
  const model = await serveModel('anthropic', [{ calls: [{ name: 'm_ping' }] }, done], secure ? { tls } : {});
  const url = secure ? `https://${await listen(https.createServer(tls, mcp))}` : `http://${await serve(mcp)}`;
  const box = sandbox({ 'ca.crt': ca });
  const usual = {
    ...model.env,
    NODE_EXTRA_CA_CERTS: `${box.dir}/ca.crt`,
    TRUERUN_CONFIG_CONTENT: JSON.stringify({ mcp: { m: { type: 'remote', url } } }),
  };
  const go = (env: object) => run(['-m', model.model, 'Go'], { box, env: { ...usual, ...env } });
  return { go, model, ports: { model: portOf(model.origin), mcp: portOf(url) } };
}

test.for([
  ['HTTPS_PROXY', 'http://me:secret@'],
  ['https_proxy', 'me:secret@'],
  ['HTTP_PROXY', 'http://me:secret@'],
] as const)('model and MCP traffic go through %s=%s…', async ([variable, start]) => {
  const [{ go, model, ports }, { address, seen }] = [await site(variable !== 'HTTP_PROXY'), await proxy()];
  const { result } = await go({ [variable]: start + address });
  expect(result.text).toBe(done.text);
  expect(model.requests[1]!.messages.at(-1)!.results).toMatchObject([{ text: 'pong' }]);
  expect(new Set(seen)).toEqual(new Set(Object.values(ports)));
  if (variable !== 'HTTP_PROXY') expect(model.connections).toBe(1);
});

test.for(['model', 'mcp'] as const)('NO_PROXY exempts the %s server alone', async (exempt) => {
  const [{ go, ports }, { address, seen }] = [await site(true), await proxy()];
  const { code } = await go({
    HTTPS_PROXY: `http://me:secret@${address}`,
    NO_PROXY: `a.test, 127.0.0.1:${ports[exempt]}`,
  });
  expect([code, new Set(seen)]).toEqual([0, new Set([ports[exempt === 'mcp' ? 'model' : 'mcp']])]);
});

test('a certificate or a proxy that will not do is named, and not retried', async () => {
  const [{ go, model }, { address }] = [await site(true), await proxy()];
  const modelOnly = { TRUERUN_CONFIG_CONTENT: undefined };
  const cases = [
    [{ NODE_EXTRA_CA_CERTS: undefined }, 'setup_failed', /certificate/],
    [{ ...modelOnly, NODE_EXTRA_CA_CERTS: undefined }, 'request_rejected', /certificate.*NODE_EXTRA_CA_CERTS/],
    [{ ...modelOnly, ANTHROPIC_BASE_URL: `https://${address}/v1` }, 'request_rejected', /http:\/\/ or https:/],
    [{ ...modelOnly, HTTPS_PROXY: `http://${address}` }, 'request_rejected', /407.*Proxy Authentication/],
    [{ ...modelOnly, HTTPS_PROXY: `socks5://${address}` }, 'invalid_input', /HTTPS_PROXY is not an HTTP proxy/],
  ] as const;
  for (const [env, reason, message] of cases) {
    const { result, all } = await go(env);
    expect([result.terminalReason, result.error?.message, all('retry')]).toEqual([
      reason,
      expect.stringMatching(message),
      [],
    ]);
  }
  expect(model.requests).toEqual([]);
});

test('a server that hangs up before it answers is retried', async () => {
  const address = await serve((request) => request.socket.destroy());
  const { result } = await trial('openai', [], { maxRetries: 1, env: { OPENAI_BASE_URL: `http://${address}/v1` } });
  expect(result).toMatchObject({ terminalReason: 'provider_unavailable', usage: { calls: 2, status: 'missing' } });
  expect(result.error?.message).toContain(`Could not reach ${address} (ECONNRESET)`);
});

test('a pooled connection that the server has dropped costs no attempt', async () => {
  const answers = ['length', 'stop'].map((word) =>
    data({ choices: [{ delta: { content: word }, finish_reason: word }] }),
  );
  const used = new Set();
  const address = await serve(({ socket }, response) => {
    if (used.has(socket)) return void socket.destroy();
    used.add(socket);
    response.end(answers.shift());
  });
  const env = { OPENAI_COMPATIBLE_BASE_URL: `http://${address}/v1` };
  const { result } = await trial('openai-compatible', [], { maxRetries: 0, env });
  expect(result).toMatchObject({ text: 'lengthstop', usage: { calls: 2 } });
});

test.for(wires)('on %s, one connection carries a whole run, compressed, split or refused', async (wire) => {
  const splitAt = Array.from({ length: 60 }, (_, at) => at * 13);
  const busy = { status: 503, gzip: true, headers: { 'retry-after-ms': '1' } };
  const turns = [{ calls: [read()] }, busy, { calls: [read('b.txt')] }, { ...done, splitAt, gzip: wire === 'openai' }];
  const { result, server, all } = await trial(wire, turns);
  expect([result.text, server.connections]).toEqual([done.text, 1]);
  expect(all('retry')).toMatchObject([{ message: expect.stringContaining('mock error') }]);
});

test('Brotli and deflate are read, and a damaged body is no success', async () => {
  const plain = data({ choices: [{ delta: { content: 'Hi' }, finish_reason: 'stop' }] });
  const reasonOf = async (encoding: string, body: Uint8Array) => {
    const turn = { body, headers: { 'content-encoding': encoding } };
    return (await trial('openai-compatible', [turn], { maxRetries: 0 })).result.terminalReason;
  };
  expect(await reasonOf('br', brotliCompressSync(plain))).toBe('completed');
  expect(await reasonOf('deflate', deflateSync(plain))).toBe('completed');
  expect(await reasonOf('gzip', Buffer.from(plain))).toBe('stream_incomplete');
  expect(await reasonOf('br', brotliCompressSync(plain).subarray(0, 20))).toBe('stream_incomplete');
});

test.for(wires)('on %s, a redirect is followed, and keys stay with their origin', async (wire) => {
  const elsewhere = await serveModel(wire, [done]);
  const moved = (status: number, origin: string, path: string) => ({ status, headers: { location: origin + path } });
  const provider = { options: { headers: { 'x-team': 'blue' } } };
  const { result, requests } = await trial(
    wire,
    ({ path }, index) => (index === 0 ? moved(307, '', path) : moved(308, elsewhere.origin, path)),
    { provider },
  );
  expect(result.text).toBe(done.text);
  expect(requests[1]!.headers).toEqual(requests[0]!.headers);
  expect(JSON.stringify(requests[1]!.headers)).toContain(apiKey);
  expect(elsewhere.requests[0]!.raw).toBe(requests[0]!.raw);
  expect(JSON.stringify(elsewhere.requests[0]!.headers)).not.toMatch(new RegExp(`${apiKey}|blue`));
});

test('a redirect that loops, leads nowhere or drops TLS is a rejection', async () => {
  for (const location of ['/v1/responses', 'http://[']) {
    const { result } = await trial('openai', [{ status: 307, headers: { location } }]);
    expect([result.terminalReason, result.usage.calls]).toEqual(['request_rejected', 1]);
  }
  const plain = await serveModel('openai', [done]);
  const secure = await serveModel('openai', [{ status: 307, headers: { location: `${plain.url}/responses` } }], {
    tls,
  });
  const env = { ...secure.env, NODE_EXTRA_CA_CERTS: 'ca.crt' };
  const { result } = await run(['-m', secure.model, 'Go'], { box: sandbox({ 'ca.crt': ca }), env });
  expect([result.error?.message, plain.requests]).toEqual([expect.stringContaining('HTTP 307'), []]);
});
