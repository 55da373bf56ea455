import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Readable, Writable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import * as sdk from '@agentclientprotocol/sdk/experimental/v2/unstable';
import { expect, onTestFinished, test, vi } from 'vitest';
import { sessionOf, spawnAcp, startAcp, textOf } from '../support/acp-client.ts';
import { collector, mirrors } from '../support/collector.ts';
import { sandbox } from '../support/sandbox.ts';
import { inProcess } from '../support/trial.ts';
import { checked, parseEvents, program, serveModel } from '../support/truerun.ts';
import { calling, hang, mcpServer } from './rig.ts';

test.each([2, 1] as const)(
  'v%i: malformed frames and unknown methods get errors, and the connection lives on',
  async (version) => {
    const acp = spawnAcp({ version, args: ['-m', 'script/demo', '--agent', 'nope'] });
    expect((await acp.request('session/list', {})).error.code).toBe(-32600);
    expect((await acp.request('initialize', { protocolVersion: 0 })).error.code).toBe(-32022);
    await acp.call('initialize', { protocolVersion: version, info: { name: 'test', version: '1' } });
    const lines = { '{"jsonrpc":': -32700, '\0\u{fffd}': -32700, '[]': -32600, '7': -32600, '{"method":7}': -32600 };
    for (const [line, code] of Object.entries(lines)) {
      const answer = acp.until(() => true, acp.frames.length);
      acp.child.stdin.write(`\r\n${line}\r\n`);
      expect(await answer).toMatchObject({ id: null, error: { code } });
    }
    expect((await acp.request('no/such', {})).error.code).toBe(-32601);
    expect((await acp.request('session/prompt', { sessionId: 7 })).error.code).toBe(-32602);
    acp.send({ method: 'session/cancel', params: { sessionId: 'nope' } });
    const { error } = await acp.request('session/new', { cwd: acp.box.dir, mcpServers: [] });
    expect(error).toEqual({ code: -32602, message: expect.stringContaining('There is no agent "nope"') });
    expect(await acp.call('session/list', {})).toEqual({ sessions: [] });
    expect(await acp.end()).toEqual({ code: 0, stderr: '' });
  },
);

