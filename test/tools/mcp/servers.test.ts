import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Secrets } from '../../../src/core/secrets.ts';
import { HostEnvironment } from '../../../src/environment/host.ts';
import type { McpConfig } from '../../../src/options/config/schema.ts';
import { Failure } from '../../../src/protocol/failure.ts';
import { connectServers } from '../../../src/tools/mcp/servers.ts';
import type { ToolContext } from '../../../src/tools/tool.ts';
import { alive } from '../../support/alive.ts';

const EVERYTHING = resolve('node_modules/@modelcontextprotocol/server-everything/dist/index.js');
const RUN_SPAN = `00-${'a'.repeat(32)}-${'1'.repeat(16)}-01`;
const CALL_SPAN = `00-${'a'.repeat(32)}-${'2'.repeat(16)}-01`;
const KEY = 'sk-0123456789abcdefghijklmnop';
const PATIENT = { timeout: 30_000 };

/** Does the work with no span around it. */
const child = async (_facts, work) => ({ reason: 'completed' as const, value: await work() });

function scratch() {
  const dir = realpathSync(mkdtempSync(join(tmpdir(), 'mcp-')));
  onTestFinished(() => rmSync(dir, { recursive: true, force: true }));
  return dir;
}

function mock(behaviour: object = {}, config: Partial<McpConfig> = {}) {
  const log = join(scratch(), 'log');
  const command = [process.execPath, resolve('test/support/mcp-server.mjs'), JSON.stringify({ log, ...behaviour })];
  const lines = () =>
    existsSync(log)
      ? readFileSync(log, 'utf8')
          .trim()
          .split('\n')
          .map((line) => JSON.parse(line))
      : [];
  return {
    log,
    command,
    config: { type: 'local', command, ...config } as McpConfig,
    pids: (): number[] => lines().flatMap((line) => line.pid ?? []),
    got: (method: string) => lines().filter((line) => line.method === method),
  };
}

async function connect(
  configs: Record<string, McpConfig>,
  signal = new AbortController().signal,
  { dir = scratch(), env = {} } = {},
) {
  const warnings: string[] = [];
  const secrets = new Secrets();
  secrets.add(KEY);
  const environment = new HostEnvironment(dir, { PATH: process.env.PATH, INHERITED: 'yes', ...env }, secrets);
  onTestFinished(() => environment.close());
  const servers = await connectServers(configs, {
    environment,
    signal,
    traceContext: { traceparent: RUN_SPAN },
    child,
    reserved: ['read', 'm_taken'],
    warn: (message) => warnings.push(message),
    secrets,
  });
  onTestFinished(() => servers.close());
  const tool = (name: string) => servers.tools.find((found) => found.name === name)!;
  const call = async (name: string, input: unknown = {}, stop = new AbortController().signal) =>
    tool(name).run(tool(name).parse(input), {
      traceContext: { traceparent: CALL_SPAN },
      child,
      signal: stop,
      secrets,
    } as unknown as ToolContext);
  return { tools: servers.tools, close: () => servers.close(), warnings, tool, call };
}

async function everythingOverHttp(port = 0) {
  const args = ['-r', resolve('test/support/mcp-loopback.cjs'), EVERYTHING, 'streamableHttp'];
  const child = spawn(process.execPath, args, { env: { PORT: String(port) } });
  onTestFinished(() => void child.kill('SIGKILL'));
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output += chunk));
  const found = Number((await vi.waitUntil(() => /port (\d+)/.exec(output), PATIENT))[1]);
  const kill = () => (child.kill('SIGKILL'), once(child, 'exit'));
  return {
    port: found,
    kill,
    output: () => output,
    config: { type: 'remote', url: `http://127.0.0.1:${found}/mcp` } as const,
  };
}

