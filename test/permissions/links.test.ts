import { mkdirSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import type { PolicyOptions } from '../../src/permissions/policy-state.ts';
import { folderWith, toolbox } from '../tools/toolbox.ts';

/** A workspace with these links, from name to target, and a secret in `vault/a`. */
function linked(links: Record<string, string>, options: Partial<PolicyOptions> = {}) {
  const dir = folderWith({ 'vault/a': 'hunter2', 'src/a': 'plain', '.env.example': 'plain' });
  for (const [name, target] of Object.entries(links)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    symlinkSync(target, join(dir, name));
  }
  const box = toolbox({}, { dir, ...options, allow: ['bash', ...(options.allow ?? [])] });
  const action = async (name: string, input: object) => (await box.decide(name, input)).action;
  const reads = (path: string) =>
    Promise.all([
      action('read', { filePath: path }),
      action('grep', { pattern: '.', path }),
      action('bash', { command: `cat < ${path}` }),
    ]).then((actions) => [...new Set(actions)].join());
  const edits = (path: string) =>
    Promise.all([
      action('write', { filePath: path, content: '' }),
      action('edit', { filePath: path, oldString: 'a', newString: 'b' }),
      action('bash', { command: `echo > ${path}` }),
    ]).then((actions) => [...new Set(actions)].join());
  return { ...box, action, reads, edits };
}

test.each<[Record<string, string>, string]>([
  [{ '.env': 'vault/a' }, '.env'],
  [{ '.env': 'vault/a' }, 'vault/a'],
  [{ '.env': 'vault/new' }, '.env'],
  [{ 'pkg/.env': '../vault/a' }, 'pkg/.env'],
  [{ 'pkg/.env': '../vault/a' }, 'missing/../pkg//.env'],
  [{ notes: 'pkg/.env', 'pkg/.env': '../vault/a' }, 'notes'],
  [{ 'pkg/.env': 'envs/production' }, 'pkg/envs/production'],
  [{ 'pkg/.git': '../vault' }, 'pkg/.git/a'],
  [{ '.git': 'vault' }, 'vault/a'],
  [{ '.aws': 'vault' }, 'vault/credentials'],
])('with the links %j, %s stays guarded', async (links, path) => {
  const { reads, edits, policy } = linked(links);
  expect([await reads(path), await edits(path), policy.mayRead(path)]).toEqual(['deny', 'deny', false]);
});

test.each<[Record<string, string>, string]>([
  [{ '.github': 'vault' }, '.github/workflows/a.yml'],
  [{ '.github': 'vault' }, 'vault/workflows/a.yml'],
  [{ '.github/workflows': '../vault' }, '.github/workflows/a'],
  [{ '.github/workflows': '../vault' }, 'vault/a'],
  [{ '.github/workflows/ci.yml': '../../vault/a' }, 'vault/a'],
])('with the links %j, an edit of %s asks', async (links, path) => {
  const { reads, edits } = linked(links);
  expect([await reads(path), await edits(path)]).toEqual(['allow', 'ask']);
});

test.each(['secrets', './secrets/**', '**/secrets', '{secrets,b}', '/secrets'])(
  'a denial of the link %s covers its target, in searches too',
  async (pattern) => {
    const { reads, output } = linked({ secrets: 'vault' }, { deny: [`read:${pattern}`] });
    expect([await reads('secrets/a'), await reads('vault/a'), await reads('src/a')]).toEqual(['deny', 'deny', 'allow']);
    expect(await output('grep', { pattern: 'hunter|plain' })).toBe('.env.example:1:plain\nsrc/a:1:plain');
    expect(await output('glob', { pattern: 'a' })).toBe('src/a');
  },
);

test.each([
  [{ 'vault/.env': 'a' }, '.'],
  [{ 'apps/web/.env': '../../vault/a' }, '.'],
  [{ 'apps/web/.env': '../../vault/a' }, 'vault'],
])('with the links %j, a search of %s leaves out the target', async (links, path) => {
  const { output, decide } = linked(links);
  await decide('grep', { pattern: 'hunter', path });
  expect(await output('grep', { pattern: 'hunter', path })).not.toContain('hunter2');
});

test('a search through a link judges what it finds by that name too', async () => {
  const { action, output } = linked({ 'pkg/private': '../vault' }, { deny: ['read:*/private/a'] });
  const input = { pattern: 'hunter', path: 'pkg/private' };
  expect(await action('grep', input)).toBe('allow');
  expect(await output('grep', input)).not.toContain('hunter2');
});

test('a rule that opens a guarded link opens its target, unless that is closed itself', async () => {
  const { reads } = linked({ '.env': 'vault/a', '.npmrc': '.git/config' }, { allow: ['read:.env', 'read:.npmrc'] });
  expect([await reads('.env'), await reads('vault/a'), await reads('.npmrc')]).toEqual(['allow', 'allow', 'deny']);
});

test('an ordinary link keeps working, and widens no allow', async () => {
  const links = { lib: 'src', 'src/out': '../vault', '.env': '.env.example', 'a.key': '.' };
  const { reads, edits } = linked(links, { config: [{ edit: 'deny' }], allow: ['edit:src'] });
  expect([await edits('lib/a'), await edits('src/out/a')]).toEqual(['allow', 'deny']);
  expect([await reads('.env.example'), await reads('src/a')]).toEqual(['allow', 'allow']);
});

test('a workspace may lie under a linked folder of any name', async () => {
  const dir = folderWith({ 'vault/a': '' });
  const link = join(folderWith(), '.truerun');
  symlinkSync(dir, link);
  symlinkSync('vault', join(dir, 'src'));
  const options = { dir, config: [{ edit: 'deny' as const }], allow: [`edit:${link}/a`, `edit:${link}/src`] };
  const { decide } = toolbox({}, options);
  const action = async (filePath: string) => (await decide('write', { filePath, content: '' })).action;
  expect([await action(`${link}/a`), await action('vault/a')]).toEqual(['allow', 'deny']);
});
