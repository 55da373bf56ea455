// A server refuses a request for one optional field, or for its length. The wordings are those of real servers.
import { describe, expect, test } from 'vitest';
import type { ModelRequest, Turn, Wire } from '../support/model-server.ts';
import { sandbox } from '../support/sandbox.ts';
import { inProcess, read, type Setting, trial } from '../support/trial.ts';
import { serveModel } from '../support/truerun.ts';
import { config, modelConfig } from '../support/turns.ts';

const chat = 'openai-compatible';
const done = { text: 'Done.' };
const refuse = (message: string, status = 400): Turn => ({ status, error: { message } });
const holds = (text: string) => (request: ModelRequest) => request.raw.includes(text);
const roles = ({ body }: ModelRequest) => body.messages.map(({ role }: any) => role).join(' ');
const limits = (limit: object) => ({ provider: { models: { 'mock-model': { limit } } } });

/** Three turns of work, on a server that gives `refusal` to each request that `isBad`. */
async function strictServer(wire: Wire, isBad: (request: ModelRequest) => unknown, refusal: Turn, turn: Turn = {}) {
  const script = (request: ModelRequest): Turn => {
    if (isBad(request)) return refusal;
    const results = request.messages.filter(({ role }) => role === 'tool').length;
    return results < 2 ? { ...turn, calls: [read(results ? 'b.txt' : 'a.txt')] } : done;
  };
  const server = await serveModel(wire, script, { checkHistory: false });
  const box = sandbox({ 'a.txt': 'alpha', 'b.txt': 'beta' });
  const go = ({ provider, ...options }: Setting = {}) => {
    const env = { ...box.env, ...server.env, ...(provider && config({ provider: { [wire]: provider } })) };
    return inProcess({ model: server.model, dir: box.dir, ...options, env });
  };
  return { go, requests: server.requests };
}

const thinks = { reasoning: 'Hmm' };
const high = { variant: 'high' };

// prettier-ignore
const fields: [string, Wire, (request: ModelRequest) => unknown, Turn, Setting?, Turn?][] = [
  ['without reasoning_content', chat, holds('reasoning_content'), refuse("'messages.2' : property 'reasoning_content' is unsupported"), {}, thinks],
  ['without reasoning_content', chat, holds('reasoning_content'), { status: 400, body: '' }, {}, thinks],
  ['with reasoning_content', chat, ({ body }) => body.messages.some((m: any) => m.tool_calls && !m.reasoning_content), refuse('The `reasoning_content` in the thinking mode must be passed back to the API.')],
  ['without stream_options', chat, holds('stream_options'), { status: 422, body: '{"detail":[{"type":"extra_forbidden","loc":["body","stream_options"]}]}' }],
  ['without stream_options', chat, holds('stream_options'), refuse('Invalid API parameter, please check the documentation.')],
  ['without reasoning_effort', chat, holds('reasoning_effort'), { streamError: { status: 400, message: '`reasoning_effort` is not supported with this model', first: true } }, high],
  ['with empty text', chat, holds('"content":null'), refuse('messages[2].content: expected a string, got null')],
  ['with max_completion_tokens', chat, holds('"max_tokens"'), refuse("Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."), limits({ output: 9000 })],
  ['nine characters', chat, holds('"call_'), refuse('Tool call id was call_0_0 but must be a-z, A-Z, 0-9, with a length of 9.')],
  ['with the system prompt as', chat, holds('"role":"system"'), refuse('System role not supported')],
  ['output limit of 8192', chat, ({ body }) => body.max_tokens > 8192, refuse('Range of max_tokens should be [1, 8192]'), limits({ output: 32_000 })],
  ['output limit of 4096', chat, ({ body }) => body.max_tokens > 5000, refuse('max_tokens is too large'), limits({ output: 32_000 })],
  ['output limit of 16384', chat, ({ body }) => body.max_tokens > 30_000, refuse("This model's maximum context length is 32768 tokens. However, you requested 34768 tokens (2000 in the messages, 32768 in the completion)."), limits({ output: 32_768 })],
  ['output limit of 2048', 'anthropic', ({ body }) => body.max_tokens > 2048, refuse('max_tokens: 4096 > 2048, which is the maximum')],
  ['cache_control on the last message', 'anthropic', ({ body }) => body.cache_control, refuse('cache_control: Extra inputs are not permitted')],
  ['without eager_input_streaming', 'anthropic', holds('eager_input'), refuse('tools.0.custom.eager_input_streaming: Extra inputs are not permitted')],
  ['without prompt_cache_key', 'openai', holds('prompt_cache_key'), refuse("Unknown parameter: 'prompt_cache_key'.")],
  ['without summary', 'openai', ({ body }) => body.reasoning?.summary, refuse('Your organization must be verified to generate reasoning summaries.'), { ...high, thinking: true }],
  ['without thinkingConfig', 'google', holds('thinkingConfig'), refuse('Thinking is not enabled for this model'), { thinking: true }],
];

