// Prints the figures in docs/acp.md. Build first, then: npx tsx test/acp/measure.ts
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { SessionStore } from '../../src/session/store.ts';
import { modelServer } from '../support/model-server.ts';

const program = fileURLToPath(new URL('../../dist/truerun.cjs', import.meta.url));
const cwd = realpathSync(mkdtempSync(join(tmpdir(), 'truerun-')));
const text = 'A sentence of ordinary length. '.repeat(10);
const server = await modelServer('openai-compatible', [{ text }], { keepRequests: false, checkHistory: false });
const env = { ...server.env, XDG_DATA_HOME: join(cwd, 'data') };
const median = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1]!.toFixed(0);

/** A client that does as little as it can, so that the time is the agent's. */
async function connect(protocolVersion: number, nodeFlags: string[] = []) {
  const child = spawn(process.execPath, [...nodeFlags, program, 'acp', '-m', server.model], { cwd, env });
  let answer!: (frame: any) => void;
  createInterface({ input: child.stdout }).on(
    'line',
    (line) => line.startsWith('{"jsonrpc":"2.0","id"') && answer(JSON.parse(line)),
  );
  async function call(method: string, params: object) {
    child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id: 1, method, params })}\n`);
    const { result, error } = await new Promise<any>((resolve) => (answer = resolve));
    if (error) throw new Error(error.message);
    return result;
  }
  await call('initialize', { protocolVersion, info: { name: 'measure', version: '1' } });
  return { child, call, end: () => once(child.stdin.end() && child, 'close') };
}

async function timed<T>(times: number[], work: () => Promise<T>): Promise<T> {
  const started = performance.now();
  return work().finally(() => times.push(performance.now() - started));
}

const [starts, opens]: [number[], number[]] = [[], []];
for (let run = 0; run < 21; run++) {
  const { call, end } = await timed(starts, () => connect(2));
  await timed(opens, () => call('session/new', { cwd }));
  await end();
}
console.log(`spawn to initialize: ${median(starts)} ms; first session/new: ${median(opens)} ms`);

for (const size of [2000, 20_000]) {
  const session = new SessionStore(join(cwd, 'data', 'truerun')).create({ dir: cwd });
  for (let at = 0; at < size; at++) {
    const message = { role: at % 2 ? 'assistant' : 'user', content: [{ type: 'text', text }] } as never;
    session.append({ type: 'message', id: `msg_${at}`, message });
  }
  session.close();
  const times: number[] = [];
  for (let run = 0; run < 5; run++) {
    const { call, end } = await connect(2);
    await timed(times, () => call('session/resume', { sessionId: session.id, cwd, replayFrom: { type: 'start' } }));
    await end();
  }
  console.log(`replay of ${size} messages in a new process: ${median(times)} ms`);
}

const probe = join(cwd, 'probe.cjs');
writeFileSync(
  probe,
  `process.on('SIGUSR2', () => { gc(); gc(); console.error(JSON.stringify(process.memoryUsage())); });`,
);
const { child, call, end } = await connect(1, ['--expose-gc', '--require', probe]);
for (let round = 1; round <= 3; round++) {
  const times: number[] = [];
  const ids: string[] = [];
  while (ids.length < 50) ids.push((await call('session/new', { cwd, mcpServers: [] })).sessionId);
  for (let at = 0; at < 1000; at++) {
    await timed(times, () => call('session/prompt', { sessionId: ids[at % 50], prompt: [{ type: 'text', text }] }));
  }
  for (const sessionId of ids) await call('session/close', { sessionId });
  child.kill('SIGUSR2');
  const { heapUsed, rss } = JSON.parse((await once(child.stderr, 'data'))[0]);
  const [heap, resident] = [heapUsed, rss].map((bytes) => (bytes / 2 ** 20).toFixed(1));
  console.log(
    `after ${round * 1000} prompts: heap ${heap} MiB, resident ${resident} MiB, ${median(times)} ms a prompt`,
  );
}
await Promise.all([end(), server.close()]);
rmSync(cwd, { recursive: true });
