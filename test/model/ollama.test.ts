import { describe, expect, test } from 'vitest';
import { parseOllamaHost } from '../../src/model/providers/ollama/index.ts';
import { apiKey } from '../support/model-server.ts';
import { last, type OllamaOptions, type OllamaTurn, piece, says, serveOllama, toolCall } from '../support/ollama.ts';
import { sandbox } from '../support/sandbox.ts';
import { run } from '../support/truerun.ts';

const done = says('Done.');
const reads: OllamaTurn = { writes: [piece({ thinking: 'Hmm' }), toolCall('read', { filePath: 'a.txt' }), last()] };
const overflow: OllamaTurn = { status: 400, writes: [{ error: 'the input length exceeds the context length' }] };
const png = Buffer.from(
  'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==',
  'base64',
);
const inConfig = (provider: object) => ({ TRUERUN_CONFIG_CONTENT: JSON.stringify({ provider }) });

interface Setup extends OllamaOptions {
  args?: string[];
  config?: object;
  task?: string;
}

async function play(turns: OllamaTurn[], { args = [], config = {}, task = 'Do the task', ...options }: Setup = {}) {
  const server = await serveOllama(turns, options);
  const box = sandbox({ 'a.txt': 'alpha '.repeat(500), 'a.png': png, 'a.pdf': '%PDF-1.4\n%%EOF\n' });
  const env = {
    OLLAMA_HOST: server.address,
    OLLAMA_API_KEY: apiKey,
    ...inConfig({ ollama: { models: { chat: config } } }),
  };
  return { ...server, ...(await run(['-m', 'ollama/chat', '--max-retries', '0', ...args, task], { box, env })) };
}

test('a tool runs, thinking goes back as thinking, and Ollama is told to keep the whole prompt', async () => {
  const config = { limit: { context: 32_768, output: 900 } };
  const { result, chats, all } = await play([reads, done], { config, args: ['--thinking'] });
  expect(result).toMatchObject({ text: 'Done.', usage: { status: 'reported', inputTokens: 20, outputTokens: 10 } });
  expect(all('reasoning')).toMatchObject([{ part: { text: 'Hmm' } }]);
  expect(chats[1]).toMatchObject({
    headers: { authorization: `Bearer ${apiKey}` },
    body: {
      model: 'chat',
      stream: true,
      truncate: false,
      shift: false,
      options: { num_ctx: 32_768, num_predict: 900 },
    },
  });
  expect(chats[1]!.body.messages.slice(2)).toMatchObject([
    { content: '', thinking: 'Hmm', tool_calls: [{ function: { name: 'read', arguments: { filePath: 'a.txt' } } }] },
    { role: 'tool', tool_name: 'read', content: expect.stringContaining('alpha') },
  ]);
});

test.for([
  [[], undefined],
  [['--variant', 'none'], false],
  [['--variant', 'minimal'], 'low'],
  [['--variant', 'max'], 'high'],
] as [string[], unknown][])('%j sets think to %j, and the window is left to the server', async ([args, think]) => {
  const { body } = (await play([done], { args })).chats[0]!;
  expect([body.think, body.options]).toEqual([think, {}]);
});

test("a model's options reach Ollama, but cannot let it cut the prompt", async () => {
  const options = { top_p: 0.5, stop: 'END', max_tokens: 7, reasoningEffort: 'low', keep_alive: '1h', truncate: true };
  const { chats } = await play([done], { config: { options: { ...options, options: { seed: 1 } } } });
  expect(chats[0]!.body).toMatchObject({
    think: 'low',
    keep_alive: '1h',
    truncate: false,
    options: { top_p: 0.5, stop: ['END'], num_predict: 7, seed: 1 },
  });
});

