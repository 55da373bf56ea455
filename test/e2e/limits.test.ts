import { expect, test } from 'vitest';
import type { Turn } from '../support/model-server.ts';
import { sandbox } from '../support/sandbox.ts';
import { play } from '../support/truerun.ts';
import { bash, bySession, call, config, done, modelConfig, read, task, together } from '../support/turns.ts';

const price = config(modelConfig({ cost: { input: 1000, output: 2000 } }));

test.each([
  ['--max-turns', '10', 'turn_limit', 10],
  // Each call costs 15 tokens and $0.02. The two that may be under way when the cap is passed cannot be taken back.
  ['--max-total-tokens', '150', 'budget_limit', 12],
  ['--max-cost', '0.19', 'budget_limit', 12],
])('%s %s stops parallel children and their parent', async (flag, value, reason, most) => {
  const turns = bySession({ Do: [together(task('Dig'), task('Dig'), task('Dig'))], Dig: [read('.')] });
  const { result, all, requests } = await play('openai-compatible', turns, [flag, value, '--max-repeats', '0'], {
    env: price,
  });
  expect(result).toMatchObject({
    exitCode: 4,
    terminalReason: reason,
    error: { message: expect.stringContaining(flag) },
  });
  expect(all('subagent_complete').map((child) => child.terminalReason)).toEqual([reason, reason, reason]);
  expect(requests.length).toBeGreaterThanOrEqual(8);
  expect(requests.length).toBeLessThanOrEqual(most);
});

test('a run may use all of its turns and tokens, and an unknown cost is null', async () => {
  const { result } = await play('google', [read('.'), done], ['--max-turns', '2', '--max-total-tokens', '30']);
  expect(result).toMatchObject({ exitCode: 0, usage: { status: 'reported', costUSD: null, costStatus: 'missing' } });
});

test('a turn with no usage ends a budgeted run before its calls are run', async () => {
  const { result, all } = await play('google', [{ ...read('.'), usage: null }], ['--max-total-tokens', '1000']);
  expect(result).toMatchObject({
    terminalReason: 'budget_limit',
    error: { message: expect.stringContaining('did not report') },
  });
  expect(all('tool_start')).toEqual([]);
});

test("an agent's steps end its own session, and its parent goes on", async () => {
  const turns = bySession({ Do: [task('Dig'), done], Dig: [read('.')] });
  const { code, all } = await play('openai', turns, [], { env: config({ agent: { general: { steps: 2 } } }) });
  expect(all('subagent_complete')).toMatchObject([{ terminalReason: 'turn_limit', usage: { calls: 2 } }]);
  expect(code).toBe(0);
});

const badEdit = call('edit', { filePath: 'a', oldString: 'nowhere', newString: 'x' });
const waited = bash('sleep 0.05', { background: true, timeout: 60_000 });

test.each<[string, Turn[]]>([
  ['the same failing edit', [badEdit]],
  ['two calls that alternate', [read('a'), read('.')]],
  ['the same child', [task('Help')]],
  ['the same server, started in the background', [bash('sleep 600', { background: true })]],
  ['the same background call, waited for', [waited, done]],
])('%s: a warning, then loop_detected', async (_, cycle) => {
  const turns = bySession({ Do: Array.from({ length: 30 }, (_turn, at) => cycle[at % cycle.length]!), Help: [done] });
  const { result, requests } = await play(
    'anthropic',
    turns,
    ['--allow', 'bash', '--max-repeats', '4', '--max-turns', '30'],
    { box: sandbox({ a: 'a' }) },
  );
  expect(result.terminalReason).toBe('loop_detected');
  expect(requests.findLast(({ messages }) => messages[0]!.text !== 'Help')!.raw).toContain(
    'More repeats will end the run',
  );
});

test.each<[string, Turn[]]>([
  ['in the foreground', [bash('echo >> n; wc -l n')]],
  ['in the background', [bash('sleep 0.05; echo >> n; wc -l n', { background: true, timeout: 60_000 }), done]],
])('polling %s whose output changes is left alone', async (_, cycle) => {
  const turns = [...Array.from({ length: 5 }, () => cycle).flat(), done];
  const { code, requests } = await play('anthropic', turns, ['--allow', 'bash', '--max-repeats', '2']);
  expect(code).toBe(0);
  expect(requests.at(-1)!.raw).not.toContain('More repeats');
});
