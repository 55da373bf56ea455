// A small agent for the tests of `wrap`. Its argument is a JSON list of steps, and it prints one line for each reply.
//
// A step with `wire` makes one call. It continues the conversation `chat`, answers the calls of that conversation's last
// reply if `answer` gives their ids, and is made `times` times, each after `pause` ms.
// Any other step is `{exit}`, `{sleep}` or `{shell}`.
import { execSync } from 'node:child_process';
import { request } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';

const { env } = process;
const chats = new Map();

const wires = {
  anthropic: {
    url: () => `${env.ANTHROPIC_BASE_URL}/v1/messages?beta=true`,
    auth: () => ({ 'x-api-key': env.ANTHROPIC_API_KEY ?? env.OPENAI_API_KEY }),
    user: (text) => [{ role: 'user', content: text }],
    turn: (id, name, output, isError) => [
      { role: 'assistant', content: [{ type: 'tool_use', id, name, input: {} }] },
      { role: 'user', content: [{ type: 'tool_result', tool_use_id: id, content: output, is_error: isError }] },
    ],
    body: (messages, tools, rest) => ({ ...rest, messages, tools: tools.map((name) => ({ name, input_schema: {} })) }),
  },
  openai: {
    url: () => `${env.OPENAI_BASE_URL}/responses`,
    auth: () => ({ authorization: `Bearer ${env.OPENAI_API_KEY}` }),
    user: (text) => [{ role: 'user', content: text }],
    turn: (id, name, output) => [
      { type: 'function_call', call_id: id, name, arguments: '{}' },
      { type: 'function_call_output', call_id: id, output },
    ],
    body: (input, tools, rest) => ({ ...rest, input, tools: tools.map((name) => ({ type: 'function', name })) }),
  },
  'openai-compatible': {
    url: () => `${env.OPENAI_BASE_URL}/chat/completions`,
    auth: () => ({ authorization: `Bearer ${env.OPENAI_API_KEY}` }),
    user: (text) => [{ role: 'user', content: text }],
    turn: (id, name, output) => [
      { role: 'assistant', tool_calls: [{ id, type: 'function', function: { name, arguments: '{}' } }] },
      { role: 'tool', tool_call_id: id, content: output },
    ],
    body: (messages, tools, rest) => ({
      ...rest,
      messages,
      tools: tools.map((name) => ({ type: 'function', function: { name } })),
    }),
  },
  google: {
    url: ({ model, stream }) =>
      `${env.GOOGLE_GEMINI_BASE_URL}/v1beta/models/${model}:${stream ? 'streamGenerateContent?alt=sse' : 'generateContent'}`,
    auth: () => ({ 'x-goog-api-key': env.GEMINI_API_KEY }),
    user: (text) => [{ role: 'user', parts: [{ text }] }],
    // Gemini's results need no ids.
    turn: (_id, name, output) => [
      { role: 'model', parts: [{ functionCall: { name, args: {} } }] },
      { role: 'user', parts: [{ functionResponse: { name, response: { output } } }] },
    ],
    body: (contents, tools) => ({ contents, tools: [{ functionDeclarations: tools.map((name) => ({ name })) }] }),
  },
};

async function call(step, round) {
  const { chat = 'Do the task', tools = ['look'], model = 'mock-model', stream = true, output = 'seen' } = step;
  const wire = wires[step.wire];
  const history = chats.get(chat) ?? wire.user(chat);
  chats.set(chat, history);
  for (const id of step.answer ?? []) {
    history.push(...wire.turn(id.replace('N', round), step.tool ?? 'look', output.replace('N', round), step.isError));
  }
  if (step.say) history.push(...wire.user(step.say));
  const json = JSON.stringify({ ...wire.body(history, tools, { model, stream }), ...step.body });
  const url = step.path
    ? new URL(env.OPENAI_BASE_URL ?? env.ANTHROPIC_BASE_URL).origin + step.path
    : wire.url({ model, stream });
  const headers = { ...wire.auth(), ...(step.gzip && { 'content-encoding': 'gzip' }), ...step.headers };
  if (step.pause) await sleep(step.pause);
  const started = performance.now();
  const reply = await new Promise((resolve) => {
    const sent = request(url, { method: step.method ?? 'POST', headers }, (response) => {
      const seen = { status: response.statusCode, headers: response.headers, text: '' };
      response.setEncoding('utf8').on('data', (text) => {
        seen.firstByteMs ??= performance.now() - started;
        seen.text += text;
        if (step.leaveAt && seen.text.includes(step.leaveAt)) response.destroy();
      });
      response.on('error', () => {}).on('close', () => resolve({ ...seen, complete: response.complete }));
    });
    sent.on('error', () => resolve({ status: 0 }));
    sent.end(step.method === 'GET' ? undefined : (step.raw ?? (step.gzip ? gzipSync(json) : json)));
  });
  console.log(JSON.stringify(reply));
}

for (const step of JSON.parse(process.argv[2])) {
  if (step.detach) void call(step, 0);
  else if (step.wire) for (let round = 0; round < (step.times ?? 1); round++) await call(step, round);
  else if (step.sleep) await sleep(step.sleep);
  else if (step.shell) execSync(step.shell, { stdio: 'inherit' });
  else process.exit(step.exit);
}
