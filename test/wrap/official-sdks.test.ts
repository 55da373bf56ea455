// Programs of no known name, written on the makers' own SDKs with their default settings.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { apiKey, type Turn } from '../support/model-server.ts';
import { serveModel } from '../support/truerun.ts';
import { call } from '../support/turns.ts';
import { startWrap } from '../support/wrap.ts';

const save = call('save', { text: 'Saved' });
const whole = (reply: object): Turn => ({
  body: JSON.stringify(reply),
  headers: { 'content-type': 'application/json' },
});

/** Runs `body` with the SDK's `client`, under a check that needs the file which `save` writes. */
async function wrapProgram(sdk: string, body: string, env: Record<string, string>) {
  const source = `
    const client = new (require(${JSON.stringify(createRequire(import.meta.url).resolve(sdk))}).default)();
    const save = ({ text }) => (require('node:fs').writeFileSync('out.txt', text), 'ok');
    (async () => { ${body} })();`;
  const ran = await startWrap(['--check', 'grep Saved out.txt'], [process.execPath, '-e', source], { env }).ended();
  expect(ran.result).toMatchObject({
    terminalReason: 'completed',
    text: 'Done.',
    usage: { calls: 2, inputTokens: 40, outputTokens: 12 },
  });
  expect(ran.all('tool_use')).toMatchObject([{ status: 'completed', part: { tool: 'save' } }]);
  expect(readFileSync(join(ran.box.dir, 'out.txt'), 'utf8')).toBe('Saved');
}

test("a tool loop on Anthropic's SDK, streamed and then not", async () => {
  const answer = whole({
    id: 'msg_1',
    type: 'message',
    role: 'assistant',
    content: [{ type: 'text', text: 'Done.' }],
    stop_reason: 'end_turn',
    usage: { input_tokens: 30, output_tokens: 7 },
  });
  const server = await serveModel('anthropic', [save, answer]);
  const body = `
    const messages = [{ role: 'user', content: 'Save it' }];
    const tools = [{ name: 'save', input_schema: { type: 'object' } }];
    const request = { model: 'mock-model', max_tokens: 100, tools, messages };
    const { content } = await client.messages.stream(request).finalMessage();
    const result = { type: 'tool_result', tool_use_id: content[0].id, content: save(content[0].input) };
    messages.push({ role: 'assistant', content }, { role: 'user', content: [result] });
    await client.messages.create(request);`;
  await wrapProgram('@anthropic-ai/sdk', body, { ...server.env, ANTHROPIC_BASE_URL: server.origin });
  expect(server.requests.map(({ headers }) => headers['x-api-key'])).toEqual([apiKey, apiKey]);
});

test("a tool loop on OpenAI's SDK, streamed and then not", async () => {
  const answer = whole({
    choices: [{ index: 0, message: { role: 'assistant', content: 'Done.' }, finish_reason: 'stop' }],
    usage: { prompt_tokens: 30, completion_tokens: 7 },
  });
  const server = await serveModel('openai-compatible', [save, answer]);
  const body = `
    const messages = [{ role: 'user', content: 'Save it' }];
    const request = { model: 'mock-model', tools: [{ type: 'function', function: { name: 'save' } }], messages };
    const message = await client.chat.completions.stream(request).finalMessage();
    const [{ id, function: called }] = message.tool_calls;
    messages.push(message, { role: 'tool', tool_call_id: id, content: save(JSON.parse(called.arguments)) });
    await client.chat.completions.create(request);`;
  await wrapProgram('openai', body, { OPENAI_API_KEY: apiKey, OPENAI_BASE_URL: server.url });
  expect(server.requests.map(({ headers }) => headers.authorization)).toEqual(Array(2).fill(`Bearer ${apiKey}`));
});
