// `truerun wrap` with the sandbox on, around a program of no known name.
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { apiKey } from '../support/model-server.ts';
import { serveModel, start, truerun } from '../support/truerun.ts';
import { done, survivors } from '../support/turns.ts';
import { fakeAgent, playWrapped, scripted, startWrap } from '../support/wrap.ts';
import { workspace } from './sandbox-support.ts';

const on = { TRUERUN_SANDBOX: 'on' };
const ask = { wire: 'anthropic' };

test('the program reaches its model through the gateway alone, and finds the key nowhere', async () => {
  const server = await serveModel('anthropic', [done]);
  const direct = `fetch('${server.url}/messages', {method: 'POST'}).then(() => console.log('reached'), () => console.log('blocked'))`;
  const steps = [
    ask,
    { shell: `node -e "${direct}"; cat /proc/[0-9]*/environ 2>/dev/null; setsid sleep 60 >/dev/null 2>&1 &` },
  ];
  const box = workspace();
  const { result, stderr } = await startWrap([], scripted(steps), { box, env: { ...server.env, ...on } }).ended();
  expect(result).toMatchObject({ exitCode: 0, text: 'Done.', span: { attributes: { 'truerun.sandbox': 'on' } } });
  expect(stderr).toContain('blocked');
  expect(stderr).toContain('ANTHROPIC_API_KEY=truerun-');
  expect(stderr).not.toContain(apiKey);
  expect(server.requests).toHaveLength(1);
  expect(survivors(box)).toEqual([]);
});

test('stdio and the exit code pass through, also by their names in /dev', async () => {
  const server = await serveModel('anthropic', [done]);
  const line =
    '"$@" >/dev/null; cat /dev/stdin; head -c 2000000 /dev/zero >/dev/stdout; echo problem >/dev/stderr; exit 5';
  const launch = { box: workspace(), env: { ...server.env, ...on }, stdin: 'input' };
  const rules = ['--allow', `external_directory:${scripted([])[1]}`];
  const { stdout, stderr, code } = await truerun(
    ['wrap', ...rules, '--', 'sh', '-c', line, 'sh', ...scripted([ask])],
    launch,
  );
  expect([stdout.slice(0, 5), stdout.length, code]).toEqual(['input', 2_000_005, 1]);
  expect(stderr).toMatch(/^problem\nerror: The program exited with 5/);
});

test('a reader that closes the output stops the run', async () => {
  const server = await serveModel('anthropic', [done]);
  const started = start(['wrap', '--', 'yes'], { box: workspace(), env: { ...server.env, ...on } });
  await started.sees('y');
  started.child.stdout!.destroy();
  expect(await started.done).toMatchObject({ code: 1, stderr: expect.stringContaining('output_failed') });
});

test('a stdin that stays open does not hold the run', async () => {
  const { result } = await playWrapped('anthropic', [done], [{}], [], { box: workspace(), env: on, stdin: 'open' });
  expect(result.exitCode).toBe(0);
});

test('--deny edit holds for the program', async () => {
  const box = workspace();
  const { result } = await playWrapped('anthropic', [done], [{}, { shell: 'touch made.txt' }], ['--deny', 'edit'], {
    box,
    env: on,
  });
  expect(result.terminalReason).toBe('agent_failed');
  expect(existsSync(join(box.dir, 'made.txt'))).toBe(false);
});

test('in a private checkout, a known agent keeps its home through a repair round, and gives a patch', async () => {
  const server = await serveModel('anthropic', [done]);
  const box = workspace({ 'a.txt': 'old\n' });
  execFileSync(
    'sh',
    ['-c', 'git init -q && git add . && git -c user.name=T -c user.email=t@example.com commit -qm one'],
    { cwd: box.dir },
  );
  const edit = 'if test -f ~/round; then cat ~/from-setup > a.txt; fi; touch ~/round';
  const flags = [
    '--checkout',
    'HEAD',
    '--setup',
    'echo new > ~/from-setup',
    '--check',
    'grep -q new a.txt',
    '--patch',
    '../fix.patch',
  ];
  const rules = ['--allow', `external_directory:${scripted([])[1]}`];
  const command = fakeAgent('claude', [ask, { shell: edit }]);
  const { result } = await startWrap([...flags, ...rules], command, { box, env: { ...server.env, ...on } }).ended();
  expect(result).toMatchObject({ exitCode: 0, usage: { calls: 2 }, changes: [{ path: 'a.txt' }] });
  expect([box.read('a.txt'), box.read('../fix.patch')]).toEqual(['old\n', expect.stringContaining('+new')]);
});
