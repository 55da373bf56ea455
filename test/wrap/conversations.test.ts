import { expect, test } from 'vitest';
import type { Turn } from '../support/model-server.ts';
import { serveModel } from '../support/truerun.ts';
import { call, done } from '../support/turns.ts';
import { fakeAgent, playWrapped, scripted, startWrap } from '../support/wrap.ts';

const look = call('look');
const title = { chat: 'Write a title', tools: [] };
const failure: Turn = { status: 400 };
const delegate = call('task', { description: 'Helper', prompt: 'Help me', subagent_type: 'explore' });
const child = { chat: 'Help me' };

test('a side call is marked and counted, and never decides', async () => {
  const { result, all } = await playWrapped('anthropic', [done, { text: 'A title' }, failure], [{}, title, title]);
  expect(result).toMatchObject({ exitCode: 0, text: 'Done.', usage: { calls: 3, inputTokens: 20 } });
  expect(all('message_complete').map(({ side }) => side)).toEqual([undefined, true, true]);
  expect(all('text')).toHaveLength(1);
});

test('a side call that succeeds does not hide a failure', async () => {
  const { result } = await playWrapped('anthropic', [failure, { text: 'A title' }], [{}, title]);
  expect(result).toMatchObject({ terminalReason: 'request_rejected', text: '' });
});

test('a title that is asked for first, and fails last, neither decides nor uses a turn', async () => {
  const server = (request: { tools: string[] }) => (request.tools.length > 0 ? done : { ...failure, delayMs: 600 });
  const steps = [{ ...title, detach: true }, { sleep: 200 }, {}, { sleep: 1200 }];
  const { result, all } = await playWrapped('anthropic', server, steps, ['--max-turns', '1']);
  expect(result).toMatchObject({ exitCode: 0, text: 'Done.' });
  expect(all('message_complete').find(({ status }) => status === 'error')?.side).toBe(true);
});

test('where no call offers tools, the last one decides', async () => {
  const steps = [title, { chat: 'Another', tools: [] }];
  expect((await playWrapped('anthropic', [done, failure], steps)).result.terminalReason).toBe('request_rejected');
  expect((await playWrapped('anthropic', [failure, done], steps)).result.text).toBe('Done.');
});

test("Codex's tools, which are an item of the input, make a main conversation", async () => {
  const input = [{ type: 'additional_tools', tools: [{ type: 'namespace', name: 'n', tools: [{ name: 'look' }] }] }];
  const { result } = await playWrapped('openai', [done, failure], [{ tools: [], body: { input } }, title]);
  expect(result.exitCode).toBe(0);
});

test('a last turn without tools is still the main conversation', async () => {
  const { result } = await playWrapped('anthropic', [look, done], [{}, { answer: ['call_0_0'], tools: [] }]);
  expect(result).toMatchObject({ exitCode: 0, text: 'Done.' });
});

test.for(['anthropic', 'google'] as const)('a child with no header stands beneath its call, on %s', async (wire) => {
  const turns = [delegate, look, { text: 'Found' }, done];
  const steps = [{}, child, { ...child, answer: ['call_1_0'] }, { answer: ['call_0_0'], tool: 'task' }];
  const { result, all } = await playWrapped(wire, turns, steps);
  expect(result).toMatchObject({ exitCode: 0, text: 'Done.', usage: { inputTokens: 40 } });
  expect(all('subagent_start')).toMatchObject([
    { agent: 'explore', title: 'Helper', span: { parentSpanID: all('tool_start')[0]!.spanID } },
  ]);
  expect(all('subagent_complete')).toMatchObject([{ status: 'completed', text: 'Found', usage: { inputTokens: 20 } }]);
  expect(all('tool_use').map(({ part, status }) => [part.tool, status])).toEqual([
    ['look', 'completed'],
    ['task', 'completed'],
  ]);
});

test('a child that fails, or keeps failing, fails only itself', async () => {
  const server = ({ raw }: { raw: string }, index: number) =>
    index === 0 ? delegate : raw.includes('Do the task') ? done : failure;
  const steps = [{}, { ...child, times: 4 }, { answer: ['call_0_0'], tool: 'task' }];
  const { result, all, requests } = await playWrapped('anthropic', server, steps, ['--max-retries', '1']);
  expect(result.exitCode).toBe(0);
  expect(all('subagent_complete')).toMatchObject([{ terminalReason: 'request_rejected' }]);
  expect(requests).toHaveLength(4);
});

test("a child's answer does not make up for the call that its parent never answered", async () => {
  const { result } = await playWrapped('anthropic', [delegate, done], [{}, child]);
  expect(result.terminalReason).toBe('agent_failed');
});

test('a child that a header names may outlive the call that started it', async () => {
  const server = await serveModel('anthropic', [delegate, look, done, { text: 'Found' }], { checkHistory: false });
  const named = { ...child, wire: 'anthropic', headers: { 'x-claude-code-agent-id': 'a1' } };
  const main = { wire: 'anthropic' };
  const steps = [main, named, { ...main, answer: ['call_0_0'], tool: 'task' }, { ...named, answer: ['call_1_0'] }];
  const { result, all } = await startWrap([], fakeAgent('claude', steps), { env: server.env }).ended();
  expect(result).toMatchObject({ exitCode: 0, text: 'Done.' });
  expect(all('subagent_complete')).toMatchObject([{ status: 'completed', text: 'Found' }]);
  expect(all('tool_use').map(({ status }) => status)).toEqual(['completed', 'completed']);
});