describe('a turn', () => {
  const begun = [piece({ content: 'Half' }), toolCall('write', { filePath: 'b.txt', content: 'b' })];

  test.for([
    ['with no last line', { writes: begun }, 'stream_incomplete'],
    ['with half of a last line', { writes: [...begun, '{"done":true,"done_reason":"stop"'] }, 'stream_incomplete'],
    ['whose socket breaks', { writes: begun, end: 'reset' }, 'stream_incomplete'],
    ['with a damaged line', { writes: [...begun, '{"mess\0age":{}}\n', last()] }, 'stream_incomplete'],
    ['that is done for no reason', { writes: [...begun, last({ done_reason: undefined })] }, 'stream_incomplete'],
    ['that is done for an odd reason', { writes: [...begun, last({ done_reason: 'unload' })] }, 'unknown_finish'],
    ['with an error in it', { writes: [...begun, { error: 'The runner died' }, last()] }, 'model_error'],
    ['that falls silent', { writes: begun, end: 'open' }, 'idle_timeout'],
  ] as [string, OllamaTurn, string][])('%s fails, and its call does not run', async ([, turn, reason]) => {
    const { result, all } = await play([turn], { args: ['--idle-timeout', '2s'] });
    expect([result.terminalReason, result.text, all('tool_start')]).toEqual([reason, '', []]);
    expect(all('message_complete')).toMatchObject([{ partialText: 'Half' }]);
  });

  test.for([
    [401, 'auth'],
    [404, 'request_rejected'],
    [429, 'rate_limit'],
    [503, 'provider_unavailable'],
    [200, 'model_error'],
  ] as const)("with an error under status %i is %s, in Ollama's words", async ([status, reason]) => {
    const { result } = await play([{ status, writes: [{ error: 'No such luck' }] }]);
    expect([result.terminalReason, result.error?.message]).toEqual([
      reason,
      expect.stringContaining(': No such luck.'),
    ]);
  });

  test('that is cut by the output limit is continued, and its call does not run', async () => {
    const { result, all } = await play([{ writes: [...begun, last({ done_reason: 'length' })] }, says(' more')]);
    expect([result.text, all('tool_start')]).toEqual(['Half more', []]);
  });

  const bytes = Buffer.from(`${JSON.stringify(piece({ content: 'Grüße 🌍' }))}\r\n\r\n`);
  const inEmoji = bytes.indexOf('🌍') + 2;
  test.for([
    ['split inside a character', { writes: [bytes.subarray(0, inEmoji), bytes.subarray(inEmoji), last()] }, 'reported'],
    ['with no final newline', { writes: [bytes, JSON.stringify(last())] }, 'reported'],
    ['whose connection stays open', { writes: [bytes, last()], end: 'open' }, 'reported'],
    ['with no counts', { writes: [bytes, last({ prompt_eval_count: undefined, eval_count: undefined })] }, 'missing'],
    ['with counts of zero', { writes: [bytes, last({ prompt_eval_count: 0, eval_count: 0 })] }, 'missing'],
  ] as [string, OllamaTurn, string][])('%s is whole', async ([, turn, status]) => {
    expect((await play([turn])).result).toMatchObject({ exitCode: 0, text: 'Grüße 🌍', usage: { status } });
  });
});

describe('the context window', () => {
  const filled = { writes: [piece({ content: 'Half' }), last({ done_reason: 'length', prompt_eval_count: 4091 })] };

  test.for([
    ['a refused prompt', overflow],
    ['a prompt refused with status 500', { ...overflow, status: 500 }],
    ['an answer that fills it', filled],
  ] as [string, OllamaTurn][])('%s leads to a summary, or fails if there is nothing to shorten', async ([, turn]) => {
    expect((await play([turn])).result).toMatchObject({
      terminalReason: 'context_limit',
      error: { message: expect.stringContaining('limit.context') },
      usage: { calls: 1 },
    });
    const { result, chats } = await play([reads, turn, says('A summary.'), done]);
    expect(result).toMatchObject({ exitCode: 0, text: 'Done.' });
    for (const kept of ['Do the task', 'A summary.']) expect(JSON.stringify(chats[3]!.body)).toContain(kept);
  });

  test.for([
    ['0.9.6', 'request_rejected', 0],
    ['0.12.5', 'request_rejected', 0],
    ['0.12.6-rc0', 'completed', 1],
    ['1.0.0', 'completed', 1],
    ['0.0.0', 'completed', 1],
    [null, 'completed', 1],
  ] as const)('on version %s, a run is %s', async ([version, reason, asked]) => {
    const { result, chats } = await play([done], { version });
    expect([result.terminalReason, chats.length]).toEqual([reason, asked]);
  });

  test.for([
    [4096, 'context_limit'],
    [11_000, 'completed'],
  ] as const)('if a server of unknown age counts %i tokens of 10,000 words, the run is %s', async ([count, reason]) => {
    const turn = { writes: [piece({ content: 'Done.' }), last({ prompt_eval_count: count })] };
    const { result } = await play([turn], { version: '0.0.0', task: 'word '.repeat(10_000) });
    expect(result.terminalReason).toBe(reason);
  });
});

