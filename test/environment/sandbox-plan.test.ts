// The mounts that the rules lead to. None of this needs bubblewrap.
import { execFileSync } from 'node:child_process';
import { mkdirSync, statSync, symlinkSync, utimesSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { MountTable } from '../../src/environment/sandbox/mounts.ts';
import { planSandbox } from '../../src/environment/sandbox/plan.ts';
import { scanTree } from '../../src/environment/sandbox/scan.ts';
import { removeCredentials } from '../../src/environment/sandbox/settings-files.ts';
import type { PolicyOptions } from '../../src/permissions/policy-state.ts';
import { Policy } from '../../src/permissions/policy.ts';
import { type Sandbox, sandbox } from '../support/sandbox.ts';

const withFiles = (...names: string[]) => sandbox(Object.fromEntries(names.map((name) => [name, ''])));

async function plan(box: Sandbox, options: Partial<PolicyOptions> = {}, more = {}) {
  const env = { ...box.env, ...options.env };
  const none = { config: [], allow: [], deny: [], privateFolders: [], namedFiles: [] };
  const policy = Policy.create({ dir: box.dir, ...none, ...options, env });
  const folders = { workspace: box.dir, home: box.home, privateHome: '/private/home', privateTmp: '/private/tmp' };
  const { mounts } = await planSandbox({ policy, env, ...folders, signal: new AbortController().signal, ...more });
  const table = new MountTable(mounts);
  /** What a command finds at each path. */
  const see = (...names: string[]) =>
    names.map((name) => {
      const mount = table.find(join(name.startsWith('/') ? '/' : box.dir, name));
      return !mount || ('source' in mount && mount.source) ? 'absent' : mount.kind.replace(/File|Folder/, '');
    });
  return { policy, mounts, table, see };
}

test('by default the workspace is writable, its secrets are hidden, and what runs later is read-only', async () => {
  const { see } = await plan(
    withFiles('a', '.env', '.env.example', 'x/.ssh/config', '.husky/a', '../home/a', '../other/a'),
  );
  expect(see('a', '.env', '.env.example', 'x/.ssh/config', '.husky/a')).toEqual([
    'write',
    'hidden',
    'write',
    'hidden',
    'read',
  ]);
  expect(see('/usr/bin', '../home/a', '../other/a', '/run/a', '/var/run/a')).toEqual([
    'read',
    ...Array(4).fill('absent'),
  ]);
});

test('each folder above a closed path is a mount point, and nothing is mounted over what does not exist', async () => {
  const box = withFiles('a/b/c.key', 'd/e');
  const { mounts } = await plan(box, { deny: ['edit:missing', 'read:gone'] });
  const inWorkspace = mounts.flatMap(({ path }) =>
    path.startsWith(`${box.dir}/`) ? path.slice(box.dir.length + 1) : [],
  );
  expect(inWorkspace).toEqual(['a', 'a/b', 'a/b/c.key']);
});

test("the guards spare dependencies, but the user's denials do not, and no marker file makes a dependency", async () => {
  const names = ['node_modules/a/a.pem', 'node_modules/a/denied', 'x/a.pem', '.husky/node_modules/a'];
  const { see } = await plan(withFiles(...names, 'x/pyvenv.cfg', 'x/CACHEDIR.TAG'), { deny: ['read:**/denied'] });
  expect(see(...names)).toEqual(['write', 'hidden', 'hidden', 'read']);
});

test.each([
  ['read:node_modules/a', 'node_modules/a/b'],
  ['read:pkg/node_modules/a/*', 'pkg/node_modules/a/b'],
  ['read:pkg/*.txt', 'pkg/node_modules/a/b.txt'],
  ['read:PKG/*.txt', 'pkg/node_modules/a/b.txt'],
  ['read:b.txt', 'pkg/node_modules/a/b.txt'],
  ['read:link/b', 'node_modules/a/b'],
])('among dependencies, --deny %s closes %s to a command as it does to a file tool', async (rule, name) => {
  const box = withFiles(name);
  symlinkSync('node_modules/a', join(box.dir, 'link'));
  const { see, policy } = await plan(box, { deny: [rule] });
  expect(see(name)).toEqual([policy.mayRead(name) ? 'write' : 'hidden']);
});

test('a denial that cannot reach a dependency does not make the walk enter it', async () => {
  const box = withFiles('node_modules/a/b', 'private/a');
  const { policy } = await plan(box, { deny: ['read:private/*'] });
  const { listings } = await scanTree(box.dir, { policy, findTracked: async () => new Set() });
  expect([...listings.keys()].toSorted()).toEqual([box.dir, join(box.dir, 'private')]);
});

test('a second walk lists only the folders that have changed, and finds what a first one would', async () => {
  const box = withFiles('a/b/c', 'a/.husky/x', 'd/e', 'd/f.key');
  const { policy } = await plan(box);
  const options = { policy, findTracked: async () => new Set<string>() };
  // A folder that has only just changed is always listed again.
  const clock = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 60_000);
  const earlier = await scanTree(box.dir, options);
  clock.mockRestore();
  await setTimeout(50);
  const { atime, mtime } = statSync(join(box.dir, 'a/b'));
  box.write('a/b/.gitlab-ci.yml', '');
  utimesSync(join(box.dir, 'a/b'), atime, mtime);
  const [again, fresh] = [await scanTree(box.dir, { ...options, earlier }), await scanTree(box.dir, options)];
  expect([again.mounts, again.protectedPaths]).toEqual([fresh.mounts, fresh.protectedPaths]);
  expect([again.protectedPaths.size, again.fileNames.has('c'), again.fileNames.has('e')]).toEqual([2, true, false]);
});

