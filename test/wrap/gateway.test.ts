import { gunzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { apiKey, type Wire, wires } from '../support/model-server.ts';
import { serveModel } from '../support/truerun.ts';
import { config, done } from '../support/turns.ts';
import { playWrapped, scripted, startWrap } from '../support/wrap.ts';

test.for(wires)('a request goes on unchanged but for its key, which the program never has, on %s', async (wire) => {
  const raw = '{ "model": "mock-model",\n "stream": true, "x": 1.0 }';
  const steps = [{ raw, headers: { 'anthropic-beta': 'a,b', 'x-own': 'kept' } }, { gzip: true }, { shell: 'env' }];
  const { requests, stderr, result } = await playWrapped(wire, [done], steps);
  expect(result.exitCode).toBe(0);
  expect(requests[0]).toMatchObject({ raw, headers: { 'anthropic-beta': 'a,b', 'x-own': 'kept' } });
  expect(gunzipSync(requests[1]!.bytes).toString()).toContain('Do the task');
  const sent = JSON.stringify(requests[0]!.headers);
  expect(sent).toContain(apiKey);
  expect(sent).not.toContain('truerun-');
  expect(stderr).toMatch(/_API_KEY=truerun-/);
  expect(stderr).not.toContain(apiKey);
});

test('a key that the upstream quotes does not reach the program', async () => {
  const error = { message: `bad key ${apiKey}` };
  const inStream = { streamError: error, body: `data: {"error":${JSON.stringify(error)}}\n\n`, splitAt: [40] };
  const turns = [{ status: 401, error, headers: { 'x-echo': apiKey }, gzip: true }, inStream];
  const { replies, stderr, stdout } = await playWrapped('anthropic', turns, [{ times: 2 }]);
  expect(replies.map(({ text }) => text.includes('bad key [masked]'))).toEqual([true, true]);
  expect(stderr + stdout).not.toContain(apiKey);
});

test('only the stand-in key is answered', async () => {
  const steps = ['', 'wrong', apiKey].map((key) => ({ headers: { 'x-api-key': key } }));
  const { replies, requests, result } = await playWrapped('anthropic', [done], steps);
  expect(replies.map(({ status }) => status)).toEqual([401, 401, 401]);
  expect(requests).toEqual([]);
  expect(result.terminalReason).toBe('setup_failed');
});

test('only model routes are forwarded, and the user hears of the others', async () => {
  const paths = [
    '/anthropic/v1/files',
    '/anthropic/v1/messages/batches',
    '/anthropic/v1/messages%2f..%2ffiles',
    '/v1/messages',
  ];
  const steps = [
    ...paths.map((path) => ({ path })),
    { method: 'PUT', path: '/anthropic/v1/models/x' },
    { raw: 'not json' },
    { headers: { connection: 'upgrade', upgrade: 'websocket' }, method: 'GET' },
  ];
  const { replies, server, all } = await playWrapped('anthropic', [done], steps);
  expect(replies.map(({ status }) => status)).toEqual([404, 404, 404, 404, 404, 400, 426]);
  expect(server.connections).toBe(0);
  expect(all('warning')[0]!.message).toContain('POST /anthropic/v1/files');
});

test('token counts and model lists are forwarded, and are no model calls', async () => {
  const steps = [{ path: '/anthropic/v1/messages/count_tokens' }, { method: 'GET', path: '/anthropic/v1/models' }, {}];
  const { replies, result } = await playWrapped('anthropic', [done], steps);
  // The server has neither route, and says which it was asked for.
  expect(replies[0]!.text).toContain('no route for POST /v1/messages/count_tokens');
  expect(replies[1]!.text).toContain('no route for GET /v1/models');
  expect(result).toMatchObject({ exitCode: 0, usage: { calls: 1 } });
});

test('a redirect is followed neither by the gateway nor by the program', async () => {
  const other = await serveModel('anthropic', [done]);
  const { replies, result } = await playWrapped(
    'anthropic',
    [{ status: 307, headers: { location: `${other.url}/messages` } }],
    [{}],
  );
  expect(other.connections).toBe(0);
  expect(replies[0]!.headers.location).toBeUndefined();
  expect(result.terminalReason).toBe('request_rejected');
});

const url = 'https://example.test/a.png';
const webUses: Record<Wire, object[]> = {
  anthropic: [
    { tools: [{ type: 'web_search_20250305', name: 'web_search' }] },
    { tools: [{ type: 'a_new_tool_20990101', name: 'new' }] },
    { mcp_servers: [{ type: 'url', url }] },
    {
      messages: [
        {
          role: 'user',
          content: [{ type: 'tool_result', content: [{ type: 'image', source: { type: 'url', url } }] }],
        },
      ],
    },
  ],
  openai: [
    { tools: [{ type: 'web_search' }] },
    { input: [{ type: 'additional_tools', tools: [{ type: 'mcp', server_url: url }] }] },
    { tools: [{ type: 'shell', environment: { type: 'container_auto', network_policy: { type: 'allowlist' } } }] },
    { input: [{ role: 'user', content: [{ type: 'input_file', file_url: url }] }] },
  ],
  'openai-compatible': [
    { web_search_options: {} },
    { model: 'gpt-4o-search-preview' },
    { messages: [{ role: 'user', content: [{ type: 'image_url', image_url: { url } }] }] },
  ],
  google: [
    { tools: [{ googleSearch: {} }] },
    { tools: { url_context: {} } },
    { contents: [{ parts: [{ fileData: { fileUri: url } }] }] },
  ],
};

test.for(wires)("a provider's own ways to the network need --allow net, on %s", async (wire) => {
  const steps = webUses[wire].map((body) => ({ body }));
  const refused = await playWrapped(wire, [done], steps, ['--allow', 'net:example.test']);
  expect(refused.requests).toEqual([]);
  expect(refused.replies.map(({ status }) => status)).toEqual(steps.map(() => 400));
  expect(refused.result).toMatchObject({ terminalReason: 'request_rejected', usage: { calls: 0 } });
  expect(refused.result.error!.message).toContain('--allow net');
  const allowed = await playWrapped(wire, [done], steps, ['--allow', 'net']);
  expect(allowed.requests).toHaveLength(steps.length);
});

test('with no key at all, the program does not start', async () => {
  const { result, stderr } = await startWrap([], ['echo', 'started']).ended();
  expect(result.terminalReason).toBe('auth');
  expect(stderr).toBe('');
});

test('a call to a provider with no key is refused, and names the variable', async () => {
  const { result, replies } = await playWrapped('openai', [done], [{ wire: 'anthropic' }]);
  expect(replies).toMatchObject([{ status: 401 }]);
  expect(result).toMatchObject({
    terminalReason: 'auth',
    error: { message: expect.stringContaining('ANTHROPIC_API_KEY') },
  });
});

test.for([
  ['ANTHROPIC_AUTH_TOKEN', undefined],
  ['CLAUDE_CODE_OAUTH_TOKEN', 'oauth-2025-04-20'],
])('%s is sent as a bearer token, to a base URL as Claude Code writes it', async ([variable, beta]) => {
  const server = await serveModel('anthropic', [done]);
  const env = { [variable!]: apiKey, ANTHROPIC_BASE_URL: server.origin };
  const { stderr } = await startWrap([], scripted([{ wire: 'anthropic' }, { shell: 'env' }]), { env }).ended();
  const [{ path, headers }] = server.requests as [(typeof server.requests)[0]];
  expect([path, headers.authorization, headers['x-api-key'], headers['anthropic-beta']]).toEqual([
    '/v1/messages?beta=true',
    `Bearer ${apiKey}`,
    undefined,
    beta,
  ]);
  expect(stderr).not.toContain(apiKey);
});

test("chat completions go to OpenAI's own upstream, from config, at OpenAI's prices", async () => {
  const server = await serveModel('openai-compatible', [done]);
  const env = config({
    provider: { openai: { options: { apiKey, baseURL: server.url, headers: { 'X-Team': 'shop' } } } },
  });
  const { result, all } = await startWrap([], scripted([{ wire: 'openai-compatible', model: 'gpt-4o' }]), {
    env,
  }).ended();
  expect(server.requests[0]!.headers).toMatchObject({ authorization: `Bearer ${apiKey}`, 'x-team': 'shop' });
  expect(all('message_complete')).toMatchObject([{ providerID: 'openai', modelID: 'gpt-4o' }]);
  expect(result.usage.costUSD).toBeCloseTo(75e-6, 9);
});
