import { expect, test } from 'vitest';
import { run as runLibrary } from '../../src/index.ts';
import { Failure } from '../../src/protocol/failure.ts';
import { seal } from '../../src/trace/seal.ts';
import { sandbox } from '../support/sandbox.ts';
import { checked, run } from '../support/truerun.ts';

const labels = { team: 'shop', 'git/ref': 'a=b, c', empty: '' };
const flags = Object.entries(labels).flatMap((entry) => ['--label', entry.join('=')]);

test.each([
  ['completes', ['-m', 'script/ok', 'Go'], 0],
  ['has a bad value', ['--max-turns', 'many', 'Go'], 2],
  ['has an unknown flag', ['--no-such-flag', 'Go'], 2],
])('a run that %s has its labels on the first and last event, and on the root span', async (_, args, code) => {
  const { events, result } = await run([...flags, ...args]);
  expect([events[0].labels, result.labels, result.exitCode]).toEqual([labels, labels, code]);
  expect(result.span.attributes).toMatchObject({ 'truerun.label.team': 'shop', 'truerun.label.git/ref': 'a=b, c' });
});

test('a sealed run keeps its labels', async () => {
  const cut = (await run([...flags, '-m', 'script/ok', 'Go'])).events.slice(0, 3);
  const rest = seal(cut, new Failure('lost', 'It died.'), { invocationID: 'inv_1', command: 'run' });
  expect(checked([...cut, ...rest]).result.labels).toEqual(labels);
});

test('a key in a label is masked', async () => {
  const env = { ANTHROPIC_API_KEY: 'sk-ant-0123456789abcdef' };
  const { stdout } = await run(['--label', `key=${env.ANTHROPIC_API_KEY}`, '-m', 'script/ok', 'Go'], { env });
  expect(stdout).toContain('"labels":{"key":"[masked]"}');
  expect(stdout).not.toContain(env.ANTHROPIC_API_KEY);
});

test.each([
  [['team'], 'Write KEY=VALUE'],
  [['my team=a'], 'needs a key of'],
  [['__proto__=a'], 'needs a key of'],
  [['a=1', 'a=2'], 'gives a a second value'],
  [[`a=${'x'.repeat(1025)}`], 'over 1024 characters'],
  [Array.from({ length: 65 }, (_, n) => `k${n}=v`), 'at most 64 labels'],
])('a bad label is refused: %#', async (pairs, message) => {
  const { result } = await run([...pairs.flatMap((pair) => ['--label', pair]), '-m', 'script/ok', 'Go']);
  expect(result).toMatchObject({ exitCode: 2, error: { message: expect.stringContaining(message) } });
});

test('the library takes a list and an object, and refuses a value that is no string', async () => {
  const { dir, env } = sandbox();
  const go = (options) => runLibrary({ message: 'Go', model: 'script/ok', dir, env, ...options }).result;
  expect(await go({ label: ['a=1'], labels: { b: '2' } })).toMatchObject({ exitCode: 0, labels: { a: '1', b: '2' } });
  expect((await go({ labels: { b: 2 } })).error.message).toContain('labels must be an object of strings');
});
