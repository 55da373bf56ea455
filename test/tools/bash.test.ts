import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Processes } from '../../src/environment/processes.ts';
import { Failure } from '../../src/protocol/failure.ts';
import { toolbox } from './toolbox.ts';

const runs = (pid: string) => /^\s*[^Z\s]/.test(spawnSync('ps', ['-o', 'stat=', '-p', pid.trim()]).stdout.toString());
const ends = (pid: string) => expect.poll(() => runs(pid)).toBe(false);

test.each([
  ['echo a; echo b >&2; echo c > /dev/stderr; exit 3', 'a\nb\nc\n[Exit code 3]', 3],
  ['cat; [[ $# = 0 ]]', '[No output.]', 0],
  ['echo a & wait', 'a\n', 0],
  ['kill -9 $$', '[Exit code 137]', 137],
  ['kill 0', '[Exit code 143]', 143],
])('%s', async (command, output, exit) => {
  expect(await toolbox().call('bash', { command })).toEqual({ output, metadata: { exit } });
});

test('runs in workdir', async () => {
  const { output, dir } = toolbox({ 'a b/x': '' });
  expect(await output('bash', { command: 'pwd', workdir: 'a b' })).toBe(`${dir}/a b\n`);
  await expect(output('bash', { command: 'pwd', workdir: 'nope' })).rejects.toThrow('does not exist');
});

test('returns when the shell exits, and what it left is ended with the rest', async () => {
  const { output, environment } = toolbox();
  const pid = await output('bash', { command: 'sleep 600 & echo $!' });
  expect(runs(pid)).toBe(true);
  await environment.close();
  expect(runs(pid)).toBe(false);
});

test('a timeout gives the output so far, and kills what ignores TERM', async () => {
  const call = toolbox().call('bash', { command: 'trap "" TERM; echo $$; sleep 600', timeout: 1000 });
  const failure = await call.catch((error) => error);
  expect(failure).toMatchObject({
    reason: 'tool_timeout',
    message: expect.stringMatching(/^\d+\n\[Stopped after 1000/),
  });
  await ends(failure.message.split('\n')[0]);
});

test('an abort stops the group, and keeps its cause', async () => {
  const { call, aborter, dir } = toolbox({ pid: '' });
  const result = call('bash', { command: 'sleep 600 & echo $! > pid; wait', background: true });
  const pid = () => readFileSync(join(dir, 'pid'), 'utf8');
  await expect.poll(pid).not.toBe('');
  aborter.abort(new Failure('cancelled', 'Cancelled.'));
  await expect(result).rejects.toMatchObject({ reason: 'cancelled' });
  expect(runs(pid())).toBe(false);
});

test('a group that is gone is never signalled', async () => {
  const processes = new Processes();
  await once(await processes.spawn('true', [], {}), 'exit');
  const kill = vi.spyOn(process, 'kill');
  onTestFinished(() => kill.mockRestore());
  await processes.stop();
  expect(kill).not.toHaveBeenCalled();
});

test('children do not survive our own SIGKILL', async () => {
  const script = `const { Processes } = await import(${JSON.stringify(join(import.meta.dirname, '../../src/environment/processes.ts'))});
    console.log(String((await new Processes().spawn('sleep', ['600'], {})).pid));`;
  const owner = spawn(process.execPath, ['--import=tsx', '--input-type=module', '-e', script]);
  const pid = String((await once(owner.stdout, 'data'))[0]);
  expect(runs(pid)).toBe(true);
  owner.kill('SIGKILL');
  await ends(pid);
});

test('output that is not UTF-8 is pointed out, and a cut through a character is not', async () => {
  const { output } = toolbox({ long: `${'\ufffd'.repeat(300_000)}\n` });
  expect(await output('bash', { command: String.raw`printf 'caf\351'` })).toMatch(/^caf\ufffd\n\[.*not valid UTF-8/);
  expect(await output('bash', { command: 'cat long' })).not.toContain('UTF-8');
});

test('a conversation has at most 256 commands at once, and one that ends makes room', async () => {
  const { output, environment } = toolbox();
  const start = () =>
    environment.start({ program: 'sleep', args: ['600'], cwd: '/', stdio: ['ignore', 'ignore', 'ignore'] });
  const children = await Promise.all(Array.from({ length: 256 }, start));
  await expect(output('bash', { command: 'echo hi' })).rejects.toThrow('256 commands are still running');
  await children[0]!.stop();
  await expect.poll(() => output('bash', { command: 'echo hi' })).toBe('hi\n');
});