test.for<[string, Turn]>([
  ['completed', done],
  ['request_rejected', failure],
])('after a compaction the new history is the main conversation, and ends as %s', async ([reason, last]) => {
  const summary = { answer: ['call_0_0'], say: 'Summarise this', tools: [] };
  const { result, all } = await playWrapped(
    'anthropic',
    [look, { text: 'A summary' }, last],
    [{}, summary, { chat: 'A summary' }],
  );
  expect(result.terminalReason).toBe(reason);
  expect(all('message_complete').map(({ side }) => side)).toEqual([undefined, true, undefined]);
  expect(all('tool_use')).toMatchObject([{ status: 'completed' }]);
});

test("OpenAI's own compaction is a side call with usage", async () => {
  const compacted = {
    id: 'c',
    output: [{ type: 'message', role: 'user', content: [] }],
    usage: { input_tokens: 500, output_tokens: 50 },
  };
  const reply = { body: JSON.stringify(compacted), headers: { 'content-type': 'application/json' } };
  const { result, all } = await playWrapped(
    'openai',
    [done, reply],
    [{}, { stream: false, path: '/openai/v1/responses/compact' }],
  );
  expect(result).toMatchObject({ exitCode: 0, text: 'Done.', usage: { inputTokens: 510 } });
  expect(all('message_complete')[1]).toMatchObject({ side: true, status: 'completed' });
});

test('many calls at once are all counted', async () => {
  const steps = Array.from({ length: 40 }, (_, at) => ({ chat: `Item ${at}`, tools: [], detach: true }));
  const { result, stderr } = await playWrapped('openai-compatible', [{ ...done, delayMs: 100 }], steps);
  expect(result).toMatchObject({ exitCode: 0, usage: { calls: 40, inputTokens: 400 } });
  expect(stderr).not.toContain('Warning');
});

test.for<[string, object, object]>([
  ['previous_response_id', {}, { previous_response_id: 'resp_0' }],
  ['conversation', { conversation: 'conv_1' }, { conversation: { id: 'conv_1' } }],
])('a new message that continues a stored history by %s is the same conversation', async ([, first, next]) => {
  const steps = [{ body: first }, { chat: 'Now the second part', body: next }];
  const failed = await playWrapped('openai', [done, failure], steps);
  expect(failed.result.terminalReason).toBe('request_rejected');
  const { result, all } = await playWrapped('openai', [done, { text: 'Both done.' }], steps);
  expect(result).toMatchObject({ exitCode: 0, text: 'Both done.' });
  expect(all('subagent_start')).toEqual([]);
});

test('a child and its parent that both use stored histories are kept apart', async () => {
  const answer = (id: string, previous: string) => ({
    body: { previous_response_id: previous, input: [{ type: 'function_call_output', call_id: id, output: 'seen' }] },
  });
  const turns = [look, delegate, look, { text: 'Found' }, done];
  const steps = [{}, answer('call_0_0', 'resp_0'), child, answer('call_2_0', 'resp_2'), answer('call_1_0', 'resp_1')];
  const { result, all } = await playWrapped('openai', turns, steps);
  expect(result).toMatchObject({ exitCode: 0, text: 'Done.' });
  expect(all('subagent_complete')).toMatchObject([{ status: 'completed', text: 'Found' }]);
});

test.for<[string, object, string]>([
  ['asks again', {}, 'Done.'],
  ['asks something else', { chat: 'Another', tools: [] }, 'Done.'],
  ['asks for the rest', { say: 'Go on' }, 'Half Done.'],
  ['asks for the rest of the stored reply', { chat: 'Go on', body: { previous_response_id: 'resp_0' } }, 'Half Done.'],
])('after a cut answer, a program that %s gets the right text', async ([, next, text]) => {
  const steps = [{ tools: [] }, { tools: [], ...next }];
  const { result } = await playWrapped('openai', [{ text: 'Half ', finish: 'length' }, done], steps);
  expect(result).toMatchObject({ exitCode: 0, text });
});

test.each([
  [
    ['exec', '--model', 'mock-model', 'Fix the cart'],
    '<context>You can exec tools.</context>\nFix the cart',
    ['Fix the cart'],
  ],
  [['--prompt=Review'], 'Some context\nReview', ['Review']],
  [['exec', '--note', 'not for the model'], 'You can exec tools. The task came on stdin.', []],
])('of the arguments %j, the prompt is the one that the model was told', async (args, chat, prompts) => {
  const server = await serveModel('anthropic', [done], { checkHistory: false });
  const command = [...scripted([{ wire: 'anthropic', chat, times: 2 }]), ...args];
  const { all } = await startWrap([], command, { env: server.env }).ended();
  expect(all('user_message').map(({ parts }) => parts)).toEqual(prompts.map((text) => [{ type: 'text', text }]));
});
