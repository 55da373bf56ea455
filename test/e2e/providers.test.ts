// The providers beyond the four wires, through their real adapters in the built command. Each is given a key and a
// base URL, or a token endpoint on loopback, so none looks further for a cloud identity.
import { describe, expect, test } from 'vitest';
import { close, delta, frame, serveBedrock, stop } from '../support/bedrock.ts';
import { apiKey, type Turn, type Turns, type Wire } from '../support/model-server.ts';
import { serve } from '../support/network.ts';
import { sandbox } from '../support/sandbox.ts';
import { inProcess, read, write } from '../support/trial.ts';
import { run, serveModel } from '../support/truerun.ts';
import { data } from '../support/wires/wire.ts';

const done = { text: 'Done.' };
const box = () => sandbox({ 'a.txt': 'alpha' });
const variables = (prefix: string) => (url: string) => ({ [`${prefix}_API_KEY`]: apiKey, [`${prefix}_BASE_URL`]: url });
const inConfig = (npm?: string) => (baseURL: string) => ({
  TRUERUN_CONFIG_CONTENT: JSON.stringify({ provider: { gateway: { npm, options: { baseURL, apiKey } } } }),
  ANTHROPIC_API_KEY: 'meant-for-another-host',
});
const bearer = { authorization: `Bearer ${apiKey}` };

describe.for([
  ['azure/ours', 'openai', variables('AZURE'), { 'api-key': apiKey }, '"effort":"high"'],
  [
    'google-vertex/gemini-2.5-pro',
    'google',
    variables('GOOGLE_VERTEX'),
    { 'x-goog-api-key': apiKey },
    'includeThoughts',
  ],
  ['openrouter/anthropic/claude-x', 'openai-compatible', variables('OPENROUTER'), bearer, '"effort":"high"'],
  ['gateway/any', 'openai-compatible', inConfig(), bearer, '"reasoning_effort":"high"'],
  ['gateway/claude-sonnet-4-5', 'anthropic', inConfig('@ai-sdk/anthropic'), { 'x-api-key': apiKey }, 'budget_tokens'],
] as [string, Wire, (url: string) => object, object, string][])('%s', ([model, wire, envOf, headers, effort]) => {
  async function play(turns: Turns) {
    const server = await serveModel(wire, turns);
    const args = ['-m', model, '--variant', 'high', '--thinking', 'Go'];
    return { ...(await run(args, { box: box(), env: { ...envOf(server.url) } })), requests: server.requests };
  }

  test('runs a tool and answers', async () => {
    const { result, requests } = await play([{ reasoning: 'Hmm', calls: [read()] }, done].map(unsignedFor(model)));
    expect(result).toMatchObject({ text: 'Done.', usage: { status: 'reported', inputTokens: 20, outputTokens: 10 } });
    expect(requests[1]).toMatchObject({ headers, raw: expect.stringContaining(effort) });
  });

  test('fails on a refused key', async () => {
    const { result } = await play([{ status: 401, error: { message: 'Who are you' } }]);
    expect([result.terminalReason, result.error?.message]).toEqual(['auth', expect.stringContaining('Who are you')]);
  });
});

/** OpenRouter has a field of its own for reasoning, which is tested below. */
function unsignedFor(model: string) {
  return (turn: Turn): Turn => (model.startsWith('openrouter') ? { ...turn, reasoning: [] } : turn);
}

