// An MCP server over stdio that misbehaves on request. Its one argument is JSON:
//   tools: the listing, sent two to a page     delay: ms before it answers `initialize`
//   log: a file that gets each message         once: a file; it refuses to start if that exists, and else makes it
//   stubborn: it ignores EOF and SIGTERM       waitFor: a file that must exist before it answers `initialize`
//   instructions: its own, for the model       lastCursor: the `nextCursor` of its last page
//   emptyCursor: what the cursor "" gives, which is a page of tools or an error
import { appendFileSync, existsSync, writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';

const behaviour = JSON.parse(process.argv[2] ?? '{}');
const { delay = 0, log, once, stubborn, waitFor, instructions, lastCursor, emptyCursor } = behaviour;
let { tools = [{ name: 'do' }] } = behaviour;
const send = (message) => console.log(JSON.stringify({ jsonrpc: '2.0', ...message }));
let onAnswer;
const record = (value) => log && appendFileSync(log, `${JSON.stringify(value)}\n`);
record({ pid: process.pid });
if (once && existsSync(once)) {
  console.error('the database is locked');
  process.exit(3);
}
if (once) writeFileSync(once, '');
if (stubborn) {
  process.on('SIGTERM', () => {});
  setInterval(() => {}, 1000);
}
console.log('starting up\n{"level":"info","note":"a log line in the wrong place"}');

const methods = {
  async initialize({ protocolVersion }) {
    await sleep(delay);
    while (waitFor && !existsSync(waitFor)) await sleep(10);
    return {
      result: {
        protocolVersion,
        capabilities: { tools: {} },
        serverInfo: { name: 'mock', version: '1' },
        instructions,
      },
    };
  },
  'tools/list'({ cursor = '0' } = {}) {
    if (cursor === '' && emptyCursor) return emptyCursor;
    if (!tools) return { error: { code: -32603, message: 'the catalogue is down' } };
    const end = Number(cursor) + 2;
    const page = tools.slice(end - 2, end).map((tool) => ({ inputSchema: { type: 'object' }, ...tool }));
    return { result: { tools: page, nextCursor: end < tools.length ? String(end) : lastCursor } };
  },
  async 'tools/call'({ name, arguments: { reply, die, hang, size, becomes, ask } }) {
    if (becomes !== undefined) {
      tools = becomes;
      send({ method: 'notifications/tools/list_changed' });
    }
    if (ask) {
      send({ id: 'question', method: 'elicitation/create', params: ask });
      const { result, error } = await new Promise((resolve) => (onAnswer = resolve));
      return { result: { content: [{ type: 'text', text: JSON.stringify(result ?? error) }] } };
    }
    if (die) process.exit(7);
    if (hang) return new Promise(() => {});
    return reply ?? { result: { content: [{ type: 'text', text: size ? 'x'.repeat(size) : name }] } };
  },
};

createInterface({ input: process.stdin }).on('line', async (line) => {
  const message = JSON.parse(line);
  record(message);
  if (message.id === undefined) return;
  if (!message.method) return onAnswer(message);
  send({ id: message.id, ...(await methods[message.method](message.params)) });
});
