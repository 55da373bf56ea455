// A real Ollama, with a window small enough to overflow. These test the protocol, not the model's wit.
import { buffer } from 'node:stream/consumers';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { serve } from '../support/network.ts';
import { sandbox } from '../support/sandbox.ts';
import { run } from '../support/truerun.ts';
import { startOllama, toolCallPrompt } from './tools.ts';

const WINDOW = 1024;
const words = (count: number) => 'one two three four '.repeat(count / 4);

let ollama: Awaited<ReturnType<typeof startOllama>>;
beforeAll(async () => void (ollama = await startOllama('0.24.0', WINDOW)));
afterAll(() => ollama.stop());

function ask(args: string[], { provider = 'ollama', address = ollama.address, model = {}, box = sandbox() } = {}) {
  const config = { provider: { [provider]: { models: { chat: model } } } };
  const env = {
    OLLAMA_HOST: address,
    OPENAI_COMPATIBLE_BASE_URL: `http://${address}/v1`,
    TRUERUN_CONFIG_CONTENT: JSON.stringify(config),
  };
  return run(['-m', `${provider}/chat`, '--tools', '', ...args], { box, env });
}

/** Passes requests on to Ollama, and keeps the chats with their status. */
async function recorder() {
  const chats: { body: string; status: number }[] = [];
  const address = await serve(async (request, response) => {
    const body = request.method === 'POST' ? String(await buffer(request)) : undefined;
    const reply = await fetch(`http://${ollama.address}${request.url}`, { method: request.method, body });
    if (request.url === '/api/chat') chats.push({ body: body!, status: reply.status });
    response.writeHead(reply.status).end(await reply.text());
  });
  return { address, chats };
}

test('an answer comes with reported usage', async () => {
  const { result } = await ask(['What is the capital of France?']);
  expect(result).toMatchObject({ exitCode: 0, text: expect.stringMatching(/\w/), usage: { status: 'reported' } });
});

test.for(['ollama', 'openai-compatible'])('as %s, a prompt that is too large by itself fails', async (provider) => {
  const { result } = await ask([words(WINDOW)], { provider });
  expect(result).toMatchObject({ exitCode: 4, terminalReason: 'context_limit', text: '' });
});

test('limit.context sets the window', async () => {
  const { all } = await ask([`${words(WINDOW)} What is the capital of France?`], {
    model: { limit: { context: 2048, output: 5 } },
  });
  expect(all('message_complete')[0]!.usage.inputTokens).toBeGreaterThan(WINDOW);
});

test('an answer that fills the window is a context limit', async () => {
  const { result } = await ask(['Tell a very long story about a dragon.'], { model: { limit: { context: 64 } } });
  expect(result).toMatchObject({ terminalReason: 'context_limit', text: '' });
  expect(result.error?.message).toContain("filled Ollama's context window of 64");
});

test.for(['ollama', 'openai-compatible'])(
  'as %s, a history that outgrows the window is refused and summarised, and never loses the task',
  async (provider) => {
    const { address, chats } = await recorder();
    const task = toolCallPrompt('read', { filePath: 'a.txt' });
    const box = sandbox({ 'a.txt': words(2400) });
    // Unlike limit.context, this does not tell truerun the window, so it cannot summarise ahead of the overflow.
    const model = { options: { num_ctx: 2048 } };
    const { all } = await ask(['--tools', 'read', '--max-turns', '2', task], { provider, address, box, model });
    expect(all('tool_use')[0]).toMatchObject({ part: { tool: 'read', state: { status: 'completed' } } });
    expect(all('message_complete')[1]).toMatchObject({ terminalReason: 'context_limit' });
    expect(chats.slice(0, 2).map(({ status }) => status)).toEqual([200, 400]);
    expect(chats[2]!.body).toContain('<transcript>');
    expect(chats[3]).toMatchObject({ status: 200, body: expect.not.stringContaining('<transcript>') });
    for (const { body } of chats) expect(body).toContain('Repeat this exactly');
  },
);

test.for([
  ['0.12.5', 'request_rejected'],
  ['0.12.6', 'context_limit'],
])('on Ollama %s, an overflow is %s', async ([version, reason]) => {
  const old = await startOllama(version!, WINDOW);
  onTestFinished(() => old.stop());
  expect((await ask([words(WINDOW)], { address: old.address })).result.terminalReason).toBe(reason);
});