test.for(fields)('requests go on %s on %s, after one refusal in the process', async (row) => {
  const [change, wire, isBad, refusal, setting, turn] = row;
  const { go, requests } = await strictServer(wire, isBad, refusal, turn);
  for (const retries of [[{ delayMs: 0 }], []]) {
    const { result, all } = await go({ ...setting, maxRetries: 0 });
    expect(result.text, result.error?.message).toBe('Done.');
    expect(all('retry')).toMatchObject(retries);
    expect(all('message_complete')).toHaveLength(3 + retries.length);
    expect(all('warning').filter(({ message }) => message.includes(change))).toHaveLength(1);
  }
  expect(requests.filter(isBad)).toHaveLength(1);
});

test.for([
  refuse("Unexpected role 'user' after role 'tool'"),
  refuse('Jinja Exception: conversation roles must alternate user/assistant/user/assistant', 500),
  refuse('Bad Request'),
])('a session goes on after a turn limit, though the server says %j', async (refusal) => {
  const { go, requests } = await strictServer(chat, (request) => roles(request).includes('tool user'), refusal);
  expect((await go({ maxTurns: 1 })).result.terminalReason).toBe('turn_limit');
  expect((await go({ continue: true })).result).toMatchObject({ text: 'Done.', usage: { inputTokens: 20 } });
  expect(requests.at(-1)!.body.stream_options).toBeDefined();
});

test('several fields are found in turn, and one that an error only quotes is kept', async () => {
  const script = ({ body }: ModelRequest): Turn => {
    const extra = ['stream_options', 'reasoning_effort'].find((name) => name in body);
    return extra ? refuse(`Unknown field ${extra} in ${Object.keys(body).join()}`) : done;
  };
  const { result, requests } = await trial(chat, script, {
    ...high,
    provider: { models: { 'mock-model': { options: { temperature: 1 } } } },
  });
  expect([result.text, requests.length, requests[2]!.body.temperature]).toEqual(['Done.', 3, 1]);
});

test('a real refusal stands, and a change that did not help is forgotten', async () => {
  let isBroken = true;
  const { go, requests } = await strictServer(chat, () => isBroken, refuse('No such model'));
  expect((await go()).result).toMatchObject({ terminalReason: 'request_rejected', usage: { calls: 2 } });
  isBroken = false;
  expect((await go()).all('warning')).toEqual([]);
  expect(requests.at(-1)!.body.stream_options).toBeDefined();
});

test('what the server has already accepted is not suspected', async () => {
  const turns = [{ ...thinks, calls: [read()] }, { ...thinks, calls: [read('b.txt')] }, refuse('No')];
  const { result, requests } = await trial(chat, turns);
  expect([result.terminalReason, requests.length]).toEqual(['request_rejected', 3]);
});

test('nor is it suspected by a later run of the process', async () => {
  let isBroken = false;
  const { go } = await strictServer(chat, () => isBroken, refuse('No'));
  await go();
  isBroken = true;
  expect((await go()).result).toMatchObject({ terminalReason: 'request_rejected', usage: { calls: 1 } });
});