describe('openrouter', () => {
  async function play(turns: Turn[], more = {}) {
    const [server, { dir, env }] = [await serveModel('openai-compatible', turns), box()];
    const options = { model: 'openrouter/anthropic/claude-x', dir, maxRetries: 0, ...more };
    const ran = await inProcess({ ...options, env: { ...env, ...variables('OPENROUTER')(server.url) } });
    return { ...ran, requests: server.requests };
  }

  test.for([
    [{ finish: null }, 'stream_incomplete'],
    [{ end: 'reset' }, 'stream_incomplete'],
    [{ finish: 'error' }, 'model_error'],
    [{ finish: { raw: 'odd' } }, 'unknown_finish'],
    [{ streamError: { status: 502, thenStop: true } }, 'provider_unavailable'],
  ] as [Turn, string][])('%j is %s, with or without a call', async ([fault, reason]) => {
    for (const calls of [[], [write]]) {
      const { result, all } = await play([{ text: 'Half', calls, usage: null, ...fault }, done]);
      expect([result.terminalReason, result.usage.inputTokens, all('tool_start')]).toEqual([reason, null, []]);
    }
  });

  test.for([null, {}])('usage of %j is unknown, and the answer stands', async (usage) => {
    const { result } = await play([{ ...done, usage }]);
    expect(result).toMatchObject({ text: 'Done.', usage: { status: 'missing', inputTokens: null } });
  });

  test.for(['stop', 'tool-calls'] as const)(
    'under %s, broken arguments are neither dropped nor made up',
    async (finish) => {
      const { all } = await play([{ calls: [{ name: 'glob', input: '{"pat' }], finish }, done]);
      expect(all('tool_use')).toMatchObject([
        { terminalReason: 'tool_invalid_input', part: { state: { input: '{"pat' } } },
      ]);
    },
  );

  test.for([
    [{ cost: 0.75 }, 0.75],
    [{ cost: 0.25, is_byok: true, cost_details: { upstream_inference_cost: 5 } }, 5.25],
    [{}, null],
  ] as const)('a bill of %j is a cost of %j', async ([bill, costUSD]) => {
    const usage = { prompt_tokens: 10, completion_tokens: 5, total_tokens: 15, ...bill };
    const { result } = await play([
      { body: data({ choices: [{ delta: { content: 'Hi' }, finish_reason: 'stop' }], usage }) },
    ]);
    expect(result).toMatchObject({ exitCode: 0, usage: { costUSD } });
  });

  test.for([
    [{ cost: 0.75 }, 'completed', undefined],
    [{ cost: 1.5 }, 'budget_limit', expect.stringContaining('spent $1.50')],
    [{}, 'budget_limit', expect.stringContaining('did not report the cost')],
  ] as const)('under --max-cost, an unlisted model with a bill of %j ends as %s', async ([bill, reason, message]) => {
    const usage = { prompt_tokens: 10, completion_tokens: 5, ...bill };
    const body = data({ choices: [{ delta: { content: 'Hi' }, finish_reason: 'stop' }], usage });
    const { result } = await play([{ body }], { maxCost: 1 });
    expect([result.terminalReason, result.error?.message]).toEqual([reason, message]);
  });

  test('signed reasoning goes back, and Claude is asked to cache', async () => {
    const details = [{ type: 'reasoning.encrypted', data: 'sealed' }];
    const call = { index: 0, id: 'c', type: 'function', function: { name: 'read', arguments: '{"filePath":"a.txt"}' } };
    const delta = { reasoning_details: details, tool_calls: [call] };
    const { requests } = await play([{ body: data({ choices: [{ delta, finish_reason: 'tool_calls' }] }) }, done]);
    const [system, , , said, result] = requests[1]!.body.messages;
    expect(said.reasoning_details).toEqual(details);
    expect(JSON.stringify(system)).toContain('"cache_control"');
    expect(result).not.toHaveProperty('cache_control');
    expect(requests[1]!.body).toMatchObject({ cache_control: { type: 'ephemeral' }, session_id: expect.any(String) });
  });
});

