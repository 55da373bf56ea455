import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { program } from '../support/truerun.ts';
import { ANSWER, BUGGY, FIX, project } from './project.ts';

const LIST = `find . -name .git -prune -o ! -type d -printf '%y %m %p %l\\n' | sort; find . -name .git -prune -o -type f -exec sha1sum {} + | sort`;
const EVERY_KIND = [
  FIX,
  'rm package.json; chmod +x run-tests.sh; ln -s add.js link; : > empty',
  "printf '\\0\\1\\377' > binary; printf 'caf\\351' > latin1.txt",
  'rm -r test; echo file > test; rm .gitignore; mkdir .gitignore; echo a > .gitignore/inner',
  `for name in 'a b' $'new\\nline' $'\\xff' '-rf' '*' ':(top)x' 'é"' 'git~1x'; do echo odd > "./$name"; done`,
].join('; ');

test.each([[[]], [['--checkout', 'HEAD', '--check', 'test -x run-tests.sh -a -L link', '--unprotect', '*']]])(
  'the patch holds every kind of change, with %j',
  async (flags) => {
    const box = project();
    const { code, result } = await box.run([EVERY_KIND], flags);
    expect(code).toBe(0);
    expect(result.changes).toContainEqual({ path: 'binary', status: 'added', added: null, removed: null });
    expect(result.changes).toContainEqual({ path: 'new\nline', status: 'added', added: 1, removed: 0 });
    const byHand = project();
    expect(box.inPatchedClone(LIST)).toBe(byHand.sh(`${EVERY_KIND}; ${LIST}`));
  },
);

describe('the workspace', () => {
  test("may be dirty, and its repository's files stay as they are", async () => {
    const box = project({ a: '1\n', b: '1\n', c: '1\n', hidden: '1\n', skipped: '1\n' });
    box.sh(`echo 2 >> a; echo 2 >> b; git add b; rm c; echo 1 > untracked; echo 1 > intended; git add -N intended
      git update-index --assume-unchanged hidden; git update-index --skip-worktree skipped; git update-index --split-index
      echo 2 >> hidden; mkfifo pipe; cp -a . ../before`);
    const state = 'find .git -type f | sort | xargs sha1sum';
    const before = box.sh(state);
    const { changed } = await box.run(['for name in a hidden skipped untracked; do echo 3 >> $name; done']);
    expect(changed).toEqual(['modified a', 'modified hidden', 'modified skipped', 'modified untracked']);
    expect(box.sh(state)).toBe(before);
    expect(box.sh(`cd ../before; git apply ${box.patch}; ${LIST}`)).toBe(box.sh(LIST));
  });

  test('may be in the middle of a merge', async () => {
    const box = project({ a: '1\n' });
    box.sh(
      'git checkout -qb other; echo 2 > a; git commit -qam 2; git checkout -q main; echo 3 > a; git commit -qam 3; git merge other || :',
    );
    expect((await box.run(['echo 4 > a'])).changed).toEqual(['modified a']);
    expect(box.readPatch()).toContain('-<<<<<<<');
  });

  test.each([
    ['a subfolder', '', 'sub'],
    [
      'a shallow clone',
      'git commit -qm more --allow-empty; git clone -q --depth 1 "file://$PWD" ../other',
      '../other/sub',
    ],
    ['a worktree', 'git worktree add -q ../other', '../other/sub'],
    [
      'a sparse checkout',
      'git clone -q . ../other; git -C ../other sparse-checkout set --sparse-index sub',
      '../other/sub',
    ],
    [
      'a SHA-256 repository',
      'rm -rf .git; git init -q --object-format=sha256; git add -A; git commit -qm start',
      'sub',
    ],
  ])('may be %s', async (_, prepare, dir) => {
    const box = project({ '.gitignore': '*.log\n', 'sub/a': '1\n', 'beside/b': '1\n' });
    box.sh(prepare);
    for (const flags of [['--checkout', 'HEAD', '--check', 'git log && grep 2 a'], []]) {
      const { code, changed } = await box.run(['echo 2 > a; touch x.log'], ['--dir', dir, ...flags]);
      expect([code, changed]).toEqual([0, ['modified sub/a']]);
      expect(box.inPatchedClone('cat sub/a')).toBe('2\n');
    }
  });

  test.each([
    ['in no repository', ''],
    ['in a repository with no commit', 'git init -q'],
    ['ignored by the repository around it', 'git init -q ..; echo work/ > ../.gitignore'],
  ])('may be %s', async (_, prepare) => {
    const box = project(BUGGY, { commit: false });
    box.sh(prepare);
    const entries = box.sh('ls -A');
    expect((await box.run([`${FIX}; touch x.log`])).changed).toEqual(['modified add.js']);
    expect(box.sh('rm x.log; ls -A')).toBe(entries);
  });

  test('may hold submodules and other repositories, whose files count as any others', async () => {
    const box = project({ a: '1\n' });
    box.sh('git clone -q . ../lib; git submodule add -q "$PWD/../lib" lib; git commit -qm lib; git clone -q . nested');
    const edit = 'echo 2 > lib/a; git init -q new; git init -q new/deep; git init -q none; echo 1 > new/deep/b';
    for (const flags of [['--checkout', 'HEAD'], []]) {
      expect((await box.run([edit], flags)).changed).toEqual(['modified lib/a', 'added new/deep/b']);
      expect(box.inPatchedClone('cat lib/a new/deep/b')).toBe('2\n1\n');
    }
  });
});

