// The process is stopped, as by Ctrl-Z or a paused container, while the server goes on sending.
import { setTimeout as sleep } from 'node:timers/promises';
import { createGzip } from 'node:zlib';
import { expect, test } from 'vitest';
import { framesFor } from '../support/model-server.ts';
import { serve } from '../support/network.ts';
import { startRun } from '../support/truerun.ts';

const frames = framesFor('openai-compatible', { text: ['Half', ' and half'] }, 0);

test.for([
  ['before the headers', 0, false],
  ['in mid-answer', 2, false],
  ['in a compressed answer', 2, true],
  ['between the finish and the usage', 4, false],
] as const)('a stop %s loses nothing of what waits in the socket', async ([, sentFirst, compressed]) => {
  const address = await serve(async (request, response) => {
    await request.toArray();
    const body = compressed ? createGzip({ flush: 2 }) : response;
    if (compressed) body.pipe(response.setHeader('content-encoding', 'gzip'));
    if (sentFirst > 0) body.write(frames.slice(0, sentFirst).join(''));
    await sleep(200);
    running.child.kill('SIGSTOP');
    await sleep(100);
    body.end(frames.slice(sentFirst).join(''));
    await sleep(2200);
    running.child.kill('SIGCONT');
  });
  const running = startRun(['-m', 'openai-compatible/any', '--idle-timeout', '2s', '--max-retries', '0', 'Go'], {
    env: { OPENAI_COMPATIBLE_BASE_URL: `http://${address}/v1` },
  });
  const { result } = await running.ended();
  expect(result).toMatchObject({ terminalReason: 'completed', text: 'Half and half', usage: { status: 'reported' } });
});