test('a rule that turns every tool off hides no file, but one on read does', async () => {
  const box = withFiles('a');
  expect((await plan(box, { config: [{ '*': 'deny', bash: 'allow' }] })).see('a')).toEqual(['read']);
  expect((await plan(box, { deny: ['read'] })).see('a')).toEqual(['hidden']);
});

test('only an external_directory rule with a path opens anything', async () => {
  const box = withFiles('../other/a', '../other/.env');
  expect((await plan(box, { allow: ['external_directory'] })).see('../other/a')).toEqual(['absent']);
  const { see } = await plan(box, { allow: [`external_directory:${box.root}/other`] });
  expect(see('../other/a', '../other/.env')).toEqual(['write', 'hidden']);
});

test("truerun's own data is hidden, and its program and the files that flags name are read-only", async () => {
  const box = withFiles('data/a', 'events', 'config.json', 'node_modules/truerun/a');
  const options = { privateFolders: ['data'], eventFiles: ['events'], namedFiles: ['config.json'] };
  const { see } = await plan(box, options, { ownFiles: [join(box.dir, 'node_modules/truerun')] });
  expect(see('data/a', 'events', 'config.json', 'node_modules/truerun/a')).toEqual([
    'hidden',
    'hidden',
    'read',
    'read',
  ]);
});

test('a toolchain comes with its cache and its settings, and without its credentials or its neighbours', async () => {
  const names = [
    '.cargo/bin/cargo',
    '.rustup/a',
    '.cargo/registry/a',
    '.cargo/config.toml',
    '.cargo/credentials.toml',
    'bin/a',
    'bin/.env',
    '.local/bin/a',
    '.local/share/a',
  ].map((name) => `../home/${name}`);
  const box = withFiles(...names);
  const PATH = ['.cargo/bin', 'bin', '.local/bin', '.'].map((name) => join(box.home, name)).join(':');
  const { see } = await plan(box, { env: { PATH } });
  expect(see(...names)).toEqual(['read', 'read', 'cache', 'text', 'absent', 'read', 'hidden', 'read', 'absent']);
});