test('the ignore rules are those of the start', async () => {
  const box = project({ '.gitignore': '\ufeff*.log\r\n', 'a [b]/.gitignore': '# note\n/top\nout/\n!keep.log\n' });
  box.sh(`mkdir .venv; echo '*' > .venv/.gitignore; echo private > .git/info/exclude`);
  const files = 'x.log private .venv/x top new/secret a*/top a*/keep.log a*/in/top a*/in/out/x a*/__pycache__/x';
  const { changed } = await box.run([
    `echo secret > .gitignore; mkdir -p new 'a [b]'/{in/out,__pycache__}; echo '*' > new/.gitignore; touch ${files.replaceAll('a*', "'a [b]'")}`,
  ]);
  expect(changed).toEqual([
    'modified .gitignore',
    'added a [b]/in/top',
    'added a [b]/keep.log',
    'added new/.gitignore',
    'added new/secret',
    'added top',
  ]);
});

test.each([
  ['are committed', 'git config core.autocrlf false'],
  ['come from an attribute', 'echo "*.txt text eol=crlf" > sub/.gitattributes'],
  ['come from core.autocrlf', 'git config --global core.autocrlf true'],
])('a one-line change stays one line where CRLF line ends %s', async (_, prepare) => {
  const box = project({ 'sub/keep': '' });
  box.sh(
    `${prepare}; printf '1\\r\\n2\\r\\n' > sub/a.txt; touch -d yesterday sub/a.txt; git add -A; git commit -qm crlf`,
  );
  for (const flags of [['--checkout', 'HEAD', '--check', 'grep -q 3 sub/a.txt'], []]) {
    const { code, result } = await box.run(['sed -i s/2/3/ sub/a.txt'], flags);
    expect([code, result.changes]).toEqual([0, [{ path: 'sub/a.txt', status: 'modified', added: 1, removed: 1 }]]);
    expect(box.inPatchedClone('cat sub/a.txt')).toBe('1\r\n3\r\n');
  }
});

test("the agent's attributes do not hide a change", async () => {
  const box = project({ a: '$Id$\n' });
  await box.run([`echo 'a ident -diff' > .gitattributes; echo '$Id: hidden $' > a`]);
  expect(box.readPatch()).toContain('+$Id: hidden $');
});

test("no filter, hook or program of the repository's is run, and a filtered file that is only touched is no change", async () => {
  const box = project(
    { '.gitattributes': 'big filter=lfs\ncoded filter=rot\n', big: 'large\n', coded: 'plain\n', a: '1\n' },
    { commit: false },
  );
  const pointer = `printf 'version https://git-lfs.github.com/spec/v1\\noid sha256:%s\\nsize 6\\n' $(sha256sum | cut -c-64)`;
  box.write('../pointer', pointer);
  const ran = join(box.root, 'ran');
  box.write('../planted', `#!/bin/sh\ntouch ${ran}\n`);
  box.sh(`git init -q; touch -d yesterday *; git -c filter.lfs.clean='sh ../pointer' -c filter.rot.clean='tr a-z b-za' add -A; git commit -qm start
    chmod +x ../planted; for hook in post-checkout post-index-change reference-transaction; do cp ../planted .git/hooks/$hook; done
    for key in filter.{lfs,rot}.{clean,smudge} core.fsmonitor diff.external; do git config $key "$PWD/../planted"; done`);
  for (const flags of [['--checkout', 'HEAD'], []]) {
    expect((await box.run(['touch big coded; echo 2 > a'], flags)).changed).toEqual(['modified a']);
  }
  expect(existsSync(ran)).toBe(false);
});

test("the run's own output is no change, even through a pipe", () => {
  const box = project();
  box.write('../s.json', JSON.stringify({ turns: [{ calls: [{ name: 'bash', input: { command: FIX } }] }, ANSWER] }));
  const truerun = `XDG_DATA_HOME=$PWD/data node ${program} run -m script/../s.json --allow bash --no-stdin --format json`;
  box.sh(`echo old > fix.patch; ${truerun} --events events --patch fix.patch Go 2> stderr | cat | tee out > /dev/null`);
  expect(box.read('fix.patch').match(/^diff .*/gm)).toEqual(['diff --git a/add.js b/add.js']);
});

describe('the patch does not show', () => {
  const KEY = 'sk-ant-0123456789abcdefghij';

  test.each([
    ['a file that may not be read', 'echo B=2 | tee -a private/a', ['--deny', 'read:private']],
    ['a guarded file that git does not track', 'echo B=2 | tee -a .env', []],
    ['a key that the agent wrote', 'cat ../key > copy', []],
    ['a key in a binary file', "(printf '\\0'; cat ../key) > copy", []],
    ['a key beside a changed line', 'echo B=2 >> settings', []],
  ])('%s, and the run says that it is not whole', async (_, edit, flags) => {
    const box = project({ ...BUGGY, 'private/a': 'A=hidden\n', settings: `${KEY}\n` });
    box.write('.env', 'A=hidden\n');
    box.write('../key', KEY);
    const { reason, error } = await box.run([`${FIX}; ${edit}`], flags, { ANTHROPIC_API_KEY: KEY });
    expect([reason, error]).toEqual(['output_failed', expect.stringContaining('not whole')]);
    expect(box.readPatch().match(/^diff .*/gm)).toEqual(['diff --git a/add.js b/add.js']);
  });

  test('a new guarded file, but it may show a committed fixture or password', async () => {
    const box = project({ 'cert.pem': '1\n', 'compose.yml': 'password: pg-test-123456\n' });
    const edit = 'echo 2 | tee -a cert.pem compose.yml made.pem';
    const { code, all } = await box.run([edit], [], { DB_PASSWORD: 'pg-test-123456' });
    expect([code, all('warning')[0]?.message]).toEqual([0, expect.stringContaining('made.pem')]);
    expect(box.inPatchedClone('git status --short')).toBe(' M cert.pem\n M compose.yml\n');
  });
});