test.each([
  ['stdin closes', 0, 'cancelled'],
  ['SIGTERM comes', 143, 'terminated'],
] as const)(
  'when %s, work is stopped, the session is stored, and nothing is left running',
  async (_how, code, reason) => {
    const command = 'echo $$ > pid; exec sleep 600';
    const server = await serveModel('google', [
      { text: 'Starting', ...calling('bash', { command, background: true }) },
      hang,
    ]);
    const launch = { box: sandbox(), env: server.env, args: ['-m', server.model, '--allow', 'bash'] };
    const otlp = await collector();
    const acp = await startAcp({
      ...launch,
      env: { ...launch.env, ...otlp.env, OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json' },
      args: [...launch.args, '--events', 'events'],
    });
    const s = await acp.open({ mcpServers: [mcpServer(2, { log: 'log' })] });
    void s.submit('Go');
    await s.sees((update) => update.content?.text === 'Thinking');
    await vi.waitFor(() => expect(acp.box.read('pid')).toMatch(/\d\n/), 20_000);
    if (code === 0) acp.child.stdin.end();
    else acp.child.kill('SIGTERM');
    expect(await acp.done).toEqual({ code, stderr: '' });
    if (code !== 0)
      expect(s.updates().filter((update) => update.stopReason)).toMatchObject([{ stopReason: 'cancelled' }]);

    const pids = [Number(acp.box.read('pid')), JSON.parse(acp.box.read('log').split('\n')[0]!).pid];
    for (const pid of pids) await vi.waitFor(() => expect(() => process.kill(pid, 0)).toThrow('ESRCH'), 30_000);
    const { events, all } = checked(parseEvents(acp.box.read('events')));
    expect(otlp.spans()).toEqual(mirrors(events));
    const ends = all('invocation_complete');
    expect(ends.map((end) => end.terminalReason)).toEqual([reason, reason]);
    expect(textOf((await sessionOf(await startAcp(launch), s.sessionId).resume(true)).updates)).toBe('Starting');
  },
);

test('a client that stops reading holds the work up, and then gets every word', async () => {
  const words = Array.from({ length: 1500 }, (_, at) => `${at} `.padEnd(1000, '.'));
  const server = await serveModel('openai-compatible', [
    { text: words, ...calling('write', { filePath: 'after', content: '' }) },
    {},
  ]);
  const acp = await startAcp({ version: 1, env: server.env, args: ['-m', server.model] });
  const s = await acp.open();
  acp.lines.pause();
  const turn = s.turn('Go');
  await vi.waitFor(() => expect(server.requests.length).toBe(1), 20_000);
  await sleep(1000);
  expect(existsSync(`${acp.box.dir}/after`)).toBe(false);
  acp.lines.resume();
  expect((await turn).text === words.join('')).toBe(true);
  expect(acp.box.read('after')).toBe('');
});

test('sessions come in pages, and a v1 client that asks gets children, compactions and notices', async () => {
  const task = calling('task', { description: 'Dig', prompt: 'Dig in', subagent_type: 'explore' });
  const server = await serveModel('openai', [{ status: 500 }, task, { status: 400 }, { text: 'Done' }]);
  const capabilities = { subagents: {}, session: { compaction: {}, notices: {} } };
  const acp = await startAcp({ version: 1, capabilities, env: server.env, args: ['-m', server.model] });
  const s = await acp.open();
  await s.turn('Go');
  await s.turn('/compact');
  const seen = s.updates().map((update) => update.sessionUpdate);
  expect(seen).toEqual(expect.arrayContaining(['notice', 'subagent_update', 'compaction_update']));

  await Promise.all(Array.from({ length: 100 }, () => acp.open()));
  const first = await acp.call('session/list', {});
  expect(first.sessions.length).toBe(100);
  expect(await acp.call('session/list', { cursor: first.nextCursor })).toEqual({
    sessions: [expect.objectContaining({ sessionId: s.sessionId })],
  });
  expect((await acp.request('session/list', { cursor: 'nope' })).error.code).toBe(-32602);
});

test("the SDK's own v2 client reads a turn", async () => {
  const server = await serveModel('openai', [{ text: 'Cut', end: 'reset' }, { text: ['Hello, ', 'editor'] }]);
  const box = sandbox();
  const child = spawn(process.execPath, [program, 'acp', '-m', server.model], { env: { ...box.env, ...server.env } });
  onTestFinished(() => void child.kill());
  const stream = sdk.ndJsonStream(
    Writable.toWeb(child.stdin),
    Readable.toWeb(child.stdout) as ReadableStream<Uint8Array>,
  );
  const text = await sdk.client({ name: 'test' }).connectWith(stream, async (agent) => {
    await agent.request('initialize', { protocolVersion: 2, info: { name: 'test', version: '1' } });
    const session = await agent.buildSession(box.dir).start();
    await session.prompt('Hi');
    return session.readTextUntilIdle();
  });
  expect(text).toBe('Hello, editor');
});

test('a client that closes its end ends the process, which says why', async () => {
  const acp = await startAcp();
  acp.child.stdout.destroy();
  acp.send({ id: 9, method: 'session/list', params: {} });
  expect(await acp.done).toEqual({ code: 1, stderr: expect.stringContaining('its reader closed it') });
});

test("a client's HTTP server gets its headers, and a background call that runs out of time is told to the model", async () => {
  let authorization: string | undefined;
  const mcp = createServer((request, response) => {
    ({ authorization } = request.headers);
    response.writeHead(403).end();
  });
  await once(mcp.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => mcp.close().closeAllConnections());
  const server = await serveModel('openai', [calling('bash', { command: 'sleep 600', background: true }), {}]);
  const acp = await startAcp({ env: server.env, args: ['-m', server.model, '--allow', 'bash', '--timeout', '3s'] });
  const url = `http://127.0.0.1:${(mcp.address() as AddressInfo).port}/mcp`;
  const headers = [{ name: 'Authorization', value: 'Bearer web-token-0123' }];
  const s = await acp.open({ mcpServers: [{ type: 'http', name: 'web', url, headers }] });
  expect((await s.turn('Go')).error.code).toBe(-32603);
  expect(authorization).toBe('Bearer web-token-0123');

  await s.resume(false);
  await s.turn('Go');
  await s.sees((update) => update.status === 'failed');
  await s.turn('And?');
  expect(server.requests.at(-1)!.raw).toContain('Background call bash failed');
});

test('-c passes over a session that was only opened, and a resume tells of background work that was lost', async () => {
  const job = calling('bash', { command: 'sleep 600', background: true });
  const server = await serveModel('openai-compatible', [job, { text: 'Done.' }]);
  const box = sandbox();
  const options = { model: server.model, dir: box.dir, env: { ...box.env, ...server.env } };
  const { sessionID } = (await inProcess({ ...options, allow: ['bash'] })).result;
  const acp = await startAcp({ version: 2, box, env: server.env, args: ['-m', server.model] });
  await acp.call('session/resume', { sessionId: sessionID, cwd: box.dir });
  await sessionOf(acp, sessionID!).turn('Go on');
  expect(server.requests.at(-1)!.raw).toContain('ended with the run that started it');
  await acp.open({ cwd: box.dir });
  await acp.end();
  expect((await inProcess({ ...options, continue: true })).result.sessionID).toBe(sessionID);
});
