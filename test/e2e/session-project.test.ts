import { execFileSync } from 'node:child_process';
import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { sandbox } from '../support/sandbox.ts';
import { serve } from '../support/service.ts';
import { run } from '../support/truerun.ts';
import { stored } from '../support/turns.ts';

function projects() {
  const box = sandbox();
  const git = (...args: string[]) =>
    execFileSync('git', ['-c', 'user.name=Test', '-c', 'user.email=test@example.com', ...args], {
      cwd: box.dir,
      env: box.env,
      stdio: 'pipe',
    });
  let commits = 0;
  const commit = (name: string) => git('-C', name, 'commit', '--allow-empty', '-m', `Commit ${++commits}`);
  const init = (name: string, origin?: string) => {
    rmSync(join(box.dir, name), { recursive: true, force: true });
    git('init', name);
    commit(name);
    if (origin) git('-C', name, 'remote', 'add', 'origin', origin);
  };
  const reason = async (dir: string, args = ['--session-id', 'pr-42'], env = {}) => {
    const { result, all } = await run(['-m', 'script/ok', '--dir', dir, ...args, 'Go'], { box, env });
    expect(all('warning')).toEqual([]);
    return result.terminalReason;
  };
  return { box, git, commit, init, reason };
}

test('a session is refused in another repository, also at the same path', async () => {
  const { box, init, reason } = projects();
  init('a');
  init('b');
  await reason('a');
  const before = stored(box);
  for (const more of [[], ['--no-save'], ['--fork']]) {
    expect(await reason('b', ['-s', 'pr-42', ...more])).toBe('invalid_input');
  }
  expect(await reason('.')).toBe('invalid_input');
  init('a');
  expect([await reason('a'), await reason('a', ['-c'])]).toEqual(['invalid_input', 'invalid_input']);
  expect(stored(box)).toBe(before);
});

test('a session continues in a worktree, a clone, and a shallow clone of a later commit', async () => {
  const { box, git, commit, init, reason } = projects();
  init('a');
  git('-C', 'a', 'pack-refs', '--all');
  await reason('a');
  git('clone', 'a', 'middle');
  git('clone', 'middle', 'far');
  commit('far');
  expect(await reason('far', ['-s', 'pr-42', '--no-save'])).toBe('completed');
  git('-C', 'a', 'worktree', 'add', '../tree');
  commit('a');
  git('clone', '--depth=1', `file://${box.dir}/a`, 'shallow');
  expect([await reason('tree'), await reason('shallow')]).toEqual(['completed', 'completed']);
});

test('https and ssh remotes name one repository, with no git to run and no credentials stored', async () => {
  const { box, init, reason } = projects();
  const urls = [
    'https://robot:p@ss-word@example.com/Shop/app.git?token=ss-word',
    'git@example.com:shop/app.git',
    'ssh://git@example.com:2222/shop/app/',
    'https://example.com/other/app',
  ];
  const reasons = [];
  for (const url of urls) {
    init('a', url);
    reasons.push(await reason('a', undefined, { PATH: '/nowhere' }));
  }
  expect(reasons).toEqual(['completed', 'completed', 'completed', 'invalid_input']);
  expect(stored(box)).not.toMatch(/robot|ss-word/);
});

test('two projects that began as one template are told apart', async () => {
  const { git, init, reason } = projects();
  init('a', 'https://example.com/shop/app');
  git('clone', 'a', 'b');
  git('-C', 'b', 'remote', 'set-url', 'origin', 'https://example.com/shop/billing');
  expect([await reason('a'), await reason('b')]).toEqual(['completed', 'invalid_input']);
});

test('outside a repository a session belongs to its folder, which may become one', async () => {
  const { box, init, reason } = projects();
  for (const name of ['a', 'b']) mkdirSync(join(box.dir, name));
  expect([await reason('a'), await reason('b')]).toEqual(['completed', 'invalid_input']);
  expect(await reason('b', ['-s', 'pr-42', '--fork'])).toBe('completed');
  init('a');
  expect(await reason('a')).toBe('completed');
  init('a');
  expect(await reason('a')).toBe('invalid_input');
});

test('the service refuses one sessionId for two repositories', async () => {
  const { box, git, init } = projects();
  init('a');
  init('b');
  git('clone', 'a', 'fresh');
  const service = await serve(['-m', 'script/ok'], { box });
  const reasons = [];
  for (const dir of ['a', 'b', 'fresh'])
    reasons.push((await service.run({ dir, sessionId: 'pr-42' })).result.terminalReason);
  expect(reasons).toEqual(['completed', 'invalid_input', 'completed']);
});
