// Pins what the AI SDK's adapters make of each byte stream. The classifier relies on all of it, so a failure here after
// an upgrade means that the classifier needs another look. These tests also prove the model server.
import { createAnthropic } from '@ai-sdk/anthropic';
import { createGoogleGenerativeAI } from '@ai-sdk/google';
import { createOpenAI } from '@ai-sdk/openai';
import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { describe, expect, onTestFinished, test } from 'vitest';
import { apiKey, modelServer, type ModelServer, type Turn, type Wire, wires } from '../support/model-server.ts';

const providers = {
  google: createGoogleGenerativeAI,
  anthropic: createAnthropic,
  openai: createOpenAI,
  'openai-compatible': createOpenAICompatible,
};
const question = { role: 'user', content: [{ type: 'text', text: 'hi' }] };
const read = { name: 'read', input: { path: 'a' } };

async function serve(wire: Wire, ...turns: Turn[]) {
  const server = await modelServer(wire, turns);
  onTestFinished(() => server.close());
  return server;
}

async function call(wire: Wire, server: ModelServer, prompt: any[] = [question], abortSignal?: AbortSignal) {
  const model = providers[wire]({ name: 'mock', apiKey, baseURL: server.url })('mock-model');
  const tools = [{ type: 'function', name: 'read', inputSchema: { type: 'object' } } as const];
  const parts: any[] = [];
  let thrown: any;
  try {
    const { stream } = await model.doStream({
      prompt,
      tools,
      abortSignal,
      providerOptions: { openai: { store: false } },
    });
    for await (const part of stream) parts.push(part);
  } catch (error) {
    thrown = error;
  }
  const all = (type: string) => parts.filter((part) => part.type === type);
  const [finish] = all('finish');
  const ending = thrown ? `throws ${thrown.statusCode}` : (finish?.finishReason.unified ?? 'none');
  const text = all('text-delta').map((part) => part.delta);
  // `outcome` holds all four inputs of a classifier: an error part, a thrown error, the finish, and the lack of one.
  return { parts, all, thrown, finish, text: text.join(''), outcome: (all('error').length ? 'part+' : '') + ending };
}

const run = async (wire: Wire, turn: Turn) => call(wire, await serve(wire, turn));

describe('finish words', () => {
  const words: Record<Wire, Record<string, string>> = {
    google: {
      stop: 'STOP',
      length: 'MAX_TOKENS CONTINUATION',
      'content-filter': 'SAFETY RECITATION BLOCKLIST PROHIBITED_CONTENT SPII IMAGE_SAFETY',
      error: 'MALFORMED_FUNCTION_CALL',
      other:
        'UNEXPECTED_TOOL_CALL TOO_MANY_TOOL_CALLS MISSING_THOUGHT_SIGNATURE MALFORMED_RESPONSE LANGUAGE ' +
        'IMAGE_PROHIBITED_CONTENT OTHER FINISH_REASON_UNSPECIFIED',
    },
    anthropic: {
      stop: 'end_turn stop_sequence pause_turn',
      'tool-calls': 'tool_use',
      length: 'max_tokens model_context_window_exceeded',
      'content-filter': 'refusal',
      other: 'compaction novel',
    },
    openai: { length: 'max_output_tokens', 'content-filter': 'content_filter', other: 'novel' },
    'openai-compatible': {
      stop: 'stop',
      'tool-calls': 'tool_calls function_call',
      length: 'length',
      'content-filter': 'content_filter',
      other: 'error eos',
    },
  };

  test.each(wires)('%s', async (wire) => {
    for (const [unified, list] of Object.entries(words[wire])) {
      for (const raw of list.split(' ')) {
        expect((await run(wire, { text: 'a', finish: { raw } })).finish.finishReason).toEqual({ unified, raw });
      }
    }
  });

  test('Responses gives a reasonless incomplete the look of success', async () => {
    for (const finish of ['stop', 'incomplete'] as const) {
      expect((await run('openai', { finish })).finish.finishReason).toEqual({ unified: 'stop', raw: undefined });
    }
    expect((await run('openai', { calls: [read], finish: { raw: 'novel' } })).outcome).toBe('tool-calls');
  });

  test('Gemini explains a malformed call only in metadata', async () => {
    const { finish } = await run('google', { finish: 'error', error: { message: 'why' } });
    expect(finish.providerMetadata.google.finishMessage).toBe('why');
  });

  test('a prompt that Gemini blocks is filtered, whatever the reason', async () => {
    const { finish } = await run('google', { body: 'data: {"promptFeedback":{"blockReason":"OTHER"}}\n\n' });
    expect(finish.finishReason).toEqual({ unified: 'content-filter', raw: 'OTHER' });
  });
});

