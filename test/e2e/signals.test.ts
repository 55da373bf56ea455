import { once } from 'node:events';
import { expect, test } from 'vitest';
import { busy, command, expectNoSurvivors, scripted, untilBusy } from '../support/scripts.ts';
import { checked, parseEvents, play, run, serveModel, start, startRun } from '../support/truerun.ts';

const flags = ['-m', 'script/s.json', '--allow', 'bash', 'Go'];

test.each([
  ['SIGINT', 'interrupted', 130],
  ['SIGTERM', 'terminated', 143],
  ['SIGHUP', 'terminated', 143],
] as const)('%s in mid-stream is %s, and is not retried', async (signal, reason, exitCode) => {
  const server = await serveModel('anthropic', [{ text: 'Half', end: 'hang' }]);
  const { child, sees, ended } = startRun(['-m', server.model, '--deltas', 'Go'], { env: server.env });
  await sees('text_delta');
  child.kill(signal);
  const { result, all } = await ended();
  expect(result).toMatchObject({ terminalReason: reason, exitCode, retryable: false, text: '' });
  expect(result.error?.message).toContain(signal);
  expect(all('session_error')).toMatchObject([{ reason, code: String(exitCode) }]);
  expect(all('message_complete')).toMatchObject([{ status: 'aborted', partialText: 'Half' }]);
});

test.each([
  ['--idle-timeout', 'idle_timeout', 75],
  ['--timeout', 'deadline', 4],
])('the same silence under %s is %s', async (flag, terminalReason, exitCode) => {
  const { result } = await play('anthropic', [{ text: 'Half', end: 'hang' }], [flag, '500ms', '--max-retries', '0']);
  expect(result).toMatchObject({ terminalReason, exitCode });
});

test('after a second signal the first is still the reason, a stubborn tool is gone, and the session can go on', async () => {
  const box = scripted([command('trap "echo > asked" TERM; echo $$ > pid; while :; do sleep 0.05; done')]);
  const { child, ended } = startRun(flags, { box });
  await untilBusy(box);
  child.kill('SIGINT');
  await expect.poll(() => box.read('asked'), { interval: 10 }).toMatch(/\n/);
  child.kill('SIGTERM');
  expect((await ended()).result).toMatchObject({ terminalReason: 'interrupted', sideEffects: true });
  await expectNoSurvivors(box);
  expect((await run(['-m', 'script/ok', '-c', 'Go on'], { box })).code).toBe(0);
});

test('in the default format a signal ends the tool and gives the closing line', async () => {
  const box = scripted([busy]);
  const { child, done } = start(['run', ...flags], { box });
  await untilBusy(box);
  child.kill('SIGTERM');
  expect(await done).toMatchObject({
    code: 143,
    stdout: '',
    stderr: expect.stringContaining('✗ terminated (exit 143)'),
  });
  await expectNoSurvivors(box);
});

test('a reader that has stopped cannot hold a run past a signal or its deadline, and the loss is reported', async () => {
  const stalled = async (signals: number, ...more: string[]) => {
    const box = scripted([{ text: 'x'.repeat(2_000_000) }]);
    const { child, sees } = startRun([...flags, ...more, '--events', 'e.ndjson'], { box });
    child.stdout!.pause();
    const exited = once(child, 'exit');
    // The same signal again so soon would be taken for a copy of the first.
    const signalAfter = { session_complete: 'SIGTERM', invocation_complete: 'SIGINT' } as const;
    for (const [line, signal] of Object.entries(signalAfter).slice(0, signals)) {
      await expect.poll(() => box.read('e.ndjson').includes(line)).toBe(true);
      child.kill(signal);
    }
    await sees('Stopped before all of the output was delivered', 'stderr');
    return checked(parseEvents(box.read('e.ndjson')), (await exited)[0]).result.terminalReason;
  };
  expect(await Promise.all([stalled(1), stalled(2), stalled(0, '--timeout=1s')])).toEqual([
    'terminated',
    'terminated',
    'deadline',
  ]);
});
