import { expect, test } from 'vitest';
import type { Turn } from '../support/model-server.ts';
import { type Sandbox, sandbox } from '../support/sandbox.ts';
import { play, serveModel, startRun, truerun } from '../support/truerun.ts';
import { bySession, config, done, modelConfig, read, stored, task } from '../support/turns.ts';

/** Each call costs one cent. */
const env = config(modelConfig({ cost: { input: 1000, output: 0 } }));
const id = ['--session-id', 's'];
const list = async (box: Sandbox) => JSON.parse((await truerun(['sessions', '--format', 'json'], { box })).stdout);

test("the list gives a session's model, how its last run ended, and what its runs and children cost", async () => {
  const box = sandbox();
  await play('openai-compatible', bySession({ Do: [task('Count'), done], Count: [done] }), id, { box, env });
  const model = 'openai-compatible/mock-model';
  expect(await list(box)).toMatchObject([
    { id: 's', model, terminalReason: 'completed', costUSD: expect.closeTo(0.03), costStatus: 'reported' },
  ]);

  // The model's turn ends well, and the run fails after it.
  await play('openai-compatible', [done], [...id, '--require-tool', 'read'], { box, env });
  expect((await truerun(['sessions'], { box })).stdout).toMatch(/mock-model {2}result_invalid {2}\$0\.0400 {2}\//);

  await truerun(['sessions', 'delete', 's'], { box });
  expect(stored(box)).toBe('');
});

test('a cost with no price is unknown', async () => {
  const { box } = await play('openai-compatible', [done]);
  expect(await list(box)).toMatchObject([{ terminalReason: 'completed', costUSD: null }]);
  expect((await truerun(['sessions'], { box })).stdout).toContain('completed  unknown');
});

test('a killed run does not show the outcome before it, and makes the cost a lower bound for good', async () => {
  const box = sandbox();
  await play('openai-compatible', [done], id, { box, env });
  const turns: Turn[] = [read('.'), { end: 'hang' }];
  const server = await serveModel('openai-compatible', turns);
  const killed = startRun(['-m', server.model, ...id, 'Go on'], { box, env: { ...server.env, ...env } });
  await expect.poll(() => server.requests.length).toBe(2);
  killed.child.kill('SIGKILL');
  await killed.done;
  expect(await list(box)).toMatchObject([
    { terminalReason: null, costUSD: expect.closeTo(0.02), costStatus: 'partial' },
  ]);

  await play('openai-compatible', [done], id, { box, env });
  expect((await truerun(['sessions'], { box })).stdout).toContain('completed  at least $0.0300');
});