describe('a file', () => {
  test('that is an image reaches a model that can see', async () => {
    const { chats } = await play([done], { args: ['-f', 'a.png'], capabilities: ['vision'] });
    expect(chats[0]!.body.messages[1].images).toEqual([png.toString('base64')]);
  });

  test.for(['a.png', 'a.pdf'])('%s, which would be dropped, fails the run if it was attached', async (file) => {
    const { result, chats } = await play([done], { args: ['-f', file] });
    expect([result.terminalReason, chats]).toEqual(['invalid_input', []]);
  });

  test('that the model read but cannot see is left out, with a warning', async () => {
    const { result, all } = await play([{ writes: [toolCall('read', { filePath: 'a.png' }), last()] }, done]);
    expect([result.text, all('warning').length]).toEqual(['Done.', 1]);
  });
});

describe('the address', () => {
  test.for([
    ['box', 'http://box:11434'],
    ['box:80', 'http://box:80'],
    ['box/ollama', 'http://box:11434/ollama'],
    ['box:1/v1', 'http://box:1/v1'],
    [':1', 'http://127.0.0.1:1'],
    ['::1', 'http://[::1]:11434'],
    ['[::1]', 'http://[::1]:11434'],
    ['[::1]:1', 'http://[::1]:1'],
    ['https://box', 'https://box'],
  ])('%s is %s', ([address, url]) => expect(parseOllamaHost(address!)).toBe(url));

  test.for(['', '/', '/v1', '/v1/', '/api', '/prefix/v1'])('may end in "%s"', async (path) => {
    const { address, paths } = await serveOllama([done]);
    await run(['-m', 'ollama/chat', 'Go'], { env: { OLLAMA_BASE_URL: `http://${address}${path}` } });
    expect(paths.at(-1)).toBe(`${path.startsWith('/prefix') ? '/prefix' : ''}/api/chat`);
  });

  test.for([
    ['ollama', '@ai-sdk/openai-compatible'],
    ['second', 'ai-sdk-ollama'],
  ])('may be in config, for %s with %s', async ([id, npm]) => {
    const { address, paths } = await serveOllama([done]);
    await run(['-m', `${id}/chat`, 'Go'], {
      env: inConfig({ [id!]: { npm, options: { baseURL: `http://${address}/v1` } } }),
    });
    expect(paths).toEqual(['/api/version', '/api/chat']);
  });
});

describe("Ollama under another provider's name", () => {
  async function playAs(provider: string, turns: OllamaTurn[], options?: OllamaOptions) {
    const server = await serveOllama(turns, options);
    const prefix = provider.toUpperCase().replace('-', '_');
    const env = { [`${prefix}_BASE_URL`]: `http://${server.address}/v1`, [`${prefix}_API_KEY`]: apiKey };
    const box = sandbox({ 'a.txt': 'alpha' });
    return { ...server, ...(await run(['-m', `${provider}/chat`, '--deltas', 'Go'], { box, env })) };
  }
  // An address of this process's own, since the usual one may belong to a real Ollama.
  const usualPort = { host: `127.77.${(process.pid >> 7) % 256}.${(process.pid % 128) + 1}`, port: 11_434 };

  test('is known by its first chunk, none of which is used', async () => {
    const { result, stdout, paths } = await playAs('openai-compatible', [reads, done]);
    expect(result).toMatchObject({ text: 'Done.', usage: { status: 'reported', calls: 2 } });
    expect(stdout).not.toContain('From /v1');
    expect(paths).toEqual(['/v1/chat/completions', '/api/version', '/api/chat', '/api/chat']);
  });

  test.for([null, '0.11.0'])('fails if its own API is hidden or old (version %s)', async (version) => {
    const { result } = await playAs('openai-compatible', [done], { version });
    expect(result).toMatchObject({
      terminalReason: 'request_rejected',
      error: { message: expect.stringContaining('reports no error') },
    });
  });

  test.for(['openai-compatible', 'openai', 'anthropic'])('is known by its port as %s', async (provider) => {
    const { result, paths } = await playAs(provider, [overflow], usualPort);
    expect([result.terminalReason, paths]).toEqual(['context_limit', ['/api/version', '/api/chat']]);
  });

  test('another server on that port is called as configured', async () => {
    const { result } = await playAs('openai-compatible', [done], { ...usualPort, version: null, fingerprint: 'other' });
    expect(result.text).toBe('From /v1.');
  });
});