test('a link in a folder of the workspace that is on PATH opens nothing', async () => {
  const box = withFiles('bin/keep', '../other/bin/tool');
  symlinkSync(join(box.root, 'other/bin/tool'), join(box.dir, 'bin/tool'));
  symlinkSync(join(box.root, 'other'), join(box.dir, 'tools'));
  const { see } = await plan(box, { env: { PATH: `${box.dir}/bin:${box.dir}/tools` } });
  expect(see('../other/bin/tool')).toEqual(['absent']);
});

test('the git folder is read-only, and allowing commits leaves its config and hooks closed', async () => {
  const box = withFiles();
  execFileSync('git', ['init', '-q', box.dir]);
  const names = ['.git/objects/a', '.git/index', '.git/config', '.git/hooks/a'];
  expect((await plan(box)).see(...names)).toEqual(['read', 'scratch', 'text', 'read']);
  expect((await plan(box, { allow: ['edit:.git'] })).see(...names)).toEqual(['write', 'write', 'text', 'read']);
});

test('a secret under a name that is not UTF-8 stops the run, and an ordinary file there does not', async () => {
  const box = withFiles();
  const inFolder = (name: string) =>
    Buffer.concat([Buffer.from(`${box.dir}/`), Buffer.from([0xe9]), Buffer.from(name)]);
  mkdirSync(inFolder(''));
  writeFileSync(inFolder('/a'), '');
  await plan(box);
  writeFileSync(inFolder('/.env'), '');
  await expect(plan(box)).rejects.toThrow('not UTF-8');
});

test('whatever the rules, a command may do with each file exactly what a file tool may', async () => {
  const folders = ['', 'a/', 'a/b/', '.ssh/', '.github/workflows/', 'a/.husky/'];
  const names = folders.flatMap((folder) => ['x.ts', 'y.md', '.env', 'z.key'].map((name) => folder + name));
  const box = withFiles(...names);
  const pattern = fc.constantFrom(...names, ...new Set(names.map(dirname)), '*.ts', '*.key', 'a/*', '**/y.md', '*');
  const rule = fc.tuple(fc.constantFrom('read', 'edit'), pattern, fc.constantFrom('allow', 'ask', 'deny'));
  await fc.assert(
    fc.asyncProperty(fc.array(rule, { maxLength: 5 }), async (rules) => {
      const config = rules.map(([permission, on, action]) => ({ [permission]: { [on]: action } }));
      const { policy, see } = await plan(box, { config, env: { PATH: '/usr/bin' } });
      const may = (permission: string, name: string) =>
        policy.decide([{ permission, patterns: [name] }]).action === 'allow';
      expect(see(...names)).toEqual(
        names.map((name) => (!may('read', name) ? 'hidden' : may('edit', name) ? 'write' : 'read')),
      );
    }),
    { seed: 1, numRuns: 60 },
  );
});

test.each([
  ['git', '[remote "origin"]\n\turl = https://x:SECRET@host/a.git?k=SECRET\n', 'https://host/a.git'],
  ['git', '[remote "o"]\n url = https://SECRET@host/a\n[remote "s"]\n url = ssh://git@host/a', 'ssh://git@host/a'],
  [
    'git',
    '[core]\nbare = false\n [http "https://host/"] extraheader = a \\\n SECRET\n[credential]\nhelper = SECRET',
    'bare = false',
  ],
  ['git', '[url "https://SECRET@host/"]\ninsteadOf = x\n[github]\ntoken = SECRET\n[user]\nname = A', 'name = A'],
  [
    'lines',
    'registry=https://a:SECRET@host/\n//host/:_authToken=SECRET\n_auth = SECRET\n; SECRET',
    'registry=https://host/',
  ],
  ['lines', '[registries]\nmine = { index = "x", token = "SECRET" }\n[net]\noffline = true', 'offline = true'],
  [
    'xml',
    '<mirror><id>m</id></mirror><servers>\n<a>SECRET</a></servers><gpg.passphrase>SECRET</gpg.passphrase>',
    '<id>m</id>',
  ],
] as const)('settings of the kind %s lose their credentials: %j', (format, text, kept) => {
  expect(removeCredentials(text, format)).not.toContain('SECRET');
  expect(removeCredentials(text, format)).toContain(kept);
});
