import { getEventListeners } from 'node:events';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { tool } from 'ai';
import { expect, test } from 'vitest';
import { z } from 'zod';
import type * as Library from '../../src/index.ts';
import { alive } from '../support/alive.ts';
import { says, serveOllama } from '../support/ollama.ts';
import { sandbox } from '../support/sandbox.ts';
import { checked, serveModel } from '../support/truerun.ts';

const { wrap, run, verify, readEvents } = (await import(
  new URL('../../dist/lib/index.js', import.meta.url).href
)) as typeof Library;

async function whole(options: Library.RunOptions) {
  const started = run(options);
  const events = [];
  for await (const event of started) events.push(event);
  const result = await started.result;
  expect(events.at(-1)).toEqual(result);
  return checked(events, result.exitCode);
}

async function against(turns: Parameters<typeof serveModel>[1], files = {}) {
  const box = sandbox(files);
  const server = await serveModel('openai-compatible', turns);
  return {
    box,
    server,
    options: { message: 'Go', model: server.model, dir: box.dir, env: { ...box.env, ...server.env } },
  };
}

test('a failed run resolves, whether or not its events are read, and its saved stream verifies', async () => {
  const { dir, env } = sandbox();
  const events = join(dir, 'events.ndjson');
  const result = await run({ message: 'Go', model: 'script/error-finish', dir, env, events }).result;
  expect(result).toMatchObject({ exitCode: 1, terminalReason: 'model_error' });
  expect(await verify(events)).toMatchObject({ state: 'whole', exitCode: 1 });
  let last;
  for await (const { event } of readEvents(events)) last = event;
  expect(last).toEqual(result);
});

test('runs on one model in one process each send their own key', async () => {
  const { server, options } = await against([{ text: 'Done.' }]);
  const keys = ['key-of-the-first-run', 'key-of-the-first-run', 'key-of-another-run', 'key-of-the-first-run'];
  for (const key of keys) await whole({ ...options, env: { ...options.env, OPENAI_COMPATIBLE_API_KEY: key } });
  expect(server.requests.map(({ headers }) => headers.authorization)).toEqual(keys.map((key) => `Bearer ${key}`));
});

test('each run in one process notices Ollama behind the chat API', async () => {
  const { address } = await serveOllama([says('From its own API.'), says('From its own API.')]);
  const box = sandbox();
  const env = { ...box.env, OPENAI_COMPATIBLE_BASE_URL: `http://${address}/v1` };
  const ask = async () =>
    (await run({ message: 'Go', model: 'openai-compatible/chat', dir: box.dir, env }).result).text;
  expect([await ask(), await ask()]).toEqual(['From its own API.', 'From its own API.']);
});

test.each([
  [{ maxturns: 3 }, 'maxturns'],
  [{ deny: 'edit' }, 'deny'],
  [{ traceparent: 3 }, 'traceparent'],
  [{ model: { modelId: 'an-embedder' } }, 'language model'],
  [{ timeout: 'soon' }, 'timeout must be'],
  [{ editsOff: false }, 'editsOff'],
  [{ outputSchema: z.object({ a: z.string() }) }, 'z.toJSONSchema'],
  [{ extraTools: { read: tool({ inputSchema: z.object({}), execute: () => '' }) } }, '"read"'],
  [{ extraTools: { 'a b': tool({ inputSchema: z.object({}), execute: () => '' }) } }, '"a b"'],
])('the options %j are refused by name', async (wrong, name) => {
  const { dir, env } = sandbox();
  const { result } = await whole({ message: 'Go', model: 'script/ok', dir, env, ...(wrong as object) });
  expect(result).toMatchObject({ terminalReason: 'invalid_input', error: { message: expect.stringContaining(name) } });
});

test.each([undefined, null, 'Fix the test'])('%j in place of the options is invalid input', async (wrong) => {
  for (const start of [run, wrap]) {
    const { terminalReason, error } = await start(wrong as never).result;
    expect([terminalReason, error?.message]).toEqual(['invalid_input', expect.stringContaining('object of options')]);
  }
});