// One outcome for all wires, or one each for Google, Anthropic, Responses and compatible.
// prettier-ignore
const outcomes: [string, Turn, string | string[]][] = [
  ['an empty answer', {}, 'stop'],
  ['a call', { calls: [read] }, 'tool-calls'],
  ['a call under the word for stop', { calls: [read], finish: 'stop' }, ['tool-calls', 'stop', 'tool-calls', 'stop']],
  ['length', { text: 'a', finish: 'length' }, 'length'],
  ['a filter', { finish: 'content-filter' }, 'content-filter'],
  ['an error finish', { reasoning: 'a', finish: 'error' }, ['error', 'other', 'error', 'other']],
  ['no finish', { text: 'a', finish: null }, ['interrupted', 'interrupted', 'interrupted', 'part+error']],
  ['no [DONE]', { text: 'a', end: 'no-done' }, 'stop'],
  ['an empty body', { body: '' }, ['interrupted', 'none', 'interrupted', 'part+error']],
  ['an HTML body', { body: '<html></html>' }, ['interrupted', 'none', 'interrupted', 'part+error']],
  ['an error as bare JSON', { body: '{"error":{"code":500}}' }, ['interrupted', 'none', 'interrupted', 'part+error']],
  ['a cut in the first frame', { text: 'a', cutAt: 30 }, ['interrupted', 'none', 'interrupted', 'part+error']],
  ['a cut before any content', { finish: null }, ['interrupted', 'none', 'interrupted', 'part+error']],
  ['an error first', { streamError: { status: 529, first: true } }, ['part+error', 'throws 529', 'throws 500', 'part+error']],
  ['an error after text', { text: 'a', streamError: {} }, ['part+error', 'part+none', 'part+error', 'part+error']],
  ['an error, then stop', { text: 'a', streamError: { thenStop: true } }, ['part+stop', 'part+stop', 'part+error', 'part+stop']],
  ['bad JSON, then stop', { text: 'a'.repeat(4000), corruptAt: 2000 }, ['part+stop', 'part+stop', 'part+error', 'part+stop']],
  ['a destroyed socket', { text: 'a', end: 'reset' }, 'throws 200'],
  ['HTTP 429', { status: 429 }, 'throws 429'],
  ['no usage', { usage: null }, ['stop', 'throws undefined', 'stop', 'stop']],
  ['usage without output', { text: 'a', usage: { input: 10 } }, ['stop', 'part+other', 'part+error', 'stop']],
];

describe.each(wires)('%s', (wire) => {
  test.each(outcomes)('%s', async (_, turn, expected) => {
    expect((await run(wire, turn)).outcome).toBe(Array.isArray(expected) ? expected[wires.indexOf(wire)] : expected);
  });

  test('an HTTP error keeps its message and headers', async () => {
    const { thrown } = await run(wire, { status: 429, error: { message: 'slow' }, headers: { 'retry-after': '3' } });
    expect(thrown).toMatchObject({ message: 'slow', isRetryable: true, responseHeaders: { 'retry-after': '3' } });
  });

  test('an in-band error is a plain object, with a status on all wires but the compatible one', async () => {
    const [{ error }] = (await run(wire, { text: 'a', streamError: { status: 429 } })).all('error');
    expect(error).not.toBeInstanceOf(Error);
    expect(error.statusCode ?? undefined).toBe(wire === 'openai-compatible' ? undefined : 429);
  });

  test('a call with cut arguments arrives before a length finish', async () => {
    const { all, outcome } = await run(wire, { calls: [{ name: 'read', input: '{"pa' }], finish: 'length' });
    expect([all('tool-call')[0].input, outcome]).toEqual(['{"pa', 'length']);
  });

  test.each<Turn>([{ gzip: true }, { gapMs: 1 }, { pingForMs: 60 }, { splitAt: [1, 99, 100, 333] }])(
    'text survives delivery %#',
    async (delivery) => {
      expect(await run(wire, { text: ['é', '😀\0'], ...delivery })).toMatchObject({ text: 'é😀\0', outcome: 'stop' });
    },
  );

  test.each(['hang', 'pings', 'no-headers'] as const)('%s lasts until the client aborts', async (end) => {
    const signal = AbortSignal.timeout(150);
    const { thrown, finish } = await call(wire, await serve(wire, { text: 'a', end }), undefined, signal);
    expect([signal.aborted, Boolean(thrown), finish]).toEqual([true, true, undefined]);
  });

  test.each([false, true])('usage totals include their details (sent twice: %s)', async (usageTwice) => {
    const { finish } = await run(wire, { usage: { input: 100, cacheRead: 80, output: 50, reasoning: 30 }, usageTwice });
    expect(finish.usage.inputTokens).toMatchObject({ total: 100, noCache: 20, cacheRead: 80 });
    expect(finish.usage.outputTokens.total).toBe(50);
    expect(finish.usage.outputTokens.reasoning).toBe(wire === 'anthropic' ? undefined : 30);
  });
});

