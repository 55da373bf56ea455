// A provider's cache helps only if each request begins with the bytes of the one before, and the right parts are marked.
import { expect, test } from 'vitest';
import { callModel } from '../../src/model/call.ts';
import { resolveModel } from '../../src/model/resolve.ts';
import { serveBedrock, toBedrockFrames } from '../support/bedrock.ts';
import { apiKey, type ModelRequest, type Turn, type Wire } from '../support/model-server.ts';
import { last, piece, serveOllama, toolCall } from '../support/ollama.ts';
import { sandbox } from '../support/sandbox.ts';
import { inProcess, read, task, trial } from '../support/trial.ts';
import { serveModel } from '../support/truerun.ts';
import { config } from '../support/turns.ts';

const done = { text: 'Done.' };
const mark = { cache_control: { type: 'ephemeral' } };
const edit = { name: 'write', input: { filePath: 'new.txt', content: 'new' } };

/** Tools, a child, a cut turn, an empty answer and a call written as text; then a second run of the session. */
const longRun: Turn[] = [
  { reasoning: 'Look first.', text: 'Reading.', calls: [read(), read('missing.txt')] },
  { calls: [task('Child work')] },
  { calls: [read('.')] },
  { text: 'Helped.' },
  { calls: [edit] },
  { text: 'Half', finish: 'length' },
  { calls: [{ name: 'glob', input: { pattern: '*.txt' } }] },
  {},
  { text: '<invoke name="read"><parameter name="filePath">a.txt</parameter></invoke>' },
  done,
  { calls: [read('new.txt')] },
  done,
];
const CHILD_REQUESTS = [2, 3];

type Served = { env: object; bodies: () => any[] };

const onWire = (wire: Wire, prefix: string) => async (): Promise<Served> => {
  const { url, requests } = await serveModel(wire, longRun, { checkHistory: false });
  return {
    env: { [`${prefix}_API_KEY`]: apiKey, [`${prefix}_BASE_URL`]: url },
    bodies: () => requests.map(({ body }) => body),
  };
};

async function onOllama(): Promise<Served> {
  const turns = longRun.map(({ text = '', reasoning, calls = [], finish }) => ({
    writes: [
      piece({ content: text, thinking: reasoning }),
      ...calls.map(({ name, input }) => toolCall(name, input as object)),
      last({ done_reason: finish ?? 'stop' }),
    ],
  }));
  const { address, chats } = await serveOllama(turns);
  return { env: { OLLAMA_HOST: address }, bodies: () => chats.map(({ body }) => body) };
}

async function onBedrock(): Promise<Served> {
  const { env, requests } = await serveBedrock(longRun.map(toBedrockFrames));
  return { env: { ...env, AWS_BEARER_TOKEN_BEDROCK: apiKey }, bodies: () => requests.map(({ body }) => body) };
}

/** A mark on the last message moves on with each request, and is no part of what is cached. Nor are closing brackets. */
function split({ contents, messages, input, ...rest }: any) {
  const history = JSON.stringify(contents ?? messages ?? input)
    .replaceAll(',"cache_control":{"type":"ephemeral"}', '')
    .replaceAll(',{"cachePoint":{"type":"default"}}', '');
  return { history: history.replace(/[\]}]+$/, ''), rest: JSON.stringify(rest) };
}

test.for([
  ['anthropic/claude-sonnet-5-5', onWire('anthropic', 'ANTHROPIC')],
  ['google/gemini-3-pro-preview', onWire('google', 'GOOGLE_GENERATIVE_AI')],
  ['google-vertex/gemini-2.5-pro', onWire('google', 'GOOGLE_VERTEX')],
  ['openai/gpt-6.2-sol', onWire('openai', 'OPENAI')],
  ['azure/ours', onWire('openai', 'AZURE')],
  ['openai-compatible/any', onWire('openai-compatible', 'OPENAI_COMPATIBLE')],
  ['openai-compatible/devstral', onWire('openai-compatible', 'OPENAI_COMPATIBLE')],
  ['openai-compatible/claude-sonnet-5-5', onWire('openai-compatible', 'OPENAI_COMPATIBLE')],
  ['openrouter/anthropic/claude-sonnet-5.5', onWire('openai-compatible', 'OPENROUTER')],
  ['amazon-bedrock/us.anthropic.claude-opus-5-6', onBedrock],
  ['ollama/chat', onOllama],
] as const)('each request of a long run on %s extends the one before, byte for byte', async ([model, serve]) => {
  const [server, box] = [await serve(), sandbox({ 'a.txt': 'alpha' })];
  for (const more of [{}, { continue: true }]) {
    const { result } = await inProcess({ model, dir: box.dir, ...more, env: { ...box.env, ...server.env } });
    expect(result.text, result.error?.message).toBe('Done.');
  }
  const requests = server.bodies().map(split);
  expect(requests).toHaveLength(longRun.length);
  for (const isChild of [false, true]) {
    requests
      .filter((_, at) => CHILD_REQUESTS.includes(at) === isChild)
      .reduce((earlier, later) => {
        expect({ ...later, history: later.history.slice(0, earlier.history.length) }).toEqual(earlier);
        return later;
      });
  }
});