test('extra tools are checked, called, and may fail without failing the run', async () => {
  const calls = [{ a: 1, b: 2 }, { a: 'one' }, { a: 0, b: 0 }].map((input) => ({ name: 'divide', input }));
  const { options, server } = await against([{ calls }, { text: 'Half.' }]);
  const divide = tool({
    description: 'Divides',
    inputSchema: z.object({ a: z.number(), b: z.number() }),
    execute({ a, b }) {
      if (b === 0) throw new Error('by zero');
      return { quotient: a / b };
    },
  });
  const { all, result } = await whole({ ...options, extraTools: { divide } });
  expect(all('tool_use').map((event) => event.terminalReason)).toEqual([
    'completed',
    'tool_invalid_input',
    'tool_error',
  ]);
  expect(server.requests[1]!.messages.flatMap((message) => message.results)[0]!.text).toBe('{"quotient":0.5}');
  expect(result).toMatchObject({ exitCode: 0, text: 'Half.', sideEffects: true });
});

test('the permission callback decides what the rules ask, and only a clear yes allows', async () => {
  const names = ['yes', 'no', 'vague', 'throws'];
  const { options, box } = await against([
    { calls: names.map((name) => ({ name: 'bash', input: { command: `touch ${name}` } })) },
    {},
  ]);
  const answers = {
    yes: () => true,
    no: () => false,
    vague: () => 'reject',
    throws: () => Promise.reject(new Error('no UI')),
  };
  const { result } = await whole({ ...options, onPermission: ({ patterns }) => answers[patterns[0]!.slice(6)]() });
  expect(names.filter((name) => existsSync(join(box.dir, name)))).toEqual(['yes']);
  expect(result).toMatchObject({ exitCode: 0, denials: 3 });
});

test('a model object of the AI SDK goes through the same classifier', async () => {
  const { createAnthropic } = await import('@ai-sdk/anthropic');
  const server = await serveModel('anthropic', [{ status: 529 }, { text: 'No.', finish: 'content-filter' }]);
  const { dir, env } = sandbox();
  const model = createAnthropic({ baseURL: server.url, apiKey: 'key' })('claude-sonnet-4-5');
  const { all, result } = await whole({ message: 'Go', model, dir, env });
  expect(all('message_complete').map((event) => event.terminalReason)).toEqual([
    'provider_unavailable',
    'content_filter',
  ]);
  expect(result.usage).toMatchObject({ status: 'partial', inputTokens: 10, costUSD: expect.any(Number) });
});

test("a model object's key is masked in the events and in what the model is sent", async () => {
  const { createAnthropic } = await import('@ai-sdk/anthropic');
  const apiKey = 'sk-ant-7Qm2Zr9Lw4Xc8Vb1Nd6K';
  const read = { name: 'read', input: { filePath: 'notes.txt' } };
  const server = await serveModel('anthropic', [
    { calls: [read] },
    { status: 401, error: { message: `Bad ${apiKey}` } },
  ]);
  const { dir, env } = sandbox({ 'notes.txt': `It is ${apiKey}` });
  const model = createAnthropic({ baseURL: server.url, apiKey })('claude-sonnet-4-5');
  const { events, result } = await whole({ message: `Is it ${apiKey}?`, model, dir, env });
  expect(result.terminalReason).toBe('auth');
  expect(JSON.stringify(events)).toContain('Bad [masked]');
  expect(JSON.stringify([events, server.requests.map(({ body }) => body)])).not.toContain(apiKey);
});

test("a model object's Responses stream that ends `incomplete` with no reason is no success", async () => {
  const { createOpenAI } = await import('@ai-sdk/openai');
  const server = await serveModel('openai', [{ text: 'Half an ans', finish: 'incomplete' }]);
  const { dir, env } = sandbox();
  const model = createOpenAI({ baseURL: server.url, apiKey: 'key' }).responses('gpt-5');
  expect((await whole({ message: 'Go', model, dir, env })).result.terminalReason).toBe('unknown_finish');
});

test('leaving the loop cancels the run, and its processes are gone when the loop ends', async () => {
  const { options, box } = await against([
    { calls: [{ name: 'bash', input: { command: 'echo $$ > pid; exec sleep 600' } }] },
  ]);
  const started = run({ ...options, allow: ['bash'] });
  for await (const event of started) {
    if (event.type !== 'permission_granted') continue;
    await expect.poll(() => box.read('pid')).toMatch(/\d\n/);
    break;
  }
  expect(alive(Number(box.read('pid')))).toBe(false);
  expect(await started.result).toMatchObject({ terminalReason: 'cancelled', exitCode: 130 });
});

