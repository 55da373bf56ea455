import { spawn } from 'node:child_process';
import { resolve } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { apiKey } from '../support/model-server.ts';
import { play } from '../support/truerun.ts';
import { call, config, done, resultsIn, survivors, together } from '../support/turns.ts';

const EVERYTHING = resolve('node_modules/@modelcontextprotocol/server-everything/dist/index.js');
const mock = (behaviour: object, more = {}) => ({
  type: 'local',
  command: [process.execPath, resolve('test/support/mcp-server.mjs'), JSON.stringify(behaviour)],
  ...more,
});

test('server-everything works over stdio and over HTTP', async () => {
  const http = spawn(process.execPath, ['-r', resolve('test/support/mcp-loopback.cjs'), EVERYTHING, 'streamableHttp'], {
    env: { PORT: '0' },
  });
  onTestFinished(() => void http.kill('SIGKILL'));
  let log = '';
  http.stderr.on('data', (chunk) => (log += chunk));
  const [, port] = await vi.waitUntil(() => /port ([1-9]\d*)/.exec(log), 30_000);
  const mcp = {
    near: { type: 'local', command: [process.execPath, EVERYTHING, 'stdio'] },
    far: { type: 'remote', url: `http://127.0.0.1:${port}/mcp` },
  };
  const uses = (server: string) =>
    together(
      call(`${server}_echo`, { message: '🌍' }),
      call(`${server}_get-tiny-image`),
      call(`${server}_get-sum`, { a: 'one' }),
    );
  const { result, all, requests, box } = await play(
    'google',
    [together(uses('near'), uses('far'), call('near_get-env')), done],
    [],
    { env: config({ mcp }) },
  );

  expect(result).toMatchObject({ exitCode: 0, sideEffects: true });
  expect(all('tool_catalog')[0]!.tools).toContainEqual({ name: 'far_echo', source: 'mcp', server: 'far' });
  const expected = [/^Echo: 🌍$/, /image/, /number/];
  expect(resultsIn(requests[1])).toEqual([...expected, ...expected, /PATH/].map((text) => expect.stringMatching(text)));
  expect(resultsIn(requests[1]).at(-1)).not.toMatch(new RegExp(`API_KEY|masked|${apiKey}`));
  expect(requests[1]!.raw.match(/"iVBOR/g)).toHaveLength(2);
  expect(survivors(box)).toEqual([]);
});

test('a slow server is waited for, awkward names each reach their own tool, and a call carries its span', async () => {
  const names = ['a.b', 'a_b', 'x'.repeat(70), `${'x'.repeat(69)}y`, 'é'];
  const mcp = { s: mock({ tools: names.map((name) => ({ name })), delay: 300, log: 'log' }) };
  const { all, requests, box } = await play(
    'anthropic',
    ({ tools }, index) =>
      index > 0 ? done : together(...tools.filter((name) => name.startsWith('s_')).map((name) => call(name))),
    [],
    { env: config({ mcp }) },
  );
  expect(requests[0]!.tools.filter((name) => !/^[\w-]{1,64}$/.test(name))).toEqual([]);
  expect(resultsIn(requests[1]).toSorted()).toEqual(names.toSorted());
  for (const { traceID, spanID } of all('tool_use')) expect(box.read('log')).toContain(`00-${traceID}-${spanID}-01`);
});

test('a server that exits at once fails the run before any request, unless it is optional', async () => {
  const dead = { type: 'local', command: ['sh', '-c', 'echo no token >&2; exit 5'] };
  const failed = await play('openai', [done], [], { env: config({ mcp: { dead, other: mock({}) } }) });
  expect(failed.all('invocation_error')).toMatchObject([
    { phase: 'bootstrap', message: expect.stringContaining('no token') },
  ]);
  expect([failed.code, failed.requests, survivors(failed.box)]).toEqual([1, [], []]);

  const env = config({ mcp: { 'dead.one': { ...dead, optional: true } } });
  const spared = await play('openai', [done], ['--tools', 'read,dead_one_search'], { env });
  expect([spared.code, spared.all('warning').length, spared.requests[0]!.tools]).toEqual([0, 1, ['read', 'give_up']]);
});

test('a call that hangs times out, and a server that dies for good loses the run', async () => {
  const turns = [call('s_do', { hang: true }), call('s_do', { die: true }), call('s_do'), done];
  const { result, all } = await play('openai', turns, [], {
    env: config({ mcp: { s: mock({ once: 'started' }, { timeout: '2s' }) } }),
  });
  expect(all('tool_use')[0]!.terminalReason).toBe('tool_timeout');
  expect(result).toMatchObject({ terminalReason: 'lost', exitCode: 75, sideEffects: true });
});
