// A real model behind llama.cpp's server. These test the protocol, not the model's wit.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { sandbox } from '../support/sandbox.ts';
import { startRun } from '../support/truerun.ts';
import { startLlama, toolCallPrompt } from './tools.ts';

let llama: Awaited<ReturnType<typeof startLlama>>;
beforeAll(async () => void (llama = await startLlama(['--ctx-size', '2048'])));
afterAll(() => llama.stop());

function ask(message: string, args: string[] = [], model: object = { limit: { output: 200 } }) {
  const config = JSON.stringify({ provider: { 'openai-compatible': { models: { chat: model } } } });
  return startRun(['-m', llama.model, '--tools', '', ...args, message], {
    box: sandbox({ 'a.txt': 'alpha' }),
    env: { ...llama.env, TRUERUN_CONFIG_CONTENT: config },
  });
}

test('an answer comes with reported usage', async () => {
  const { result } = await ask('What is the capital of France?').ended();
  expect(result).toMatchObject({ exitCode: 0, text: expect.stringMatching(/\w/), usage: { status: 'reported' } });
  expect(result.usage.inputTokens).toBeGreaterThan(10);
  expect(result.usage.outputTokens).toBeGreaterThan(0);
});

test('a real tool call runs, and the server takes its result', async () => {
  const { all } = await ask(toolCallPrompt('read', { filePath: 'a.txt' }), [
    '--tools',
    'read',
    '--max-turns',
    '2',
  ]).ended();
  expect(all('tool_use')[0]).toMatchObject({
    part: { tool: 'read', state: { status: 'completed', output: '1\talpha' } },
  });
  // What the model says next is its own affair. The usage shows that the server read the longer history.
  const [call, reply] = all('message_complete');
  expect(call).toMatchObject({ finish: 'tool-calls' });
  expect(reply!.usage.inputTokens).toBeGreaterThan(call!.usage.inputTokens);
});

test('a reply that is always cut by length is continued twice, and then fails', async () => {
  const { result, all } = await ask('Tell a long story.', [], { limit: { output: 3 } }).ended();
  expect(result).toMatchObject({ exitCode: 4, terminalReason: 'output_limit', usage: { outputTokens: 9 } });
  expect(all('message_complete').map(({ finish }) => finish)).toEqual(['length', 'length', 'length']);
});

test("a prompt beyond the server's context is a context limit, and is not retried", async () => {
  const { result, all } = await ask('one two three '.repeat(3000)).ended();
  expect(result).toMatchObject({ exitCode: 4, terminalReason: 'context_limit', usage: { calls: 1 } });
  expect(all('session_error')).toMatchObject([{ code: '400' }]);
});

// This one is last, since it ends the server.
test('a server that is killed in mid-stream is a temporary failure, and its text is no answer', async () => {
  const running = ask('Tell a long story.', ['--deltas', '--max-retries', '1'], { options: { ignore_eos: true } });
  await running.sees('"text_delta"');
  await llama.stop('SIGKILL');
  const { result, all } = await running.ended();
  expect(all('message_complete')).toMatchObject([
    { terminalReason: 'stream_incomplete', partialText: expect.any(String) },
    { terminalReason: 'provider_unavailable' },
  ]);
  expect(result).toMatchObject({ exitCode: 75, retryable: true, text: '', usage: { status: 'missing' } });
});
