import { expect, test } from 'vitest';
import type { Script } from '../../src/model/providers/script/scenarios.ts';
import { commandsIn, hostile, parseOutputs } from '../support/github.ts';
import { scripted } from '../support/scripts.ts';
import { run } from '../support/truerun.ts';

const env = { GITHUB_ACTIONS: 'true', GITHUB_STEP_SUMMARY: 'summary', TRUERUN_STEP_OUTPUTS: 'outputs' };
const play = (turns: Script['turns'], more = {}) =>
  run(['-m', 'script/s.json', 'Go'], { box: scripted(turns), env: { ...env, ...more } });

test('an answer stays text in the log, the summary and the outputs', async () => {
  const { stdout, stderr, box } = await play([{ text: hostile }]);
  expect([commandsIn(stdout), stderr]).toEqual([[], '']);
  expect(box.read('summary')).toMatch(
    /^\n### ✅ truerun: completed\n[^`]*10 in \/ 5 out[^`]*\n````text\nEOF\n.*\n````\n$/s,
  );
  expect(parseOutputs(box.read('outputs'))).toEqual({
    reason: 'completed',
    'exit-code': '0',
    retryable: 'false',
    'side-effects': 'false',
    cost: '',
    text: hostile,
  });
});

test('a failure gives one annotation, on one line of stderr', async () => {
  const { stderr, box } = await play([{ error: { status: 401, message: hostile } }]);
  expect(stderr).toMatch(/^::error title=truerun auth::.*EOF%0Areason=.*100%250A.*\n$/);
  expect(box.read('summary')).toContain('### ❌ truerun: auth');
  expect(parseOutputs(box.read('outputs'))).toMatchObject({ reason: 'auth', 'exit-code': '1', text: '' });
});

test('a long answer is cut in the summary alone, and a file that cannot be written changes no verdict', async () => {
  const text = '`a'.repeat(600_000);
  const { box } = await play([{ text }]);
  expect(box.read('summary').length).toBeLessThan(31_000);
  expect(parseOutputs(box.read('outputs')).text === text).toBe(true);
  expect(await play([{}], { GITHUB_STEP_SUMMARY: '.' })).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('Cannot write the job summary'),
  });
});

test('elsewhere, nothing is written', async () => {
  const { stderr, box } = await play([{ finish: 'error' }], { GITHUB_ACTIONS: undefined });
  expect(stderr).toBe('');
  expect(() => box.read('summary')).toThrow('ENOENT');
});