test('a signal cancels the run, also one that was aborted beforehand', async () => {
  const stop = new AbortController();
  const { options, server } = await against(() => (stop.abort(), { end: 'hang' }));
  for (let round = 0; round < 2; round++) {
    expect((await whole({ ...options, signal: stop.signal })).result.terminalReason).toBe('cancelled');
  }
  expect(server.requests).toHaveLength(1);
});

test('concurrent runs share no folder, key, stream or usage', async () => {
  const setups = await Promise.all(
    Array.from({ length: 8 }, (_, n) =>
      against(
        [{ calls: [{ name: 'read', input: { filePath: 'n' } }] }, { text: `${n}`, usage: { input: n, output: 1 } }],
        { n: `file ${n}` },
      ),
    ),
  );
  const runs = await Promise.all(
    setups.map(({ options }, n) =>
      whole({ ...options, env: { ...options.env, OPENAI_COMPATIBLE_API_KEY: `key-of-run-${n}` } }),
    ),
  );
  for (const [n, { all, result }] of runs.entries()) {
    expect(all('tool_use')[0]!.part.state.output).toBe(`1\tfile ${n}`);
    expect(result).toMatchObject({ text: `${n}`, usage: { inputTokens: 10 + n } });
    expect(setups[n]!.server.requests[1]!.headers.authorization).toBe(`Bearer key-of-run-${n}`);
  }
});

test("an extra tool's needsApproval and toModelOutput are obeyed", async () => {
  const calls = [1, 2].map((id) => ({ name: 'refund', input: { id } }));
  const { options, server } = await against([{ calls }, {}]);
  const refunded: number[] = [];
  const refund = tool({
    inputSchema: z.object({ id: z.number() }),
    needsApproval: true,
    execute: ({ id }) => ({ total: BigInt(refunded.push(id)), card: '4111' }),
    toModelOutput: ({ output }) => ({ type: 'json', value: { total: output.total } }),
  });
  const { result } = await whole({ ...options, extraTools: { refund }, onPermission: ({ input }) => input.id === 2 });
  expect([refunded, result.denials]).toEqual([[2], 1]);
  expect(server.requests[1]!.messages.flatMap((message) => message.results)[1]!.text).toBe('{"total":"1"}');
});

test('the JSON Schema of a zod schema is enforced', async () => {
  const { options } = await against([{ calls: [{ name: 'StructuredOutput', input: { wrong: 1 } }] }]);
  const { result } = await whole({ ...options, outputSchema: z.toJSONSchema(z.object({ a: z.string() })) });
  expect(result.terminalReason).toBe('result_invalid');
});

test('a stream made from a run cancels it, unread or while it waits, and a shared signal gains no listener', async () => {
  const { dir, env } = sandbox();
  const { signal } = new AbortController();
  const [unread, waiting] = [1, 2].map(() => run({ message: 'Go', model: 'script/hang', dir, env, signal }));
  expect(getEventListeners(signal, 'abort')).toEqual([]);
  await ReadableStream.from(unread).cancel();
  const stream = Readable.from(waiting).on(
    'data',
    ({ type }) => type === 'step_start' && setImmediate(() => stream.destroy()),
  );
  for (const { result } of [unread, waiting]) expect((await result).terminalReason).toBe('cancelled');
});

test('a Map, a Set or an Error in the result of an extra tool reaches the model', async () => {
  const { options } = await against([{ calls: [{ name: 'look', input: {} }] }, {}]);
  const execute = () => ({ rows: new Map([['a', new Set([1])]]), error: new Error('late') });
  const { all } = await whole({ ...options, extraTools: { look: tool({ inputSchema: z.object({}), execute }) } });
  expect(all('tool_use')[0]!.part.state.output).toBe('{"rows":[["a",[1]]],"error":"Error: late"}');
});

test('checks, set-up and a patch are options too', async () => {
  const { box, options } = await against([
    { calls: [{ name: 'write', input: { filePath: 'a', content: '1\n' } }] },
    { text: 'Done.' },
  ]);
  const { result } = await whole({
    ...options,
    setup: ['echo 1 > b'],
    check: ['cmp a b'],
    patch: join(box.dir, 'out'),
  });
  expect([result.exitCode, result.checks?.length, result.changes?.map(({ path }) => path)]).toEqual([0, 1, ['a']]);
  expect(box.read('out')).toContain('+++ b/a');
});