test.for([
  ['openai/gpt-6.2-sol', onWire('openai', 'OPENAI'), 'prompt_cache_key'],
  ['azure/ours', onWire('openai', 'AZURE'), 'prompt_cache_key'],
  ['openrouter/any/model', onWire('openai-compatible', 'OPENROUTER'), 'session_id'],
] as const)('%s is told which session a request belongs to', async ([model, serve, field]) => {
  const [server, box] = [await serve(), sandbox({ 'a.txt': 'alpha' })];
  const { result } = await inProcess({ model, dir: box.dir, env: { ...box.env, ...server.env } });
  const [first, second, child] = server.bodies().map((body) => body[field]);
  expect([first, second, child]).toEqual([result.sessionID, first, expect.stringMatching(/^ses/)]);
  expect(child).not.toBe(first);
});

test('a request for a summary is not marked for caching', async () => {
  const overflow = { status: 400, error: { message: 'prompt is too long' } };
  const { requests } = await trial('anthropic', [{ calls: [read()] }, overflow, { text: 'A summary.' }, done]);
  expect(requests.map(({ raw }) => raw.includes('cache_control'))).toEqual([true, true, false, true]);
});

test.for([
  [
    'anthropic',
    ({ body }) => body.system,
    [
      { text: 'Shared', ...mark },
      { type: 'text', text: 'Today' },
    ],
  ],
  ['openai-compatible', ({ body }) => body.messages.slice(0, -1), [{ role: 'system', content: 'Shared\n\nToday' }]],
] as [Wire, (request: ModelRequest) => any[], object[]][])(
  'on %s, the part of the system prompt that varies comes after the cached one',
  async ([wire, readSystem, expected]) => {
    const server = await serveModel(wire, [done]);
    const model = await resolveModel(server.model, {}, server.env);
    const request = {
      system: { cached: 'Shared', varying: 'Today' },
      messages: [{ role: 'user', content: [{ type: 'text', text: 'Hi' }] }],
      tools: [],
      cacheKey: 'session',
    };
    const context = { signal: new AbortController().signal, idleMs: 0, secrets: new Set(), onDelta() {} };
    await callModel(model, request as never, context as never);
    const system = readSystem(server.requests[0]!);
    expect(system).toMatchObject(expected);
    expect(system.at(-1)).not.toHaveProperty('cache_control');
  },
);

test.for([
  [
    'anthropic',
    'claude-sonnet-5-5',
    { model: 'mock-model', ...mark, thinking: { type: 'adaptive' }, output_config: { effort: 'high' } },
  ],
  ['anthropic', 'claude', { model: 'mock-model', thinking: { type: 'adaptive' } }],
  ['openai-compatible', 'claude-sonnet', { messages: [mark, { role: 'system' }, mark], reasoning_effort: 'high' }],
] as const)('on %s, a model of the family %s is treated as one', async ([wire, family, body]) => {
  const provider = { models: { 'mock-model': { family } } };
  expect((await trial(wire, [done], { provider, variant: 'high' })).requests[0]!.body).toMatchObject(body);
});

test.for([
  ['claude-sonnet-5-5', { thinking: { type: 'adaptive' }, output_config: { effort: 'high' } }],
  ['claude-haiku-4-5', { thinking: { type: 'enabled', budget_tokens: 38_400 } }],
  [undefined, undefined],
] as const)('an inference profile of the family %s caches and thinks, or else warns', async ([family, fields]) => {
  const profile = 'arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/abc';
  const [server, box] = [await serveBedrock([{ calls: [read('.')] }, done].map(toBedrockFrames)), sandbox()];
  const settings = config({ provider: { 'amazon-bedrock': { models: { [profile]: { family } } } } });
  const env = { ...box.env, ...server.env, ...settings, AWS_BEARER_TOKEN_BEDROCK: apiKey };
  const { all } = await inProcess({ model: `amazon-bedrock/${profile}`, dir: box.dir, variant: 'high', env });
  const { body } = server.requests[0]!;
  expect(body.additionalModelRequestFields).toEqual(fields);
  expect(JSON.stringify(body).includes('cachePoint')).toBe(!!family);
  expect(all('warning').map(({ message }) => message)).toEqual(family ? [] : [expect.stringContaining('--variant')]);
});
