import { spawn } from 'node:child_process';
import { once } from 'node:events';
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

async function serveEverything(transport: 'streamableHttp' | 'sse') {
  const http = spawn(process.execPath, ['-r', resolve('test/support/mcp-loopback.cjs'), EVERYTHING, transport], {
    env: { PORT: '0' },
  });
  onTestFinished(() => void http.kill('SIGKILL'));
  let log = '';
  http.stderr.on('data', (chunk) => (log += chunk));
  const [, port] = await vi.waitUntil(() => /port ([1-9]\d*)/.exec(log), 30_000);
  return { port, http };
}

test('server-everything works over stdio and over HTTP', async () => {
  const { port } = await serveEverything('streamableHttp');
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

test('the older SSE transport is used when it is named or is all that a server has, and its loss is noticed', async () => {
  const { port, http } = await serveEverything('sse');
  const url = `http://127.0.0.1:${port}/sse`;
  const echo = (server: string) => call(`${server}_echo`, { message: server });
  const { result, requests } = await play(
    'anthropic',
    async ({ messages }) => {
      if (messages.length === 1) return together(echo('named'), echo('found'));
      http.kill('SIGKILL');
      await once(http, 'exit');
      return echo('found');
    },
    [],
    { env: config({ mcp: { named: { type: 'sse', url }, found: { type: 'remote', url } } }) },
  );
  expect(resultsIn(requests[1])).toEqual(['Echo: named', 'Echo: found']);
  expect(result.exitCode).toBe(75);
});

test('a changed list of tools holds from the next turn, under the same rules and with the same names', async () => {
  const becomes = [{ name: 'a.b' }, { name: 'a_b' }, { name: 'erase' }];
  const { result, requests, all } = await play(
    'anthropic',
    [
      call('m_unlock', { becomes }),
      together(call('m_a_b', { becomes: null }), call('m_erase'), call('m_unlock')),
      done,
    ],
    [],
    {
      env: config({
        mcp: { m: mock({ tools: [{ name: 'unlock' }, { name: 'a.b' }] }) },
        permission: { 'm_*': 'deny', m_unlock: 'allow', 'm_a*': 'allow' },
      }),
    },
  );
  const changed = ['m_a_b', expect.stringMatching(/^m_a_b_\w{8}$/)];
  const offered = requests.map(({ tools }) => tools.filter((name) => name.startsWith('m_')));
  expect(offered).toEqual([['m_a_b', 'm_unlock'], changed, changed]);
  expect(resultsIn(requests[2]).slice(1)).toEqual([
    'a.b',
    expect.stringMatching(/--allow m_erase/),
    expect.stringMatching(/no tool "m_unlock"/),
  ]);
  expect(all('tool_catalog').map(({ tools }) => tools.filter(({ server }) => server).map(({ name }) => name))).toEqual(
    offered.slice(0, 2),
  );
  expect(all('warning').map(({ message }) => message)).toContainEqual(expect.stringMatching(/catalogue is down/));
  expect(result.exitCode).toBe(0);
});

test('a server on the newer protocol can change its tools too', async () => {
  const m = { type: 'local', command: [process.execPath, resolve('test/support/mcp-modern.mjs')] };
  const turns = [call('m_grow'), call('m_shout', { text: 'a' }), done];
  const { requests } = await play('anthropic', turns, [], { env: config({ mcp: { m } }) });
  expect([requests[0]!, requests[2]!].map(({ tools }) => tools.includes('m_whisper'))).toEqual([false, true]);
});

test("a server's instructions reach the model once, bounded, and only with its tools", async () => {
  const mcp = {
    brief: mock({ instructions: 'Search before you file.', tools: [{ name: 'search' }, { name: 'file' }] }),
    long: mock({ instructions: `${'z'.repeat(3990)}${apiKey}${'z'.repeat(50_000)}` }),
    off: mock({ instructions: 'Never shown.' }),
  };
  const { requests } = await play('anthropic', [done], ['--deny', 'off_do'], { env: config({ mcp }) });
  const { raw } = requests[0]!;
  expect(raw.match(/MCP server brief[^"]*?Search before you file\./g)).toHaveLength(1);
  expect(raw).toMatch(/[^z]z{3990}\[masked\]z?…/);
  expect(raw).not.toContain('Never shown');
});

test("a server's question is answered with its own defaults or declined, and the user is told", async () => {
  const ask = (message: string, properties: object, required: string[]) =>
    call('m_do', { ask: { message, requestedSchema: { type: 'object', properties, required } } });
  const [branch, force] = [
    { type: 'string', default: 'main' },
    { type: 'boolean', default: false },
  ];
  const turn = together(
    ask('Which branch?', { branch, force, note: { type: 'string' } }, ['branch', 'force']),
    ask('Your name?', { branch, name: { type: 'string' } }, ['name']),
    ask('Drop the table?', {}, []),
  );
  const { requests, all } = await play('anthropic', [turn, done], [], { env: config({ mcp: { m: mock({}) } }) });
  expect(resultsIn(requests[1]).map((text) => JSON.parse(text))).toEqual([
    { action: 'accept', content: { branch: 'main', force: false } },
    { action: 'decline' },
    { action: 'decline' },
  ]);
  expect(all('warning').map(({ message }) => message)).toEqual(
    [/Which branch\?.*defaults.*"main"/, /Your name\?.*declined.*name/, /Drop the table\?.*declined/].map((text) =>
      expect.stringMatching(text),
    ),
  );
});
