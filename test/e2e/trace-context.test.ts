// What a run passes on of its caller's trace, and what the trace shows of MCP servers.
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join, resolve } from 'node:path';
import { json } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { collector, mirrors } from '../support/collector.ts';
import { wires } from '../support/model-server.ts';
import { sandbox } from '../support/sandbox.ts';
import { play } from '../support/truerun.ts';
import { call, config, done, together } from '../support/turns.ts';
import { playWrapped } from '../support/wrap.ts';

const traceID = 'a'.repeat(32);
const under = ({ spanID }: { spanID: string }) => `00-${traceID}-${spanID}-01`;
const caller = { TRACEPARENT: under({ spanID: 'b'.repeat(16) }), TRACESTATE: 'shop=1,cdn=x', BAGGAGE: 'user=ann' };
const traceHeaders = ({ headers: { traceparent, tracestate, baggage } }: any) => ({ traceparent, tracestate, baggage });
const local = (behaviour: object, more = {}) => ({
  type: 'local',
  command: [process.execPath, resolve('test/support/mcp-server.mjs'), JSON.stringify(behaviour)],
  ...more,
});

/** A remote MCP server with the one tool `do`. */
async function serveMcp() {
  const messages: any[] = [];
  const server = createServer(async (request, response) => {
    if (request.method !== 'POST') return void response.writeHead(405).end();
    const message: any = await json(request);
    messages.push(message);
    const result = {
      initialize: {
        protocolVersion: '2025-06-18',
        capabilities: { tools: {} },
        serverInfo: { name: 'far', version: '1' },
      },
      'tools/list': { tools: [{ name: 'do' }] },
      'tools/call': { content: [] },
    }[message.method as string];
    response.writeHead(result ? 200 : 202, { 'content-type': 'application/json', 'mcp-session-id': 'session-1' });
    response.end(result && JSON.stringify({ jsonrpc: '2.0', id: message.id, result }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const { port } = server.address() as AddressInfo;
  return { messages, port, config: { type: 'remote', url: `http://127.0.0.1:${port}/mcp` } };
}

test.each(wires)("a request to %s names its attempt's span, and nothing else of the caller's context", async (wire) => {
  const { requests, all } = await play(wire, [{ status: 500, headers: { 'retry-after-ms': '1' } }, done], [], {
    env: caller,
  });
  expect(requests.map(traceHeaders)).toEqual(all('step_start').map((start) => ({ traceparent: under(start) })));
});

test("so does a wrapped program's, whatever the program sends", async () => {
  const headers = { traceparent: caller.TRACEPARENT, tracestate: caller.TRACESTATE, baggage: caller.BAGGAGE };
  const { requests, all } = await playWrapped('anthropic', [done], [{ headers }], [], { env: caller });
  expect(requests.map(traceHeaders)).toEqual([{ traceparent: under(all('step_start')[0]!) }]);
});

test('with no caller, a provider gets traceparent only if the trace is exported', async () => {
  const otlp = await collector();
  const [plain, exported] = await Promise.all([{}, otlp.env].map((env) => play('anthropic', [done], [], { env })));
  expect(traceHeaders(plain!.requests[0])).toEqual({});
  expect(exported!.requests[0]!.headers.traceparent).toContain(exported!.result.traceID);
});

test('MCP servers start in spans, calls have mcp attributes, and only a local server gets the baggage', async () => {
  const [otlp, far, box] = [await collector(), await serveMcp(), sandbox()];
  const mcp = { near: local({ log: join(box.dir, 'log') }), far: far.config };
  const turns = [together(call('near_do'), call('far_do')), done];
  const env = { ...caller, ...otlp.env, ...config({ mcp }) };
  const { all, events, result, stdout } = await play('anthropic', turns, [], { box, env });

  const start = (name: string) => all('mcp_complete').find(({ server }) => server === name)!;
  expect(start('near')).toMatchObject({
    terminalReason: 'completed',
    span: { name: 'start_mcp_server near', parentSpanID: result.spanID },
  });
  const [nearCall, farCall] = all('tool_use');
  const remote = { 'mcp.session.id': 'session-1', 'mcp.protocol.version': '2025-06-18', 'server.port': far.port };
  expect(start('far').span.attributes).toMatchObject(remote);
  expect(farCall!.span.attributes).toMatchObject({
    ...remote,
    'mcp.method.name': 'tools/call',
    'network.transport': 'tcp',
  });
  expect(nearCall!.span.attributes).toMatchObject({ 'truerun.mcp.server': 'near', 'network.transport': 'pipe' });

  const near = box
    .read('log')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  const meta = (messages: any[]) => messages.find(({ method }) => method === 'tools/call').params['_meta'];
  expect(meta(near)).toEqual({ traceparent: under(nearCall!), tracestate: caller.TRACESTATE, baggage: caller.BAGGAGE });
  expect(meta(far.messages)).toEqual({ traceparent: under(farCall!), tracestate: caller.TRACESTATE });
  expect(otlp.spans()).toEqual(mirrors(events));
  expect(new Set(otlp.rawSpans().map(({ traceState }) => traceState))).toEqual(new Set([caller.TRACESTATE]));
  expect(stdout + otlp.bytes().toString()).not.toContain(caller.BAGGAGE);
});

test('the span of a server that does not start has failed, and one that was stopped for it is abandoned', async () => {
  const box = sandbox({ taken: '' });
  const mcp = { bad: local({ once: join(box.dir, 'taken') }), slow: local({ waitFor: join(box.dir, 'never') }) };
  const { all, result } = await play('anthropic', [done], [], { box, env: config({ mcp }) });
  expect(result.terminalReason).toBe('setup_failed');
  expect(all('mcp_complete').map(({ server, terminalReason }) => [server, terminalReason])).toEqual([
    ['bad', 'setup_failed'],
    ['slow', 'abandoned'],
  ]);
});

test('a restart is a span beneath the call that needed it', async () => {
  const { all } = await play('anthropic', [call('near_do', { die: true }), done], [], {
    env: config({ mcp: { near: local({}) } }),
  });
  expect(all('mcp_complete')[1]).toMatchObject({
    terminalReason: 'completed',
    span: { parentSpanID: all('tool_use')[0]!.spanID },
  });
});

test('a tracestate without a parent, and baggage that could not be a header, are not passed on', async () => {
  const box = sandbox();
  const mcp = { near: local({ log: join(box.dir, 'log') }) };
  const env = { TRACESTATE: 'shop=1', BAGGAGE: 'user=a\nb', ...config({ mcp }) };
  await play('anthropic', [call('near_do'), done], [], { box, env });
  expect(box.read('log')).toContain('traceparent');
  expect(box.read('log')).not.toMatch(/tracestate|baggage/);
});