test('includeUsage: false leaves out stream_options', async () => {
  const { requests } = await trial(chat, [done], { provider: { options: { includeUsage: false } } });
  expect(requests[0]!.body).not.toHaveProperty('stream_options');
});

test.for([chat, 'anthropic'] as const)('on %s, no more output is asked for than fits', async (wire) => {
  const overflows = ({ raw, body }: ModelRequest) => raw.length / 3.5 + body.max_tokens > 16_000;
  const { go, requests } = await strictServer(wire, overflows, refuse('maximum context length'));
  const { result } = await go(limits({ context: 16_000, output: 16_000 }));
  expect([result.text, requests.length]).toEqual(['Done.', 3]);
  expect(requests[0]!.body.max_tokens).toBeGreaterThan(10_000);
});

describe('an overflow', () => {
  /** A model that reads files of 1,000 tokens, and gives `refusal` to a request of more than `window`. */
  async function work(wire: Wire, refusal: Turn, { window = 12_000, pages = 14, settings = {}, scale = 1 } = {}) {
    let reads = 0;
    const server = await serveModel(wire, ({ raw, tools }) => {
      const usage = { input: Math.round(raw.length / 4) * scale, output: 5 };
      if (usage.input > window) return refusal;
      if (tools.length === 0) return { text: 'A summary.', usage };
      return { ...(reads < pages ? { calls: [read(`${reads++}.txt`)] } : done), usage };
    });
    const box = sandbox(Object.fromEntries(Array.from({ length: pages }, (_, at) => [`${at}.txt`, 'x'.repeat(4000)])));
    const env = { ...box.env, ...server.env, ...config(settings) };
    const { result, all } = await inProcess({ model: server.model, dir: box.dir, env });
    expect(result.text, result.error?.message).toBe('Done.');
    return all('compaction_start').map(({ trigger }) => trigger);
  }

  test.for([
    [chat, refuse('Range of input length should be [1, 30720]')],
    [chat, refuse('Input validation error: `inputs` must have less than 12000 tokens', 422)],
    [chat, { text: 'Half', finish: { raw: 'model_length' } }],
    ['anthropic', { text: 'Half', finish: { raw: 'model_context_window_exceeded' } }],
  ] as [Wire, Turn][])('on %s, given as %j, is compacted, and the next one is foreseen', async ([wire, refusal]) => {
    expect(await work(wire, refusal, { pages: 19 })).toEqual(['overflow', 'threshold']);
  });

  test.for([refuse('Die Anfrage ist ungültig'), { status: 400, body: '' }])(
    'given as %j is compacted, and foreseen once it has happened twice',
    async (refusal) => {
      expect(await work(chat, refusal, { pages: 28 })).toEqual(['overflow', 'overflow', 'threshold']);
    },
  );

  test.for([{ family: 'gpt-5', limit: { context: 400_000 } }, { limit: { context: 400_000, input: 272_000 } }])(
    'is foreseen at the input limit of %j',
    async (model) => {
      const settings = modelConfig(model);
      const triggers = await work(chat, refuse('context window'), { window: 272_000, scale: 25, settings });
      expect(new Set(triggers)).toEqual(new Set(['threshold']));
    },
  );

  test('that was only suspected leaves the session whole', async () => {
    const turns = [{ calls: [read('big.txt')] }, refuse('Not for you'), { text: 'A summary.' }, refuse('No'), done];
    const server = await serveModel('openai', turns);
    const box = sandbox({ 'big.txt': 'many words\n'.repeat(1800) });
    const options = { model: server.model, dir: box.dir, env: { ...box.env, ...server.env } };
    expect((await inProcess(options)).result).toMatchObject({
      terminalReason: 'request_rejected',
      usage: { calls: 4 },
    });
    await inProcess({ ...options, continue: true });
    expect(server.requests[4]!.raw).toContain('many words');
    expect(server.requests[4]!.raw).not.toContain('A summary.');
  });
});
