// What one ACP connection holds after many prompts. After `npm run build`: npx tsx test/bench/acp-memory.ts
import { once } from 'node:events';
import { sandbox } from '../support/sandbox.ts';
import { SENTENCES } from './wide/inputs.ts';
import { acp, withModel } from './wide/rig.ts';

const [ROUNDS, SESSIONS, PROMPTS] = [3, 50, 1000];
const box = sandbox(
  { 'heap.cjs': `process.on('SIGUSR2', () => { gc(); gc(); console.error(JSON.stringify(process.memoryUsage())); });` },
  (cleanUp) => process.on('exit', cleanUp as () => void),
);

await withModel(box, [{ text: SENTENCES }], async () => {
  const { child, call, end } = await acp(box, 1, ['--expose-gc', '--require', './heap.cjs']);
  for (let round = 1; round <= ROUNDS; round++) {
    const ids: string[] = [];
    while (ids.length < SESSIONS) ids.push((await call('session/new', { cwd: box.dir, mcpServers: [] })).sessionId);
    for (let at = 0; at < PROMPTS; at++) {
      await call('session/prompt', { sessionId: ids[at % SESSIONS], prompt: [{ type: 'text', text: SENTENCES }] });
    }
    for (const sessionId of ids) await call('session/close', { sessionId });
    child.kill('SIGUSR2');
    const { heapUsed, rss } = JSON.parse((await once(child.stderr, 'data'))[0]);
    const [heap, resident] = [heapUsed, rss].map((bytes) => (bytes / 2 ** 20).toFixed(1));
    console.log(`After ${round * PROMPTS} prompts: heap ${heap} MiB, resident ${resident} MiB`);
  }
  await end();
});
