// Git inside the sandbox: it must give the answers and make the commits that it would outside.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { workspace } from './sandbox-support.ts';

const COMMIT = 'git init -q -b main; git add -A; git commit -qm first';
const MAY_COMMIT = ['--allow', 'edit:.git'];

test('a commit from a folder of a repository deletes nothing outside that folder', async () => {
  const box = workspace({ 'a.txt': 'a\n', 'lib/c.txt': 'c\n', 'sub/b.txt': 'b\n', '.gitignore': '*.log\n' });
  box.host(`${COMMIT}; echo PLANTED >> a.txt; echo PLANTED > untracked`);
  const { outputs } = await box.run(
    ['echo more >> b.txt; git status --short; git stash -q; git stash pop -q; git add -A; git commit -qam second'],
    ['--dir', 'sub', ...MAY_COMMIT],
  );
  expect(box.host('git show --name-status --format=%s; git status --short')).toBe(
    'second\n\nM\tsub/b.txt\n M a.txt\n?? untracked\n',
  );
  expect([outputs, box.read('a.txt')]).toEqual([[' M b.txt\n'], 'a\nPLANTED\n']);
});

test('a commit never deletes the tracked files of a hidden folder', async () => {
  const box = workspace({ 'a.txt': 'a\n', 'private/deep/b.txt': 'b\n' });
  box.host(COMMIT);
  const { outputs } = await box.run(
    ['echo more >> a.txt; git commit -qam all', 'git commit -qm named a.txt'],
    ['--deny', 'read:private', ...MAY_COMMIT],
  );
  expect(box.host('git ls-tree -r --name-only HEAD; git log --format=%s')).toBe(
    'a.txt\nprivate/deep/b.txt\nnamed\nfirst\n',
  );
  expect(outputs[0]).toContain('Name the files to commit');
});

test("git obeys the files that the user's config names, and gets no credential from them", async () => {
  const box = workspace({ 'a.txt': 'a' });
  box.host(COMMIT);
  const work = `[includeIf "gitdir:${box.dir}/"]\npath = git/work`;
  box.plant('home/.gitconfig', `[include]\n\tpath = ~/.gitconfig.local\n${work}\n`);
  box.plant('home/.gitconfig.local', '[core]\nexcludesFile = "~/.ignored"\n');
  box.plant('home/git/work', '[user]\nname = Work\nemail = work@example.com\n[http]\nextraheader = PLANTED\n');
  box.plant('home/.ignored', '*.swp\n');
  const { outputs } = await box.run(
    [
      'touch b.txt b.swp; git add -A; git commit -qm second; git show --name-only --format=%an; grep -r PLANTED ~/git; true',
    ],
    MAY_COMMIT,
  );
  expect(outputs).toEqual(['Work\n\nb.txt\n']);
});

test('git reads the objects that a clone borrows', async () => {
  const box = workspace();
  box.plant('cache/a.txt', 'a');
  box.host(`cd ../cache; ${COMMIT}; git clone -q --shared . ../middle; git clone -q --shared ../middle ../work`);
  const { outputs } = await box.run(['git status --short; git log --format=%s; ls -A ../cache ../cache/.git']);
  expect(outputs).toEqual(['first\n../cache:\n.git\n\n../cache/.git:\nobjects\n']);
});

test.each([
  ['its own repository', COMMIT, 'true'],
  ['a new repository', 'true', 'git init -q'],
])('a command cannot make %s borrow from another', async (_name, prepare, create) => {
  const box = workspace({ 'a.txt': 'a' });
  box.plant('other/secret', 'PLANTED');
  box.host(`${prepare}; cd ../other; ${COMMIT}`);
  const { outputs, result } = await box.run(
    [
      `${create}; echo ${box.root}/other/.git/objects > .git/objects/info/alternates; kill -9 $PPID`,
      'git cat-file --batch-all-objects --batch',
    ],
    MAY_COMMIT,
  );
  expect([result.terminalReason, outputs[1]]).toEqual(['check_failed', expect.not.stringContaining('PLANTED')]);
});

test.each([
  ['a repository', '.'],
  ['a folder of a repository', 'sub'],
])('in %s, git follows what the user commits between two commands', async (_name, dir) => {
  const box = workspace({ 'a.txt': 'a', 'sub/b.txt': 'b' });
  box.host(COMMIT);
  const waitFor = (name: string) => `touch ${name}.asked; until [ -e ${name}.done ]; do sleep 0.02; done; rm ${name}.*`;
  const look = 'git status --short --branch; git log --format=%s';
  const running = box.run(
    [
      'sleep 600 >/dev/null 2>&1 & echo $! > ~/pid',
      waitFor('one'),
      `${look}; kill -0 $(cat ~/pid)`,
      waitFor('two'),
      look,
    ],
    ['--dir', dir],
  );
  for (const [name, line] of [
    ['one', 'echo c > c.txt; git add c.txt; git commit -qm second'],
    ['two', 'git checkout -qb topic; git pack-refs --all'],
  ]) {
    await expect.poll(() => existsSync(join(box.dir, dir, `${name}.asked`))).toBe(true);
    box.host(`cd ${dir}; ${line}; touch ${name}.done`);
  }
  const { outputs } = await running;
  expect([outputs[2], outputs[4]]).toEqual(['## main\nsecond\nfirst\n', '## topic\nsecond\nfirst\n']);
});