describe('missing usage', () => {
  test.each(['google', 'openai', 'openai-compatible'] as const)('%s leaves absent usage undefined', async (wire) => {
    const { usage } = (await run(wire, { usage: null })).finish;
    expect([usage.inputTokens.total, usage.outputTokens.total, usage.raw]).toEqual([undefined, undefined, undefined]);
  });

  test.each(['google', 'openai-compatible'] as const)('%s turns an empty object into zeros', async (wire) => {
    const { usage } = (await run(wire, { usage: {} })).finish;
    expect([usage.inputTokens.total, usage.outputTokens.total, usage.raw]).toEqual([0, 0, {}]);
  });

  test('after a cut, Anthropic has counts only in its opening part', async () => {
    const { all, finish } = await run('anthropic', { text: 'a', finish: null, usage: { input: 77, output: 5 } });
    expect(finish.usage.inputTokens.total).toBeUndefined();
    expect(all('custom')[0].kind).toBe('anthropic.message_start');
    expect(JSON.stringify(all('custom')[0].providerMetadata)).toContain(':77');
  });

  test('after a cut, Gemini keeps the last counts that it saw', async () => {
    const { finish } = await run('google', { text: 'a', finish: null, usageTwice: true });
    expect(finish.usage.inputTokens.total).toBe(10);
  });

  test('reasoning that a compatible server counts outside the total is not corrected', async () => {
    const { finish } = await run('openai-compatible', { usage: { input: 1, output: 2, reasoning: 50 } });
    expect(finish.usage.outputTokens).toMatchObject({ total: 2, reasoning: 50 });
  });
});

describe.each(wires)('history on %s', (wire) => {
  const use = (toolCallId: string, input: unknown = {}) => ({ type: 'tool-call', toolCallId, toolName: 'read', input });
  const said = (...content: object[]) => ({ role: 'assistant', content });
  const result = (toolCallId: string) => ({
    role: 'tool',
    content: [{ type: 'tool-result', toolCallId, toolName: 'read', output: { type: 'text', value: 'ok' } }],
  });

  test('a tool turn is accepted only with its signature, and reads the same on every wire', async () => {
    const server = await serve(wire, { reasoning: 'hm', text: 'a', calls: [read] }, { text: 'done' });
    const { parts, all } = await call(wire, server);
    const signed = parts.findLast((part) => part.type.startsWith('reasoning') && part.providerMetadata);
    const [{ toolCallId: id, providerMetadata }] = all('tool-call');
    const next = (turn: object) => call(wire, server, [{ role: 'system', content: 'sys' }, question, turn, result(id)]);

    expect((await next(said(use(id, read.input)))).thrown.message).toContain('without its reasoning or signature');
    const reasoning = { type: 'reasoning', text: 'hm', providerOptions: signed?.providerMetadata };
    const replay = { ...use(id, read.input), providerOptions: providerMetadata };
    expect((await next(said(reasoning, { type: 'text', text: 'a' }, replay))).text).toBe('done');
    const { system, tools, messages } = server.requests[2]!;
    expect([system, tools]).toEqual(['sys', ['read']]);
    expect(messages).toMatchObject([
      { role: 'user', text: 'hi' },
      { role: 'assistant', text: 'a', calls: [{ id, ...read }] },
      { role: 'tool', results: [{ id, text: 'ok' }] },
    ]);
  });

  test.each([
    ['has no result', [said(use('a')), question]],
    ['has no call', [said({ type: 'text', text: 'a' }), result('a')]],
    ['is repeated', [said(use('a')), result('a'), said(use('a')), result('a')]],
  ])('a history in which an id %s is refused', async (message, history) => {
    const { thrown } = await call(wire, await serve(wire, {}), [question, ...history]);
    expect(thrown).toMatchObject({ statusCode: 400, message: expect.stringContaining(message) });
  });
});

// The adapters repair some of these before sending, so they are posted directly.
test.each<[Wire, string, string, object]>([
  ['anthropic', 'white space', 'messages', { role: 'user', content: [{ type: 'text', text: '' }] }],
  ['anthropic', 'must have content', 'messages', { role: 'user', content: [] }],
  ['anthropic', 'illegal', 'messages', { role: 'assistant', content: [{ type: 'tool_use', id: 'a.b', input: {} }] }],
  ['openai', 'not a JSON object', 'responses', { type: 'function_call', call_id: 'a', arguments: '{"pa' }],
  ['openai', 'no route', 'models', {}],
])('%s refuses a request with "%s", and keeps its turn', async (wire, message, path, item) => {
  const server = await serve(wire, { text: 'first' }, { text: 'second' });
  const body = JSON.stringify({ messages: [item], input: [item] });
  const response = await fetch(`${server.url}/${path}`, { method: 'POST', body });
  expect(await response.text()).toContain(message);
  expect((await call(wire, server)).text).toBe('first');
});
