import { execFileSync } from 'node:child_process';
import { appendFileSync, chmodSync, existsSync, readFileSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { builtInCommands } from '../../src/project/built-in.ts';
import { expandCommand } from '../../src/project/command.ts';
import { startAcp } from '../support/acp-client.ts';
import { run } from '../support/truerun.ts';
import { type Files, put, scratch } from './folder.ts';

function repository(files?: Files) {
  const place = scratch({ '.gitconfig': '[user]\nname = T\nemail = t@example.com\n' });
  const git = (...args: string[]) => execFileSync('git', args, { cwd: place.dir, env: place.env, stdio: 'pipe' });
  const write = (changes: Files) => put(place.dir, changes);
  const commit = (changes: Files) => {
    write(changes);
    git('add', '.');
    git('commit', '-m', 'work');
  };
  const review = async (args: string[] = [], options = {}) => {
    const { parts } = await expandCommand(builtInCommands[0]!, args, { ...place, ...options });
    return parts.map((part) => part.type === 'text' && part.text).join('\n');
  };
  /** A program that leaves a mark when it runs. */
  const tripwire = (path: string) => {
    put(place.root, { [path]: `#!/bin/sh\n: > ${place.root}/ran\nexit 1\n` });
    chmodSync(join(place.root, path), 0o755);
    return join(place.root, path);
  };
  git('init', '-b', 'main');
  if (files) commit(files);
  return { ...place, git, write, commit, review, tripwire, tripped: () => existsSync(join(place.root, 'ran')) };
}

test('staged, unstaged, deleted and untracked changes are shown, and the index is left alone', async () => {
  const { dir, git, write, review } = repository({ a: '1\n', é: '1\n', gone: 'old\n', '.gitignore': 'out\n' });
  write({ a: 'staged\n' });
  git('add', 'a');
  write({ é: 'unstaged\n', 'new/c': 'fresh\n', out: 'ignored', 'x.bin': '\0', l: { link: '../.gitconfig' } });
  rmSync(join(dir, 'gone'));
  const index = readFileSync(join(dir, '.git/index'));
  const text = await review();
  const expected = [
    '+staged',
    'b/é',
    '+unstaged',
    '-old',
    '+++ b/new/c\n@@ -0,0 +1,1 @@\n    1 +fresh',
    '+../.gitconfig',
  ];
  for (const line of [...expected, '"x.bin": it is binary']) expect(text).toContain(line);
  expect(text).not.toMatch(/ignored|example\.com/);
  expect(readFileSync(join(dir, '.git/index'))).toEqual(index);
});

test('files that were only touched are no change', async () => {
  const { dir, review } = repository({ a: '1', '.env': '1' });
  for (const name of ['a', '.env']) utimesSync(join(dir, name), 1, 1);
  expect(await review()).toContain('There are no uncommitted changes');
});

test('a repository with no commit yet can be reviewed', async () => {
  const { git, write, review } = repository();
  write({ a: 'first\n' });
  git('add', 'a');
  expect(await review()).toContain('+first');
});

test("BASE gives the branch's own changes, and further words reach the model", async () => {
  const { git, commit, review } = repository({ a: '1\n' });
  git('branch', 'topic');
  commit({ b: 'upstream\n' });
  git('switch', 'topic');
  commit({ a: 'mine\n' });
  const text = await review(['main', 'mind', '$&']);
  expect(text).toContain('+mine');
  expect(text).toContain('\n\nmind $&');
  expect(text).not.toContain('upstream');
});

test('files that the rules refuse are named, and not shown', async () => {
  const { write, review } = repository({ '.env': '1\n', '.env[*] \tx': '1\n', a: '1\n' });
  write({ '.env': 'SECRET\n', '.env[*] \tx': 'SECRET\n', '.env.new': 'SECRET\n', a: 'shown\n' });
  const text = await review();
  expect(text).not.toContain('SECRET');
  for (const line of ['+shown', '".env": the permission', '".env.new": the permission']) expect(text).toContain(line);
});

test('in a folder of a repository, the rest is named only', async () => {
  const { dir, write, review } = repository({ 'app/a': '1\n', 'lib/b': '1\n' });
  write({ 'app/a': 'inside\n', 'lib/b': 'outside\n' });
  const text = await review([], { dir: `${dir}/app`, mayShow: (path: string) => path.startsWith(`${dir}/app/`) });
  expect(text).toMatch(/\+inside.*"lib\/b"/s);
  expect(text).not.toContain('+outside');
});

test.each(['origin/main', '--output=x', '^main', 'main..main', 'a'])('the base %s is refused', async (base) => {
  const failure = { reason: 'invalid_input', message: expect.stringContaining('shallow clone') };
  await expect(repository({ a: '1' }).review([base])).rejects.toMatchObject(failure);
});

test('a base beyond the reach of a shallow clone is refused', async () => {
  const { root, dir, git, commit, review } = repository({ a: '1' });
  git('branch', 'old');
  commit({ a: '2' });
  git('clone', '--depth=1', '--no-single-branch', `file://${dir}`, '../shallow');
  await expect(review(['origin/old'], { dir: join(root, 'shallow') })).rejects.toThrow('shares no history');
});

test('no repository, no git and a cancelled run each fail for their own reason', async () => {
  const { root, review } = repository({ a: '1' });
  await expect(review([], { dir: root })).rejects.toThrow('not a git repository');
  await expect(review([], { env: { PATH: root } })).rejects.toMatchObject({ reason: 'setup_failed' });
  await expect(review([], { signal: AbortSignal.abort(new Error('stopped')) })).rejects.toThrow('stopped');
});

test.each([{ a: '1' }, { other: '1' }])('an oversize diff is refused, not cut: %#', async (files) => {
  const { write, review } = repository(files);
  write({ a: 'x\n'.repeat(1_500_000) });
  await expect(review()).rejects.toThrow('over 4 MiB');
});

test('nothing in the checkout or its git config starts a program', async () => {
  const { dir, env, git, write, commit, review, tripwire, tripped } = repository({ a: '1\n', b: '1\n', c: '1\n' });
  write({ 'sub/s': '1\n' });
  for (const args of [['init'], ['add', 's'], ['commit', '-m', 's']]) git('-C', 'sub', ...args);
  commit({});
  const program = tripwire('program');
  tripwire('repo/.git/hooks/post-index-change');
  tripwire('repo/git');
  const keys = ['core.fsmonitor', 'core.pager', 'diff.external', 'diff.d.textconv', 'diff.d.command'];
  for (const key of [...keys, 'filter.a=b.c.clean', 'filter.P.process']) git('config', key, program);
  git('config', 'filter.P.required', 'true');
  git('-C', 'sub', 'config', 'filter.own.clean', program);
  write({ '.gitattributes': 'a filter=a=b.c\nb filter=P\nc diff=d\n', 'sub/.gitattributes': 's filter=own\n' });
  write({ a: 'A\n', b: 'B\n', c: 'C\n', 'sub/s': '2\n' });

  expect(await review([], { env: { ...env, PATH: `.:${env.PATH}` } })).toMatch(/\+A\n.*\+C\n.*under a git filter/s);
  appendFileSync(join(dir, '.git/config'), Buffer.from(`[filter "\xff"]\nclean = ${program}\n`, 'latin1'));
  write({ '.gitattributes': Buffer.from('a filter=\xff\n', 'latin1') });
  await expect(review()).rejects.toThrow('garbled filter');
  expect(tripped()).toBe(false);
});

test('a partial clone fetches nothing', async () => {
  const { dir, git, write, review, tripwire, tripped } = repository({ a: '1\n' });
  const blob = git('rev-parse', 'HEAD:a').toString().trim();
  rmSync(join(dir, '.git/objects', blob.slice(0, 2), blob.slice(2)));
  git('config', 'remote.origin.url', dir);
  git('config', 'remote.origin.promisor', 'true');
  git('config', 'remote.origin.uploadpack', tripwire('program'));
  write({ a: '2\n' });
  await expect(review()).rejects.toMatchObject({ reason: 'invalid_input' });
  expect(tripped()).toBe(false);
});

test('a git that only complains is not taken for an empty diff', async () => {
  const { root, review, tripwire } = repository({ a: '1' });
  writeFileSync(tripwire('bin/git'), '#!/bin/sh\necho not installed >&2\nexit 1\n');
  await expect(review([], { env: { PATH: join(root, 'bin') } })).rejects.toThrow('not installed');
});

test("a checkout's attributes cannot hide a change to a text file", async () => {
  const { write, review } = repository({ '.gitattributes': '* -diff\n', 'a*': '1\n', 'a.bin': '\0', '.env': '1' });
  write({ 'a*': 'backdoor\n', 'a.bin': '\0raw', '.env': 'hunter2' });
  const text = await review();
  expect(text).toMatch(/Binary files a\/a\.bin.*\+backdoor/s);
  expect(text).not.toMatch(/\0|hunter2/);
});

test('a file under a filter is compared as git stores it, however stale the index is', async () => {
  const { dir, git, commit, write, review } = repository();
  git('config', 'filter.crypt.clean', 'tr a-z n-za-m');
  commit({ '.gitattributes': '*.yml filter=crypt\n', 'same.yml': 'hunter\n', 'other.yml': 'old\n', a: '1\n' });
  git('checkout', '-b', 'work');
  commit({ a: '2\n', 'other.yml': 'secret\n' });
  write({ 'new.yml': 'password\n' });
  for (const name of ['same.yml', 'other.yml']) utimesSync(join(dir, name), 1, 1);
  const text = await review(['main']);
  expect(text).toMatch(/\+2\n.*-byq\n +1 \+frperg\n.*under a git filter/s);
  expect(text).not.toMatch(/b\/same\.yml|hunter|secret|password/);
});

test('a clone without the blobs of the base is told how to get them', async () => {
  const { root, dir, git, commit, review } = repository({ a: '1\n' });
  git('checkout', '-b', 'work');
  commit({ a: '2\n' });
  git('config', 'uploadpack.allowFilter', 'true');
  git('clone', '--filter=blob:none', `file://${dir}`, '../clone');
  await expect(review(['origin/main'], { dir: join(root, 'clone') })).rejects.toThrow('clone without --filter');
});

test('under a filter, what is stored as binary is only named, and attributes hide no text', async () => {
  const { git, commit, review } = repository();
  git('config', 'filter.crypt.clean', "tr x '\\000'");
  commit({ '.gitattributes': '* filter=crypt -diff\n', sealed: 'x1\n', code: '1\n' });
  git('checkout', '-b', 'work');
  commit({ sealed: 'x2\n', code: 'backdoor\n' });
  const text = await review(['main']);
  expect(text).toMatch(/Binary files a\/sealed.*\+backdoor/s);
  expect(text).not.toContain('\0');
});

describe('every changed file that the model is not shown is reported', () => {
  const leftOut = async (place: ReturnType<typeof repository>) => {
    const { parts, notReviewed = [], warning } = await expandCommand(builtInCommands[0]!, [], place);
    for (const { path } of notReviewed)
      for (const text of [warning, JSON.stringify(parts)]) expect(text).toContain(path);
    expect(JSON.stringify(parts).includes('There are no')).toBe(notReviewed.length === 0);
    return Object.fromEntries(notReviewed.map(({ path, reason }) => [path, reason]));
  };
  const nest = ({ git, write }: ReturnType<typeof repository>, name: string) => {
    write({ [`${name}/s`]: '1\n' });
    for (const args of [['init'], ['add', 's'], ['commit', '-m', 's']]) git('-C', name, ...args);
  };

  test('denied, binary, garbled, nested and hidden files', async () => {
    const place = repository({ 'old.bin': '\0', 'gone.bin': '\0', quiet: '1', same: '1' });
    nest(place, 'vendor');
    place.git('update-index', '--assume-unchanged', 'quiet', 'same');
    place.write({ '.env.js': 'x', 'old.bin': '\0\0', 'new.bin': '\0', latin: Buffer.from([0xe9]), quiet: '2' });
    rmSync(join(place.dir, 'gone.bin'));
    expect(await leftOut(place)).toEqual({
      '.env.js': 'denied',
      'gone.bin': 'binary',
      'new.bin': 'binary',
      'old.bin': 'binary',
      latin: 'unreadable',
      quiet: 'hidden',
      vendor: 'nested_repository',
    });
  });

  test('a submodule with an edit, a new file or a new commit, but not a clean one', async () => {
    const place = repository();
    for (const name of ['edited', 'grown', 'moved', 'clean']) nest(place, name);
    place.commit({});
    expect(await leftOut(place)).toEqual({});
    place.write({ 'edited/s': '22\n', 'grown/t': '1\n' });
    place.git('-C', 'moved', 'commit', '--allow-empty', '-m', 'more');
    expect(await leftOut(place)).toEqual({ edited: 'submodule', grown: 'submodule', moved: 'submodule' });
  });

  test('files under a filter, staged or not', async () => {
    const place = repository();
    place.git('config', 'filter.crypt.clean', 'tr a-z n-za-m');
    place.commit({ '.gitattributes': '*.yml filter=crypt\n*.psd filter=lfs\n', 'a.yml': 'a\n', 'b.yml': 'b\n' });
    place.write({ 'a.yml': 'staged\n', 'b.yml': 'unstaged\n', 'c.yml': 'new\n', 'd.psd': 'pointer\n' });
    place.git('add', 'a.yml');
    expect(await leftOut(place)).toEqual({
      'a.yml': 'filtered',
      'b.yml': 'filtered',
      'c.yml': 'filtered',
      'd.psd': 'filtered',
    });
  });

  test('to the caller, in a warning and in the last event', async () => {
    const { dir, write } = repository({ a: '1\n' });
    write({ '.npmrc': 'registry=x\n' });
    const { all, result } = await run(['-m', 'script/demo', '--dir', dir, '--command', 'review']);
    expect(all('warning').map(({ message }) => message)).toEqual([expect.stringContaining('not reviewed: ".npmrc"')]);
    expect(result.notReviewed).toEqual([{ path: '.npmrc', reason: 'denied' }]);
  });

  test('to an editor that shows no warnings', async () => {
    const { dir, write } = repository({ a: '1\n' });
    write({ '.npmrc': 'registry=x\n' });
    const session = await (await startAcp({ version: 1, args: ['-m', 'script/demo'] })).open({ cwd: dir });
    expect((await session.turn('/review')).text).toContain('".npmrc" (denied)');
  });
});

test('attributes cannot hide what a deleted text file held', async () => {
  const { dir, review } = repository({ '.gitattributes': '* -diff\n', check: 'verify()\n' });
  rmSync(join(dir, 'check'));
  expect(await review()).toContain('-verify()');
});