describe('amazon-bedrock', () => {
  const text = [delta(0, { text: 'Done.' }), close(0)];
  const call = [
    delta(0, { reasoningContent: { text: 'Hmm' } }),
    delta(0, { reasoningContent: { signature: 'signed' } }),
    close(0),
    frame('contentBlockStart', { contentBlockIndex: 1, start: { toolUse: { toolUseId: 'c', name: 'read' } } }),
    delta(1, { toolUse: { input: '{"filePath":"a.txt"}' } }),
    close(1),
  ];
  const counts = { inputTokens: 20, cacheReadInputTokens: 80, outputTokens: 5, totalTokens: 105 };
  const usage = frame('metadata', { usage: counts, metrics: { latencyMs: 1 } });
  const model = 'amazon-bedrock/us.anthropic.claude-opus-4-7';

  test('runs a tool and answers, with signed requests, cache points and its reasoning replayed', async () => {
    const { env, requests } = await serveBedrock([
      [...call, stop('tool_use'), usage],
      [...text, stop('end_turn'), usage],
    ]);
    const keys = { AWS_ACCESS_KEY_ID: 'MOCKACCESSKEY', AWS_SECRET_ACCESS_KEY: apiKey };
    const args = ['-m', model, '--thinking', '--variant', 'high', 'Go'];
    const { result } = await run(args, { box: box(), env: { ...env, ...keys } });
    expect(result).toMatchObject({
      text: 'Done.',
      usage: { inputTokens: 200, cacheReadTokens: 160, outputTokens: 10 },
    });
    const { headers, body } = requests[1]!;
    expect(headers).toMatchObject({ authorization: expect.stringContaining('Credential=MOCKACCESSKEY/') });
    expect(body.additionalModelRequestFields).toMatchObject({
      thinking: { type: 'adaptive', display: 'summarized' },
      output_config: { effort: 'high' },
    });
    expect(body.messages[1].content[0].reasoningContent.reasoningText).toEqual({ text: 'Hmm', signature: 'signed' });
    for (const marked of [body.system[1], body.messages[2].content.at(-1)]) expect(marked).toHaveProperty('cachePoint');
  });

  test.for([
    [[], 32_000],
    [['--variant', 'low'], 38_400],
    [['--variant', 'max'], 64_000],
  ] as const)('with %j, Claude may give %i tokens, thinking included', async ([flags, maxTokens]) => {
    const { env, requests } = await serveBedrock([[...text, stop('end_turn'), usage]]);
    const sonnet = 'amazon-bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0';
    await run(['-m', sonnet, ...flags, 'Go'], { env: { ...env, AWS_BEARER_TOKEN_BEDROCK: apiKey } });
    expect(requests[0]!.body.inferenceConfig).toEqual({ maxTokens });
  });

  test('Claude is asked for citations from a PDF, without which it reads only the text', async () => {
    const { env, requests } = await serveBedrock([[delta(0, { citation: { title: 'a' } }), ...text, stop('end_turn')]]);
    const launch = { box: sandbox({ 'a.pdf': '%PDF-1.4\n' }), env: { ...env, AWS_BEARER_TOKEN_BEDROCK: apiKey } };
    expect((await run(['-m', model, '-f', 'a.pdf', 'Go'], launch)).result.text).toBe('Done.');
    expect(JSON.stringify(requests[0]!.body)).toContain('"citations":{"enabled":true}');
  });

  test('fails on a refused key, and on half of a key pair', async () => {
    const { env, requests } = await serveBedrock([{ status: 403, message: 'Who are you' }]);
    for (const keys of [{ AWS_BEARER_TOKEN_BEDROCK: apiKey }, { AWS_ACCESS_KEY_ID: 'MOCKACCESSKEY' }]) {
      expect((await run(['-m', model, 'Go'], { env: { ...env, ...keys } })).result.terminalReason).toBe('auth');
    }
    expect(requests).toMatchObject([{ headers: bearer }]);
  });

  test.for([
    ['a stop with no usage', [...text, stop('end_turn')], 'completed'],
    ['a stream with no stop', call, 'stream_incomplete'],
    ['half of a frame', [...call, stop('tool_use').subarray(0, 30)], 'stream_incomplete'],
    ['throttling in the stream', [...call, frame('throttlingException', { message: 'Slow' })], 'rate_limit'],
    [
      'a broken model stream',
      [...call, frame('modelStreamErrorException', { message: 'Oops' })],
      'provider_unavailable',
    ],
    ['a malformed call', [...call, stop('malformed_tool_use')], 'model_error'],
    ['a guardrail', [...text, stop('guardrail_intervened')], 'content_filter'],
    ['an overflow', { status: 400, message: 'Input is too long for requested model.' }, 'context_limit'],
  ] as [string, Buffer[], string][])('%s is never a count of zero, or a call that runs', async ([, turn, reason]) => {
    const [server, { dir, env }] = [await serveBedrock([turn]), box()];
    const keyed = { ...env, ...server.env, AWS_BEARER_TOKEN_BEDROCK: apiKey };
    const { result, all } = await inProcess({ model, dir, maxRetries: 0, env: keyed });
    expect([result.terminalReason, result.usage.inputTokens, all('tool_start')]).toEqual([reason, null, []]);
  });
});

test.for([
  [{ ANTHROPIC_API_KEY: '' }, [undefined, 'Bearer token-0123456789abcdef']],
  [{}, [apiKey, undefined]],
] as const)('ANTHROPIC_AUTH_TOKEN is a bearer token, unless there is a key: %j', async ([more, expected]) => {
  const server = await serveModel('anthropic', [{ text: 'You have token-0123456789abcdef.' }]);
  const env = { ...server.env, ANTHROPIC_AUTH_TOKEN: 'token-0123456789abcdef', ...more };
  expect((await run(['-m', server.model, 'Go'], { env })).result.text).toBe('You have [masked].');
  const { headers } = server.requests[0]!;
  expect([headers['x-api-key'], headers.authorization]).toEqual(expected);
});

test('azure signs in with Entra only when a variable names an identity, and masks the token', async () => {
  const server = await serveModel('openai', [{ text: 'You sent entra-token.' }]);
  const issuer = await serve((request, response) => {
    const known = request.headers['x-identity-header'] === 'identity-proof';
    const token = { access_token: 'entra-token', expires_on: Math.round(Date.now() / 1000) + 3600 };
    response.writeHead(known ? 200 : 400, { 'content-type': 'application/json' });
    response.end(JSON.stringify(known ? token : { error: 'invalid_request' }));
  });
  // Together these name one source of tokens, so no other is tried.
  const identity = (IDENTITY_HEADER: string) => ({
    AZURE_TOKEN_CREDENTIALS: 'ManagedIdentityCredential',
    IDENTITY_ENDPOINT: `http://${issuer}/token`,
    IDENTITY_HEADER,
  });
  const runs = await Promise.all(
    [{}, identity('wrong-proof'), identity('identity-proof')].map((env) =>
      run(['-m', 'azure/ours', 'Go'], { env: { ...env, AZURE_BASE_URL: server.url } }),
    ),
  );
  expect(runs.map(({ result }) => [result.terminalReason, result.error?.message])).toEqual([
    ['auth', expect.stringContaining('No key for azure')],
    ['auth', expect.stringContaining('Could not sign in')],
    ['completed', undefined],
  ]);
  expect(server.requests.map(({ headers }) => headers.authorization)).toEqual(['Bearer entra-token']);
  expect(runs[2]!.result.text).toBe('You sent [masked].');
});
