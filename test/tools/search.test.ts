import { chmodSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Search } from '../../src/tools/search.ts';
import { folderWith, toolbox } from './toolbox.ts';

const PROJECT = {
  '.gitignore': 'node_modules\nbuilt.ts\n',
  '.github/ci.yml': 'hit',
  '.env': 'hit',
  '.git/config': 'hit',
  'src/b.ts': 'x\r\nhit\r\n',
  'src/a.ts': '-hit',
  'src/built.ts': 'hit',
  'src/deep/Server.PEM': 'hit',
  'node_modules/m/i.ts': 'hit',
  'private/c.ts': 'hit',
};

test.each([
  [{ pattern: '**/*' }, '.github/ci.yml\n.gitignore\nsrc/a.ts\nsrc/b.ts'],
  [{ pattern: '*.ts' }, 'src/a.ts\nsrc/b.ts'],
  [{ pattern: './src/{a,z}.ts' }, 'src/a.ts'],
  [{ pattern: '*', path: 'src' }, 'src/a.ts\nsrc/b.ts'],
  [{ pattern: '*.ts', path: 'node_modules' }, 'node_modules/m/i.ts'],
  [{ pattern: '*.none' }, '[No matches.]'],
])('glob %j', async (input, expected) => {
  expect(await toolbox(PROJECT, { deny: ['read:private'] }).output('glob', input)).toBe(expected);
});

test.each([
  [{ pattern: 'hit$' }, '.github/ci.yml:1:hit\nsrc/a.ts:1:-hit\nsrc/b.ts:2:hit'],
  [{ pattern: 'hit', include: '*.ts' }, 'src/a.ts:1:-hit\nsrc/b.ts:2:hit'],
  [{ pattern: '-hit' }, 'src/a.ts:1:-hit'],
  [{ pattern: 'hit', path: 'src/built.ts' }, 'src/built.ts:1:hit'],
  [{ pattern: 'hit', include: '.env' }, '[No matches.]'],
])('grep %j', async (input, expected) => {
  expect(await toolbox(PROJECT, { deny: ['read:private'] }).output('grep', input)).toBe(expected);
});

test('a rule that names a path opens it to searches', async () => {
  const { output } = toolbox(PROJECT, { allow: ['read:.git', 'read:.env'] });
  expect(await output('grep', { pattern: 'hit', path: '.git' })).toBe('.git/config:1:hit');
  expect(await output('glob', { pattern: '.env' })).toBe('.env');
});

test('a search leaves the workspace when given leave to, and never by a link', async () => {
  const outside = folderWith({ file: 'hit', '.env': 'hit' });
  const { output, dir } = toolbox();
  symlinkSync(outside, join(dir, 'link'));
  expect(await output('grep', { pattern: 'hit' })).toBe('[No matches.]');
  expect(await output('grep', { pattern: 'hit', path: outside })).toBe(`${outside}/file:1:hit`);
  expect(await output('glob', { pattern: `${outside}/f*`, path: outside })).toBe(`${outside}/file`);
});

test('results are capped, and a bad pattern is explained', async () => {
  const { output } = toolbox({ a: `${'😀'.repeat(9000)}hit`, b: 'hit\n'.repeat(50_000) });
  const lines = (await output('grep', { pattern: 'hit' })).split('\n');
  expect(lines).toHaveLength(2001);
  expect(lines[0]).toMatch(/^a:1:😀{1,500} \[/u);
  expect(lines.at(-1)).toContain('narrow');
  await expect(output('grep', { pattern: '(' })).rejects.toThrow('unclosed group');
  await expect(output('glob', { pattern: '{' })).rejects.toThrow('glob');
});

test.each([
  [
    'a repository heeds no ignore file above its root',
    { '.gitignore': '*', '.ignore': '*', 'in/.git': '' },
    'a.ts\nb.ts',
  ],
  ['a folder in no repository heeds its own', { 'in/.gitignore': 'b.ts' }, 'a.ts'],
])('%s', async (_name, files, found) => {
  const dir = join(folderWith({ ...files, 'in/a.ts': '', 'in/b.ts': '' }), 'in');
  expect(await toolbox({}, { dir }).output('glob', { pattern: '*.ts' })).toBe(found);
});

test.each([
  [{ include: 'app/[id]/*.tsx' }, 'app/[id]/p.tsx:1:hit'],
  [{ include: '*.js, *.tsx' }, 'app/[id]/p.tsx:1:hit\napp/a.js:1:hit'],
  [{ path: 'app', include: 'app/**/*.js' }, 'app/a.js:1:hit'],
  [{ path: 'log' }, 'log:2:hit'],
])('grep with %j finds what the model means', async (input, found) => {
  const { output } = toolbox({ 'app/[id]/p.tsx': 'hit', 'app/a.js': 'hit', 'app/b.py': 'hit', log: '\0\nhit\n' });
  expect(await output('grep', { pattern: 'hit', ...input })).toBe(found);
});

test('a line or a name that is not UTF-8 is pointed out, and a replacement character that is really there is not', async () => {
  const { output, dir } = toolbox({ latin: Buffer.from('café', 'latin1'), 'fine\ufffd': 'tea \ufffd' });
  writeFileSync(Buffer.concat([Buffer.from(dir), Buffer.from('/é.txt', 'latin1')]), 'milk');
  expect(await output('grep', { pattern: 'caf' })).toMatch(/^latin:1:caf\ufffd\n\[.*not valid UTF-8/);
  expect(await output('grep', { pattern: 'milk', include: '*.txt' })).toMatch(
    /^\ufffd.txt:1:milk\n\[.*not valid UTF-8/,
  );
  expect(await output('glob', { pattern: '*.txt' })).toMatch(/^\ufffd.txt\n\[.*not valid UTF-8/);
  expect(await output('grep', { pattern: 'tea' })).toBe('fine\ufffd:1:tea \ufffd');
});

test.skipIf(process.getuid!() === 0)('a file that cannot be read does not pass for one with no match', async () => {
  const { output, dir } = toolbox({ locked: 'hit' });
  chmodSync(join(dir, 'locked'), 0);
  expect(await output('grep', { pattern: 'hit' })).toContain('could not be read');
});

test('grep keeps the white space at the end of a line', async () => {
  expect(await toolbox({ a: 'hit \t\r\n' }).output('grep', { pattern: 'hit' })).toBe('a:1:hit \t');
});

test('a folder with too many files is refused', async () => {
  const { dir, context } = toolbox({ a: '', b: '', c: '' });
  const search = new Search(dir, context);
  expect((await search.listFiles(3)).size).toBe(3);
  await expect(search.listFiles(2)).rejects.toThrow('more than 2 files. Give a smaller folder');
});
