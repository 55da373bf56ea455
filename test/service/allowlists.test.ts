import { execFileSync } from 'node:child_process';
import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { matchCallback, matchRepo } from '../../src/frontends/service/policy/allowlists.ts';
import { sandbox } from '../support/sandbox.ts';

const repos = ['https://git.example.com/shop/*', 'git@git.example.com:shop/*', 'ssh://git@*.example.org/shop/*'];

test.each([
  ['https://git.example.com/shop/app.git', 'https://git.example.com/shop/app.git'],
  ['HTTPS://Git.Example.COM:443/shop/web/app/', 'https://git.example.com/shop/web/app'],
  ['https://git.example.com/shop/My%20App', 'https://git.example.com/shop/My%20App'],
  ['git@GIT.example.com:shop/app.git', 'git@git.example.com:shop/app.git'],
  ['ssh://git@eu.example.org:22/shop/app', 'ssh://git@eu.example.org/shop/app'],
])('%s is fetched as %s', (repo, plain) => {
  expect(matchRepo(repo, repos, '/')).toBe(plain);
});

const escapes =
  String.raw`../bank ./../bank a/../../bank %2e%2e/bank .%2E/bank %252e%252e/bank ..%2fbank ..%5cbank ..\bank
  ..;/bank %c0%ae%c0%ae/bank %EF%BC%8E%EF%BC%8E/bank ..%20/bank /bank a#b a%00 a%0a`.split(/\s+/);

test.each([
  ...[...escapes, '.\t./bank', 'a\n', 'a b', 'a?b', ''].flatMap((path) => [
    `https://git.example.com/shop/${path}`,
    `git@git.example.com:shop/${path}`,
  ]),
  ...String.raw`https://git.example.com/shopping/a https://git.example.com/SHOP/a https://git.example.com:8443/shop/a
    http://git.example.com/shop/a https://git.example.com.example.net/shop/a https://git.example.com@example.net/shop/a
    https://user:pass@git.example.com/shop/a https://user@git.example.com/shop/a https://example.net\@git.example.com/shop/a
    https://example.net/https://git.example.com/shop/a https://example.net#git.example.com/shop/a https:git.example.com/shop/a
    https:///git.example.com/shop/a git.example.com:shop/a root@git.example.com:shop/a git@git.example.com:/shop/a
    ssh://git@git.example.com/shop/a ssh://git@example.net/.example.org/shop/a ssh://git@-oProxyCommand.example.org/shop/a
    ssh://git@*.example.org/shop/a ssh://git@eu.example.org:2222/shop/a -https://git.example.com/shop/a
    ext::https://git.example.com/shop/a https::https://git.example.com/shop/a file://git.example.com/shop/a /shop/a`.split(
    /\s+/,
  ),
])('the repository %j is refused', (repo) => {
  expect(matchRepo(repo, repos, '/')).toBeUndefined();
});

test('no list admits a transport helper or an option', () => {
  for (const repo of [
    'ext::sh -c id',
    'fd::3',
    '--upload-pack=id',
    '-u',
    'host:-oProxyCommand',
    'ftp://example.com/a',
  ]) {
    expect(matchRepo(repo, ['*', '/*', '*:*', 'https://*/*', repo], '/'), repo).toBeUndefined();
  }
});

test('a local repository is judged by all the places that git would read', () => {
  const box = sandbox({ 'shop/pointer/.git': 'gitdir: ../../bank/app/.git', 'shop/file': 'gitdir: ../bank/app/.git' });
  const git = (...args: string[]) => execFileSync('git', args, { cwd: box.dir, env: box.env, stdio: 'ignore' });
  for (const name of ['shop/app', 'bank/app', 'shop/common', 'shop/borrower', 'shop/quoted', 'shop/packs'])
    git('init', name);
  git('init', '--bare', 'shop/bare.git');
  box.write('shop/common/.git/commondir', '../../../bank/app/.git');
  box.write('shop/borrower/.git/objects/info/alternates', join(box.dir, 'bank/app/.git/objects'));
  box.write('shop/quoted/.git/objects/info/alternates', `"${box.dir}/bank/app/.git/objects"`);
  box.write('shop/inner/a', '');
  const links = {
    'shop/link': 'bank/app',
    'shop/suffix.git': 'bank/app',
    'shop/inner/.git': 'bank/app/.git',
    'shop/packs/.git/objects/pack/a.pack': 'bank/app/.git/objects/pack/a.pack',
    mount: 'shop',
  };
  for (const [name, target] of Object.entries(links)) symlinkSync(join(box.dir, target), join(box.dir, name));

  for (const pattern of ['shop/*', `${box.dir}/mount/*`, `file://${box.dir}/shop/*`]) {
    const match = (repo: string) => matchRepo(repo, [pattern], box.dir);
    for (const repo of ['shop/app', `${box.dir}/mount/app/`, `file://${box.dir}/shop/app`]) {
      expect(match(repo)).toBe(join(box.dir, 'shop/app'));
    }
    expect(match('shop/bare')).toBe(join(box.dir, 'shop/bare'));
    for (const name of [
      '../bank/app',
      'link',
      'link/../app',
      'suffix',
      'inner',
      'pointer',
      'file',
      'common',
      'borrower',
      'quoted',
      'packs',
    ]) {
      expect(match(`shop/${name}`), name).toBeUndefined();
    }
    expect(match(`file://${box.dir}/shop/%2e%2e/bank/app`)).toBeUndefined();
  }
  expect(matchRepo('shop/app', ['shop/app'], box.dir)).toBe(join(box.dir, 'shop/app'));
});

test('a callback may have a query only where its pattern ends in * or has one', () => {
  const list = ['https://ci.example.com/shop/*', 'https://ci.example.com/hook', 'http://localhost:*/hook?team=shop&*'];
  const fits = (url: string) => matchCallback(url, list) !== undefined;
  const good = [
    'https://ci.example.com/shop/a?to=../b',
    'https://ci.example.com/hook',
    'http://localhost:81/hook?team=shop&a',
  ];
  const bad = [
    'https://ci.example.com/hook?team=bank',
    'http://localhost:81/hook?team=bank',
    'http://localhost:81@example.net/hook?team=shop&',
  ];
  expect([...good, ...bad, ...escapes.map((path) => `https://ci.example.com/shop/${path}`)].filter(fits)).toEqual(good);
});

test('whatever is accepted, a URL parser finds it on the listed host and beneath the listed path', () => {
  const piece = fc.constantFrom(...'/ / . .. %2e %2f %25 \\ @ : ? # ; a shop ci.example.com 443'.split(' '), '\t');
  const start = fc.constantFrom('https://ci.example.com/shop/', 'https://ci.example.com', 'https://');
  let accepted = 0;
  const property = fc.property(start, fc.array(piece, { maxLength: 6 }), (first, pieces) => {
    const list = ['https://ci.example.com/shop/*'];
    const url = matchCallback(first + pieces.join(''), list);
    if (url === undefined) return;
    accepted++;
    const { origin, username, pathname } = new URL(url);
    const decoded = new URL(decodeURIComponent(pathname), origin).pathname;
    expect([origin, username, decoded.slice(0, 6), matchCallback(url, list)]).toEqual([
      'https://ci.example.com',
      '',
      '/shop/',
      url,
    ]);
  });
  fc.assert(property, { seed: 17, numRuns: 5000 });
  expect(accepted).toBeGreaterThan(100);
});
