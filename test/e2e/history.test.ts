// What goes back to a model. The server checks every history as a real provider would.
import { describe, expect, test } from 'vitest';
import { apiKey, type Turn, type Wire, wires } from '../support/model-server.ts';
import { sandbox } from '../support/sandbox.ts';
import { inProcess, read, trial } from '../support/trial.ts';
import { serveModel } from '../support/truerun.ts';

const done = { text: 'Done.' };
const thought = { reasoning: 'Private musing', text: 'Looking.', calls: [read()] };

/** Runs that share one workspace and one store. */
function workspace() {
  const box = sandbox({ 'a.txt': 'alpha' });
  return (server: { model: string; env: object }, options = {}) =>
    inProcess({ model: server.model, dir: box.dir, ...options, env: { ...box.env, ...server.env } });
}

describe.for(wires)('on %s', (wire) => {
  test('signatures and reasoning survive the loop and a resume, and the prompt only ever grows', async () => {
    const server = await serveModel(wire, [thought, { ...thought, calls: [read('.')] }, done]);
    const run = workspace();
    for (const options of [{}, { continue: true }, {}]) expect((await run(server, options)).result.exitCode).toBe(0);

    const [first, second, third, resumed, fresh] = server.requests;
    const signature = (n: number) => (wire === 'openai-compatible' ? thought.reasoning : `mock-signature-${n}`);
    expect(resumed!.messages.flatMap((message) => message.signature ?? [])).toEqual([signature(0), signature(1)]);
    // A provider's cache needs the same bytes up to the new messages.
    const split = ({ contents, messages, input, ...rest }: Record<string, unknown>) => ({
      history: JSON.stringify(contents ?? messages ?? input).slice(0, -1),
      rest: JSON.stringify(rest),
    });
    [first, second, third, resumed]
      .map((request) => split(request!.body))
      .reduce((earlier, later) => {
        expect({ ...later, history: later.history.slice(0, earlier.history.length) }).toEqual(earlier);
        return later;
      });
    const withoutCacheKey = (raw: string) => raw.replace(/"prompt_cache_key":"\w+"/, '');
    expect(withoutCacheKey(fresh!.raw)).toBe(withoutCacheKey(first!.raw));
  });

  test("a session goes on with any other provider, which never sees this one's reasoning", async () => {
    for (const other of wires.filter((name) => name !== wire)) {
      const run = workspace();
      await run(await serveModel(wire, [{ ...thought, calls: [{ ...read(), id: 'functions.read:0' }] }, done]));
      const server = await serveModel(other, [done]);
      expect((await run(server, { continue: true })).result.exitCode).toBe(0);
      expect(server.requests[0]!.messages[2]).toMatchObject({ results: [{ text: '1\talpha' }] });
      expect(server.requests[0]!.raw).not.toMatch(/musing|mock-signature/);
    }
  });

  test('whatever the model said, the history stays acceptable, also after a resume', async () => {
    const deep = `${'{"a":'.repeat(200)}1${'}'.repeat(200)}`;
    const inputs = ['{"filePath":"a.t', '[1]', deep, '{"filePath":"\\ud83d"}'];
    const calls = [...inputs.map((input) => ({ name: 'read', input })), { name: '9 odd.name', input: {} }];
    const turns = [{ text: ' \n', calls }, { text: 'Half \ud83d', finish: 'length' }, { reasoning: 'Only this' }, done];
    const server = await serveModel(wire, turns as Turn[]);
    const run = workspace();
    const { all } = await run(server);
    expect(all('tool_use').map((event) => event.terminalReason)).toEqual(calls.map(() => 'tool_invalid_input'));
    expect((await run(server, { continue: true })).result.text).toBe('Done.');
    for (const { raw } of server.requests) expect(raw).not.toMatch(/(?<!\\)\\ud83d|"name":"9 odd/);
  });

  test('a key that comes back in an error or an answer is masked, even where the quote is cut', async () => {
    const echo = (message: string) => ({ status: 503, error: { message }, headers: { 'retry-after-ms': '1' } });
    const turns = [echo(`Bad ${apiKey}`), echo(`${'x '.repeat(492)}${apiKey}`), { text: `It is ${apiKey}` }];
    const { events, result } = await trial(wire, turns);
    expect(result.text).toBe('It is [masked]');
    expect(JSON.stringify(events)).not.toContain(apiKey.slice(0, 12));
  });
});

const oddCalls: [string, { id?: string | null; index?: number | null }, readonly Wire[]][] = [
  ['the same id', { id: 'same' }, wires],
  ['an id that other providers refuse', { id: `a.b:${'c'.repeat(70)}` }, wires],
  ['no id', { id: null }, ['google', 'openai-compatible']],
  ['no index', { index: null }, ['openai-compatible']],
  ['the same index', { index: 0 }, ['openai-compatible']],
  ['the same index and no id', { index: 0, id: null }, ['openai-compatible']],
  ['the same index and id', { index: 0, id: 'same' }, ['openai-compatible']],
  ['neither index nor id', { index: null, id: null }, ['openai-compatible']],
];

test.concurrent.for(oddCalls.flatMap(([name, fields, on]) => on.map((wire) => ({ name, fields, wire }))))(
  'calls with $name, on $wire, stay apart under ids that are the same everywhere',
  async ({ fields, wire }) => {
    const turn = { calls: ['a.txt', 'b.txt'].map((file) => ({ ...read(file), ...fields })) };
    const { result, all, requests } = await trial(wire, [turn, turn, done]);
    expect(result.exitCode, result.error?.message).toBe(0);
    const results = requests[2]!.messages.flatMap((message) => message.results);
    expect(results.map(({ text }) => text)).toEqual(['1\talpha', '1\tbeta', '1\talpha', '1\tbeta']);
    const ids = all('tool_start').map(({ part, span }) => [part.callID, span.attributes['gen_ai.tool.call.id']]);
    expect(ids).toEqual(results.map(({ id }) => [id, id]));
  },
);

test('Anthropic is asked to cache the system prompt and the conversation', async () => {
  const { requests } = await trial('anthropic', [done]);
  const mark = { cache_control: { type: 'ephemeral' } };
  expect(requests[0]!.body).toMatchObject({ ...mark, system: [mark, {}] });
});

const thoughts = (thinkingConfig: object) => ({ generationConfig: { thinkingConfig } });
const summarized = { type: 'adaptive', display: 'summarized' };

test.concurrent.for([
  ['google/gemini-2.5-flash', { thinking: true }, thoughts({ includeThoughts: true })],
  ['google/gemini-2.5-flash', { thinking: true, variant: 'none' }, thoughts({ thinkingBudget: 0 }), 'includeThoughts'],
  ['google/gemini-2.0-flash', { thinking: true }, {}, 'includeThoughts'],
  ['google/gemini-3-pro-preview', { variant: 'high' }, thoughts({ thinkingLevel: 'high' }), 'includeThoughts'],
  ['anthropic/claude-sonnet-4-5', { variant: 'high', thinking: true }, { thinking: { type: 'enabled' } }],
  ['anthropic/claude-opus-4-7', { thinking: true }, { thinking: summarized }],
  ['anthropic/claude-opus-4-7', { variant: 'max' }, { thinking: summarized, output_config: { effort: 'max' } }],
  ['openai/gpt-5', { thinking: true }, { reasoning: { summary: 'auto' }, include: ['reasoning.encrypted_content'] }],
  ['openai/gpt-5', { variant: 'low' }, { reasoning: { effort: 'low' }, store: false }, '"summary"'],
  ['openai/our-own-name', { variant: 'high' }, { reasoning: { effort: 'high' } }],
  ['openai/gpt-4o', { variant: 'high', thinking: true }, {}, '"reasoning"'],
  ['openai-compatible/any', { variant: 'minimal' }, { reasoning_effort: 'minimal' }],
] as [string, { thinking?: true }, object, string?][])('%s is told of %j', async ([model, options, sent, unsent]) => {
  const { requests, all } = await trial(model.split('/')[0] as Wire, [{ reasoning: 'Hmm', text: 'Done.' }], {
    model,
    ...options,
  });
  expect(requests[0]!.body).toMatchObject(sent);
  if (unsent) expect(requests[0]!.raw).not.toContain(unsent);
  expect(all('reasoning').map(({ part }) => part.text)).toEqual(options.thinking ? ['Hmm'] : []);
});

test('reasoning that is bound to an earlier prompt is left out, and new reasoning goes back', async () => {
  const prefixes = new Map<string, string>();
  const server = await serveModel(
    'anthropic',
    ({ body, system }, index) => {
      const signed = body.messages.flatMap(({ content }) => content).filter(({ signature }) => signature);
      if (signed.some(({ signature }) => prefixes.get(signature) !== system)) {
        return { status: 400, error: { message: 'The block is bound to a different conversation.' } };
      }
      prefixes.set(`mock-signature-${index}`, system);
      return index % 3 === 0 ? thought : done;
    },
    { checkHistory: false },
  );
  const go = workspace();
  await go(server);
  const { result, all } = await go(server, { continue: true, appendSystemPrompt: ['Be brief.'] });
  expect([result.exitCode, all('warning').length]).toEqual([0, 1]);
  expect(server.requests.at(-1)!.raw.match(/mock-signature-\d/g)).toEqual(['mock-signature-3']);
});

test("Kimi's own call ids go back to it, and are made legal for another model", async () => {
  const turns = [{ calls: [{ ...read(), id: 'functions.read:0' }] }, done];
  const [kimi, other] = [
    await serveModel('openai-compatible', turns, { checkHistory: false }),
    await serveModel('anthropic', [done]),
  ];
  const go = workspace();
  await go(kimi);
  expect(kimi.requests[1]!.body.messages.at(-1)).toMatchObject({
    tool_call_id: 'functions.read:0',
    content: '1\talpha',
  });
  expect((await go(other, { continue: true })).result.exitCode).toBe(0);
  expect(other.requests[0]!.raw).toMatch(
    /"id":"functions_read_0".*"tool_use_id":"functions_read_0","content":"1\\talpha"/,
  );
});

test("Mistral is never sent a user's message straight after a result", async () => {
  const server = await serveModel('openai-compatible', [{ calls: [read()] }, done]);
  const [go, mistral] = [workspace(), { ...server, model: 'openai-compatible/Devstral-Small' }];
  await go(mistral, { maxTurns: 1 });
  await go(mistral, { continue: true });
  expect(server.requests[1]!.body.messages.map(({ role }) => role).join(' ')).toBe(
    'system user assistant tool assistant user',
  );
});