async function httpServer(listener: RequestListener) {
  const server = createServer(listener).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}/mcp`;
}

const failure = (reason: string, message: RegExp) => ({ reason, message: expect.stringMatching(message) });

describe('server-everything', () => {
  async function exercise({ call, tool }: Awaited<ReturnType<typeof connect>>) {
    expect((await call('e_echo', { message: 'héllo 🌍' })).output).toBe('Echo: héllo 🌍');
    expect(tool('e_echo')).toMatchObject({ server: 'e', permission: 'e_echo', sideEffects: true, parallel: true });
    expect(tool('e_echo').parameters).toMatchObject({ type: 'object', required: ['message'] });
    expect(tool('e_toggle-simulated-logging').parallel).toBe(false);
    expect((await call('e_get-tiny-image')).media).toEqual([
      { mediaType: 'image/png', data: expect.stringMatching(/^iVBOR/) },
    ]);
    expect((await call('e_get-resource-links', { count: 1 })).output).toContain('[link to demo://');
    expect((await call('e_get-resource-reference', { resourceType: 'Text', resourceId: 1 })).output).toContain(
      'plaintext',
    );
    expect(JSON.parse((await call('e_get-structured-content', { location: 'Chicago' })).output)).toHaveProperty(
      'humidity',
    );
    await expect(call('e_get-sum', { a: 'one' })).rejects.toMatchObject(failure('tool_error', /number/));
  }

  test('works over stdio, with a tool that runs only as a task', async () => {
    const command = [process.execPath, EVERYTHING, 'stdio'];
    const servers = await connect({ e: { type: 'local', command, environment: { OWN: 'set' } } });
    const task = servers.call('e_simulate-research-query', { topic: 'otters' });
    await exercise(servers);
    const env = JSON.parse((await servers.call('e_get-env')).output);
    expect(env).toMatchObject({ INHERITED: 'yes', OWN: 'set', TRACEPARENT: RUN_SPAN });
    expect(env).not.toHaveProperty('HOME');
    expect((await task).output).toContain('otters');
  });

  test('works over HTTP, survives a restart of the server, and ends its session', async () => {
    const first = await everythingOverHttp();
    const servers = await connect({ e: first.config });
    await exercise(servers);
    await first.kill();
    const second = await everythingOverHttp(first.port);
    await expect(servers.call('e_echo', { message: 'a' })).rejects.toMatchObject(failure('tool_error', /not repeated/));
    expect((await servers.call('e_echo', { message: 'b' })).output).toBe('Echo: b');
    await servers.close();
    await vi.waitFor(() => expect(second.output()).toContain('session termination request'), PATIENT);
  });
});

describe('starting', () => {
  test('a server that exits at once fails the run with its last words, and the others are closed', async () => {
    const other = mock({ delay: 600_000 });
    const script = `until [ -s "$0" ]; do sleep 0.02; done; echo 'no such token' >&2; exit 5`;
    await expect(
      connect({ bad: { type: 'local', command: ['sh', '-c', script, other.log] }, other: other.config }),
    ).rejects.toMatchObject(
      failure('setup_failed', /bad did not start: it exited with code 5[^]*no such token[^]*optional/),
    );
    expect(other.pids().map(alive)).toEqual([false]);
  });

  test('an optional server that fails is a warning, a slow one is waited for, and a disabled one is not started', async () => {
    const off = mock({}, { enabled: false });
    const { tools, warnings } = await connect({
      slow: mock({ delay: 300 }).config,
      missing: { type: 'local', command: ['no-such-program'], optional: true },
      off: off.config,
    });
    expect(tools.map(({ name }) => name)).toEqual(['slow_do']);
    expect(warnings).toEqual([expect.stringMatching(/missing did not start.*no-such-program/)]);
    expect(off.pids()).toEqual([]);
  });

  test('servers start together, and their tools come in one order whichever is first', async () => {
    const second = mock({ tools: [{ name: 'z' }, { name: 'y' }] });
    const first = mock({ waitFor: second.log });
    const third = mock({ waitFor: first.log });
    const { tools } = await connect({ c: third.config, a: first.config, b: second.config });
    expect(tools.map(({ name }) => name)).toEqual(['a_do', 'b_y', 'b_z', 'c_do']);
  });

  test('a silent server is given up on', async () => {
    await expect(connect({ m: { type: 'local', command: ['sleep', '600'], timeout: 50 } })).rejects.toMatchObject(
      failure('setup_failed', /not ready in 50 ms \(mcp.m.timeout\)/),
    );
  });

  test('an abort while starting keeps its cause and leaves nothing running', async () => {
    const server = mock({ delay: 600_000 });
    const controller = new AbortController();
    const cause = new Failure('terminated', 'SIGTERM');
    const starting = connect({ m: server.config }, controller.signal);
    await vi.waitUntil(() => server.pids().length, PATIENT);
    controller.abort(cause);
    await expect(starting).rejects.toBe(cause);
    expect(server.pids().map(alive)).toEqual([false]);
  });

  test('a server that has no `initialize` is reached on the newer protocol', async () => {
    const { call } = await connect({
      m: { type: 'local', command: [process.execPath, resolve('test/support/mcp-modern.mjs')] },
    });
    expect((await call('m_shout', { text: 'hi' })).output).toBe('HI');
  });

  test('a remote server gets its headers, and its refusal is named', async () => {
    const url = await httpServer((request, response) =>
      response.writeHead(401).end(`bad ${String(request.headers['x-team'])}`),
    );
    await expect(connect({ m: { type: 'remote', url, headers: { 'x-team': 'blue' } } })).rejects.toMatchObject(
      failure('setup_failed', /HTTP 401.*bad blue/),
    );
  });

  test('a shell wrapper that ignores EOF and SIGTERM goes with its whole group', async () => {
    const server = mock({ stubborn: true });
    const { close } = await connect({
      m: { type: 'local', command: ['sh', '-c', '"$@"; sleep 600', 'sh', ...server.command] },
    });
    expect(server.pids().map(alive)).toEqual([true]);
    await close();
    await vi.waitFor(() => expect(server.pids().map(alive)).toEqual([false]), PATIENT);
  });
});

describe('calls', () => {
  test('awkward names over several pages are distinct and legal, and each reaches its own tool', async () => {
    const names = ['a.b', 'a_b', `${'x'.repeat(69)}1`, `${'x'.repeat(69)}2`, 'taken', '検索', '検査'];
    const odd = { inputSchema: { anyOf: [] }, outputSchema: { $ref: 'nowhere' }, description: null, annotations: 1 };
    const { tools, call } = await connect({ m: mock({ tools: names.map((name) => ({ name, ...odd })) }).config });
    const reached = await Promise.all(tools.map(async ({ name }) => (await call(name)).output));
    expect(reached.toSorted()).toEqual(names.toSorted());
    for (const { name } of tools) expect(name).toMatch(/^(?!m_taken$)m_[\w-]{1,62}$/);
    expect((await call('m_a_b')).output).toBe('a_b');
  });

  test('every kind of result reaches the model, and trace context reaches the server', async () => {
    const server = mock();
    const { call } = await connect({ m: server.config });
    const replying = (result: object) => call('m_do', { reply: { result } });
    const pdf = Buffer.from('%PDF-1.7').toString('base64');
    const content = [
      { type: 'audio', data: 'AAAA', mimeType: 'audio/wav' },
      { type: 'image', data: 'AAAA', mimeType: 'image/png' },
      { type: 'resource', resource: { uri: 'file:///a.pdf', blob: pdf } },
    ];
    expect(await replying({ content, structuredContent: { n: 1 } })).toEqual({
      output: [
        '[audio, audio/wav, 3 bytes: cannot be shown]',
        '[image, image/png, 3 bytes: cannot be shown]',
        '[file:///a.pdf, unknown type, 8 bytes: attached]',
        '{"n":1}',
      ].join('\n'),
      media: [{ mediaType: 'application/pdf', data: pdf }],
    });
    expect(await replying({ content: [] })).toEqual({ output: '(no output)' });
    expect((await call('m_do', { size: 12e6 })).output).toMatch(/^x{51200}\n\[Cut after/);
    await expect(replying({ isError: true, content: [{ type: 'text', text: 'no row' }] })).rejects.toMatchObject(
      failure('tool_error', /^no row$/),
    );
    await expect(call('m_do', { reply: { error: { code: -32_602, message: 'id is needed' } } })).rejects.toMatchObject(
      failure('tool_invalid_input', /id is needed/),
    );
    await expect(call('m_do', [])).rejects.toMatchObject(failure('tool_invalid_input', /JSON object/));
    expect(server.got('tools/call')[0].params['_meta']).toEqual({ traceparent: CALL_SPAN });
    await expect(call('m_do', { size: 2 ** 26 })).rejects.toMatchObject(failure('tool_error', /more than 64 MiB/));
  });

  test('a timeout and an abort each cancel the call, and the server goes on', async () => {
    const server = mock();
    const { call } = await connect({ m: server.config });
    const controller = new AbortController();
    const cause = new Failure('interrupted', 'SIGINT');
    const aborted = call('m_do', { hang: true }, controller.signal);
    await vi.waitUntil(() => server.got('tools/call').length, PATIENT);
    controller.abort(cause);
    await expect(aborted).rejects.toBe(cause);
    // Set only now, since it also limits the start.
    server.config.timeout = 30;
    await expect(call('m_do', { hang: true })).rejects.toMatchObject(failure('tool_timeout', /30 ms/));
    server.config.timeout = 0;
    expect((await call('m_do')).output).toBe('do');
    const ids = server.got('tools/call').map(({ id }) => id);
    expect(server.got('notifications/cancelled').map(({ params }) => params.requestId)).toEqual(ids.slice(0, 2));
  });
});

describe('a server that dies', () => {
  test('is restarted once for all the calls in flight, and none is repeated', async () => {
    const server = mock();
    const { call } = await connect({ m: server.config });
    const results = await Promise.allSettled([call('m_do', { hang: true }), call('m_do', { die: true })]);
    const reason = failure('tool_error', /exited with code 7.*outcome is unknown/);
    expect(results).toMatchObject([{ reason }, { reason }]);
    expect((await call('m_do')).output).toBe('do');
    expect(server.pids().map(alive)).toEqual([false, true]);
    expect(server.got('tools/call')).toHaveLength(3);

    process.kill(server.pids()[1]!, 'SIGKILL');
    await vi.waitUntil(() => !existsSync(`/proc/${server.pids()[1]}`) && !alive(server.pids()[1]!), PATIENT);
    expect((await call('m_do')).output).toBe('do');
  });

  test.each([
    [false, 'lost'],
    [true, 'tool_error'],
  ])('and does not come back, with optional %s, is %s', async (optional, reason) => {
    const server = mock({ once: join(scratch(), 'started') }, { optional });
    const { call } = await connect({ m: server.config });
    await expect(call('m_do', { die: true })).rejects.toMatchObject(
      failure(reason, /restart failed[^]*database is locked/),
    );
    await expect(call('m_do')).rejects.toMatchObject({ reason });
    expect(server.pids()).toHaveLength(2);
  });

  test('behind HTTP in the middle of an answer is lost at once, but a 503 is only a failed call', async () => {
    const down = join(scratch(), 'down');
    const url = await httpServer(async (request, response) => {
      if (existsSync(down)) return request.destroy();
      const { id, method, params } = JSON.parse(Buffer.concat(await request.toArray()).toString() || '{}');
      if (id === undefined) return response.writeHead(request.method === 'POST' ? 202 : 405).end();
      if (params.arguments?.busy) return response.writeHead(503).end('busy');
      response.writeHead(200, { 'content-type': 'text/event-stream' });
      if (method === 'tools/call')
        return response.write(': working\n\n', () => (writeFileSync(down, ''), response.destroy()));
      const result = { ...params, serverInfo: params.clientInfo, capabilities: { tools: {} }, tools: [{ name: 'do' }] };
      return response.end(`data: ${JSON.stringify({ jsonrpc: '2.0', id, result })}\n\n`);
    });
    const { call } = await connect({ m: { type: 'remote', url } });
    await expect(call('m_do', { busy: true })).rejects.toMatchObject(failure('tool_error', /HTTP 503/));
    await expect(call('m_do')).rejects.toMatchObject(failure('lost', /restart failed/));
  });
});

test('a key is masked before a result, an error or the end of stderr is cut', async () => {
  const { call } = await connect({ m: mock().config });
  const across = (length: number) => `${'a'.repeat(length - 20)}${KEY}${'b'.repeat(99)}`;
  const content = [{ type: 'text', text: across(51_200) }];
  expect((await call('m_do', { reply: { result: { content } } })).output).toContain('a[masked]b');
  await expect(call('m_do', { reply: { result: { content, isError: true } } })).rejects.toThrow('a[masked]b');
  await expect(call('m_do', { reply: { error: { code: 1, message: across(2000) } } })).rejects.toThrow('a[masked]b');
  const command = ['sh', '-c', 'printf %s "$0" >&2', `${KEY}${'b'.repeat(1980)}`];
  await expect(connect({ m: { type: 'local', command } })).rejects.toThrow('\n[masked]b');
});

test('a reply over HTTP that never ends is cut off, and a long stream of small events is not', async () => {
  const url = await httpServer(async (request, response) => {
    const { id, params } = JSON.parse(Buffer.concat(await request.toArray()).toString() || '{}');
    if (id === undefined) return void response.writeHead(request.method === 'POST' ? 202 : 405).end();
    const { status = 200, type = 'text/event-stream', end = '', pieces = 0 } = params?.arguments ?? {};
    response.writeHead(status, { 'content-type': type });
    for (let sent = 0; sent < pieces && !response.destroyed; sent++) {
      await new Promise((done) => response.write(`:${'x'.repeat(2 ** 20)}${end}`, done));
    }
    const result = {
      ...params,
      serverInfo: params?.clientInfo,
      capabilities: { tools: {} },
      tools: [{ name: 'do' }],
      content: [],
    };
    response.end(`data: ${JSON.stringify({ jsonrpc: '2.0', id, result })}\n\n`);
  });
  const { call } = await connect({ m: { type: 'remote', url } });
  for (const reply of [{}, { type: 'application/json', end: '\n\n' }, { status: 500, end: '\n\n' }]) {
    await expect(call('m_do', { ...reply, pieces: 1e9 })).rejects.toMatchObject(
      failure('tool_error', /more than 64 MiB/),
    );
  }
  expect((await call('m_do', { pieces: 70, end: '\n\n' })).output).toBe('(no output)');
});

test.each(['.', '', ':/nowhere', 'bin:'])('the PATH %j does not find a server in the workspace', async (PATH) => {
  const dir = scratch();
  writeFileSync(join(dir, 'server'), '#!/bin/sh\n: > ran\n', { mode: 0o755 });
  const starting = connect({ m: { type: 'local', command: ['server'] } }, undefined, { dir, env: { PATH } });
  await expect(starting).rejects.toThrow('ENOENT');
  expect(existsSync(join(dir, 'ran'))).toBe(false);
});

test.each([
  ['has more tools', { result: { tools: [{ name: 'late' }] } }, ['m_do', 'm_late']],
  ['starts again', { result: { tools: [{ name: 'do' }], nextCursor: '' } }, ['m_do']],
  ['is refused', { error: { code: -32602, message: 'bad cursor' } }, ['m_do']],
])('an empty cursor is followed, to a page that %s', async (_what, emptyCursor, names) => {
  const { tools } = await connect({ m: mock({ lastCursor: '', emptyCursor }).config });
  expect(tools.map(({ name }) => name)).toEqual(names);
});

describe('a result', () => {
  const text = (value: unknown) => ({ type: 'text', text: value });
  const png = Buffer.concat([Buffer.from('89504e470d0a1a0a', 'hex'), Buffer.alloc(300, 7)]).toString('base64');
  const image = { type: 'image', data: png, mimeType: 'image/png' };
  const attached = '[image, image/png, 308 bytes: attached]';
  const file = 'a line of the file, which is "quoted"\nand a second line';
  const replier = async () => {
    const { call } = await connect({ m: mock().config });
    return (result: object) => call('m_do', { reply: { result } });
  };

  test('with structured content reaches the model once, and loses nothing', async () => {
    const replying = await replier();
    const cases: [content: object[], structuredContent: unknown, output: string][] = [
      [[text(file)], { content: file }, file],
      [[text(file)], { content: [text(file)] }, file],
      [
        [text('{"id": "\\u00e9"}'), text('{"id": 2.0}')],
        { result: [{ id: 'é' }, { id: 2 }] },
        '{"id": "\\u00e9"}\n{"id": 2.0}',
      ],
      [[text('It is 22 degrees, cloudy')], { degrees: 22, sky: 'cloudy' }, 'It is 22 degrees, cloudy'],
      [[image], { content: [image] }, attached],
      [[text('Found 1 issue')], { ids: [41] }, 'Found 1 issue\n{"ids":[41]}'],
      [[text('Searched')], { ids: [] }, 'Searched\n{"ids":[]}'],
      [[text(file)], { file, size: 54 }, `${file}\n{"file":"[as above]","size":54}`],
      [[image], { png, width: 9 }, `${attached}\n{"png":"[as above]","width":9}`],
      [[], { shot: `data:image/png;base64,${png}` }, '{"shot":"[file, image/png, 308 bytes: attached]"}'],
    ];
    for (const [content, structuredContent, output] of cases) {
      const result = await replying({ content, structuredContent });
      expect.soft(result.output).toBe(output);
      expect.soft(result.media ?? []).toHaveLength(output.includes('attached') ? 1 : 0);
    }
  });

  test('that bends the specification still gives its text', async () => {
    const replying = await replier();
    const cases: [result: object, output: string][] = [
      [{ content: 'plain' }, 'plain'],
      [{ content: text('alone') }, 'alone'],
      [{ content: ['bare', { text: 'untyped' }, null, text(7), text({ a: 1 })] }, 'bare\nuntyped\n7\n{"a":1}'],
      [{ content: [{ ...text('ok'), annotations: null }], isError: null, structuredContent: null }, 'ok'],
      [{ content: [text('ok'), { type: 'json', json: [1] }] }, 'ok\n{"type":"json","json":[1]}'],
      [{ content: [{ type: 'image', data: png }] }, '[image, unknown type, 308 bytes: attached]'],
      [{ content: [{ type: 'resource', resource: { text: 'body' } }] }, '[resource]\nbody'],
      [{ content: [{ type: 'resource_link', uri: 'file:///a' }] }, '[link to file:///a]'],
      [{ content: null, structuredContent: [1, 2] }, '[1,2]'],
      [{ toolResult: 'from 2024' }, '{"toolResult":"from 2024"}'],
    ];
    for (const [result, output] of cases) expect.soft(await replying(result).catch(String)).toMatchObject({ output });
    await expect(replying({ content: 'no row', isError: 'true' })).rejects.toMatchObject(
      failure('tool_error', /^no row$/),
    );
  });
});
