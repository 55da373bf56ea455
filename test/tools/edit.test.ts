import {
  chmodSync,
  linkSync,
  lstatSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { toolbox } from './toolbox.ts';

test.each([
  ['a BOM and CRLF', '\ufeffa\r\nb\r\n', 'b', 'c', '\ufeffa\r\nc\r\n'],
  ['CRLF in new lines', 'a\r\nb', 'a\nb', 'a\nb\nc', 'a\r\nb\r\nc'],
  ['mixed endings in the context', 'a\r\nb\nc\r\nd\n', 'a\nb\nc\nd', 'a\nB\nc\nd', 'a\r\nB\nc\r\nd\n'],
  ['LF when given CRLF', 'a\nb\n', 'a\r\nb', 'x\r\ny', 'x\ny\n'],
  ['dollar signs', 'a', 'a', "$& $$ $1 $'", "$& $$ $1 $'"],
  ['emoji whole', '😀', '😀', '😁', '😁'],
])('edit keeps %s', async (_name, text, oldString, newString, expected) => {
  const { call, dir } = toolbox({ file: text });
  await call('edit', { filePath: 'file', oldString, newString });
  expect(readFileSync(join(dir, 'file'), 'utf8')).toBe(expected);
});

test.each([
  ['a\r\nb\r\n', '\r\n', '\n', 'a\nb\n'],
  ['a\r\nb\r\n', '\r', '', 'a\nb\n'],
  ['a\r\nb\r\n', 'a\r\nb\r\n', 'a\nb\n', 'a\nb\n'],
  ['a\r\nb\r\n', 'a\r\nb\r\n', 'x\ny\n', 'x\ny\n'],
  ['a\nb\r\nc\n', '\n', '\r\n', 'a\r\nb\r\nc\r\n'],
  ['a\r\nb\r\n', 'a\nb', 'x\r\ny', 'x\r\ny\r\n'],
])('an edit of %j from %j to %j sets the line endings', async (text, oldString, newString, expected) => {
  const { output, dir } = toolbox({ file: text });
  expect(await output('edit', { filePath: 'file', oldString, newString, replaceAll: true })).not.toContain('mixed');
  expect(readFileSync(join(dir, 'file'), 'utf8')).toBe(expected);
});

test('an edit of line endings says when it mixes them, and fails when there are none to change', async () => {
  const { output } = toolbox({ crlf: 'a\r\nb\r\n', lf: 'a\n' });
  const change = { oldString: 'a\r\n', newString: 'a\n' };
  expect(await output('edit', { filePath: 'crlf', ...change })).toContain('mixed line endings');
  await expect(output('edit', { filePath: 'lf', ...change })).rejects.toThrow('with these line endings');
});

test("edit is plain replacement, in the file's own line endings", async () => {
  const { call, dir } = toolbox();
  const text = (minLength: number, maxLength: number) =>
    fc.string({ unit: fc.constantFrom('a', 'b', '\n', '😀'), minLength, maxLength });
  const ending = fc.constantFrom('\n', '\r\n');
  const property = fc.asyncProperty(text(0, 30), text(1, 3), text(0, 4), ending, async (body, from, to, eol) => {
    fc.pre(from !== to);
    const before = `${body}${from}\n`;
    writeFileSync(join(dir, 'file'), before.replaceAll('\n', eol));
    await call('read', { filePath: 'file' });
    await call('edit', { filePath: 'file', oldString: from, newString: to, replaceAll: true });
    expect(readFileSync(join(dir, 'file'), 'utf8')).toBe(before.replaceAll(from, to).replaceAll('\n', eol));
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

test.each([
  ['abc', 'x', 'not in the file'],
  ['aaa', 'aa', 'more than once'],
  ['abc', '', 'use write'],
  ['😀', '\ud83d', 'half of a character'],
  ['new', 'new', 'the same'],
  [Buffer.from('caf\xe9', 'latin1'), 'caf', 'not UTF-8'],
])('edit of %j at %j is refused, and nothing changes', async (text, oldString, cause) => {
  const { call, dir } = toolbox({ file: text });
  await expect(call('edit', { filePath: 'file', oldString, newString: 'new' })).rejects.toThrow(cause);
  expect(readFileSync(join(dir, 'file'))).toEqual(Buffer.from(text));
});

test('edits at once all land, through a link, and the mode stays', async () => {
  const { call, dir } = toolbox({ file: 'a b' });
  chmodSync(join(dir, 'file'), 0o775);
  symlinkSync('file', join(dir, 'link'));
  await Promise.all([
    call('edit', { filePath: 'file', oldString: 'a', newString: '1' }),
    call('edit', { filePath: 'link', oldString: 'b', newString: '2' }),
  ]);
  expect(readFileSync(join(dir, 'file'), 'utf8')).toBe('1 2');
  expect(statSync(join(dir, 'file')).mode & 0o777).toBe(0o775);
  expect(lstatSync(join(dir, 'link')).isSymbolicLink()).toBe(true);
  expect(readdirSync(dir)).toEqual(['file', 'link']);
});

test('a file that changed since it was read must be read again', async () => {
  const { call, dir } = toolbox({ file: 'a' });
  await call('read', { filePath: 'file' });
  writeFileSync(join(dir, 'file'), '\ufefftheirs');
  await expect(call('write', { filePath: 'file', content: 'ours' })).rejects.toThrow('changed since');
  await call('read', { filePath: 'file' });
  await call('write', { filePath: 'file', content: 'ours' });
  expect(readFileSync(join(dir, 'file'), 'utf8')).toBe('\ufeffours');
});

test('the diff is the changed lines with a little context', async () => {
  const { call, dir } = toolbox({ file: Array.from({ length: 99_999 }, (_, n) => `<${n}>\n`).join('') });
  expect((await call('edit', { filePath: 'file', oldString: '<13>', newString: '<1x>' })).metadata?.diff).toEqual({
    line: 11,
    oldText: '<10>\n<11>\n<12>\n<13>\n<14>\n<15>\n<16>\n',
    newText: '<10>\n<11>\n<12>\n<1x>\n<14>\n<15>\n<16>\n',
  });
  expect((await call('write', { filePath: 'new/file', content: 'x' })).metadata).toEqual({
    path: join(dir, 'new/file'),
    diff: { oldText: null, newText: 'x', line: 1 },
  });
});

test('write replaces only a file that is empty or was read whole', async () => {
  const { call, dir } = toolbox({ file: '\ufeffa\nb\nc\n', empty: '' });
  const write = () => call('write', { filePath: 'file', content: 'new\n' });
  await call('write', { filePath: 'empty', content: 'one' });
  await call('write', { filePath: 'empty', content: 'two' });
  await expect(write()).rejects.toThrow('not read it');
  await call('edit', { filePath: 'file', oldString: 'a', newString: 'é' });
  await expect(write()).rejects.toThrow('not read all');
  await call('read', { filePath: 'file', offset: -1 });
  await call('read', { filePath: 'file', limit: 1 });
  await expect(write()).rejects.toThrow('not read all');
  expect(readFileSync(join(dir, 'file'), 'utf8')).toBe('\ufeffé\nb\nc\n');
  await call('read', { filePath: 'file', offset: 2, limit: 1 });
  await call('edit', { filePath: 'file', oldString: 'b', newString: 'longer' });
  await write();
  expect(readFileSync(join(dir, 'file'), 'utf8')).toBe('\ufeffnew\n');
});

test('a change of one byte is noticed anywhere in a file, and saving the same content is none', async () => {
  const { call, dir } = toolbox();
  const edit = () => call('edit', { filePath: 'file', oldString: 'start', newString: 'START' });
  const property = fc.asyncProperty(fc.integer({ min: 1, max: 200_000 }), fc.nat(), async (size, place) => {
    const bytes = Buffer.from(`start${'x'.repeat(size)}`);
    writeFileSync(join(dir, 'file'), bytes);
    await call('read', { filePath: 'file' });
    writeFileSync(join(dir, 'file'), Buffer.from(bytes).fill('y', 5 + (place % size), 6 + (place % size)));
    await expect(edit()).rejects.toThrow('changed since');
    writeFileSync(join(dir, 'file'), bytes);
    await edit();
  });
  await fc.assert(property, { seed: 1, numRuns: 40 });
});

test.each([
  ['CRLF', 'a\r\nb\r\n', 'a\nx\r\ny\n', 'a\r\nx\r\ny\r\n'],
  ['a BOM and CRLF', '\ufeffa\r\n', 'x\ny', '\ufeffx\r\ny'],
  ['LF', 'a\nb\n', 'x\r\ny\r\n', 'x\ny\n'],
  ['mixed endings', 'a\r\nb\nc\r\n', 'a\nb\nnew\nc\n', 'a\r\nb\nnew\r\nc\r\n'],
  ['its own endings where there were none', 'a', 'x\r\ny\n', 'x\r\ny\n'],
])('write keeps %s', async (_name, text, content, expected) => {
  const { call, dir } = toolbox({ file: text });
  await call('read', { filePath: 'file' });
  await call('write', { filePath: 'file', content });
  expect(readFileSync(join(dir, 'file'), 'utf8')).toBe(expected);
});

const CHANGES = [
  ['edit', { oldString: 'old text', newString: 'new' }],
  ['write', { content: 'new' }],
] as const;

test.each(CHANGES)("%s leaves a file's other hard links as they were", async (tool, input) => {
  const { call, dir } = toolbox({ file: 'old text' });
  chmodSync(join(dir, 'file'), 0o750);
  linkSync(join(dir, 'file'), join(dir, 'twin'));
  await call('read', { filePath: 'file' });
  await call(tool, { filePath: 'file', ...input });
  expect(readdirSync(dir).map((name) => readFileSync(join(dir, name), 'utf8'))).toEqual(['new', 'old text']);
  expect(statSync(join(dir, 'file')).mode).toBe(statSync(join(dir, 'twin')).mode);
});

test.each(CHANGES)('%s keeps the inode, which holds the owner, extended attributes and ACLs', async (tool, input) => {
  const { call, dir } = toolbox({ file: 'old text' });
  chmodSync(join(dir, 'file'), 0o4750);
  const { ino, mode } = statSync(join(dir, 'file'));
  await call('read', { filePath: 'file' });
  await call(tool, { filePath: 'file', ...input });
  expect(statSync(join(dir, 'file'))).toMatchObject({ ino, mode, nlink: 1 });
  expect(readFileSync(join(dir, 'file'), 'utf8')).toBe('new');
  expect(readdirSync(dir)).toEqual(['file']);
});

test.each([
  ['the context before', (key: string) => `${key}${'x'.repeat(990)}old`, 'new'],
  ['the context after', (key: string) => `old${'x'.repeat(995)}${key}`, 'new'],
  ['the size limit', (key: string) => `old${key}`, '-'.repeat(50 * 1024 - 20)],
])('a key across the cut of %s is masked in the diff', async (_name, text, newString) => {
  const key = 'QZ'.repeat(20);
  const { call, secrets } = toolbox({ file: text(key) });
  secrets.add(key);
  const { metadata } = await call('edit', { filePath: 'file', oldString: 'old', newString });
  expect(JSON.stringify(metadata?.diff)).toContain('[masked]');
  expect(JSON.stringify(metadata?.diff)).not.toMatch(/[QZ]/);
});

test('a change to a file that may not be read tells nothing of its content', async () => {
  const { call, dir } = toolbox({ hidden: 'pin=12\npin=34\n' }, { deny: ['read:hidden'] });
  const edit = (oldString: string, newString: string, replaceAll?: true) =>
    call('edit', { filePath: 'hidden', oldString, newString, replaceAll }).catch(String);
  const refusals = [await edit('pin', 'x'), await edit('12', '\ud83d'), await edit('12', '[masked]')];
  expect(new Set(refusals)).toEqual(new Set([await edit('99', 'x')]));
  expect(await edit('pin', 'id', true)).toEqual({ output: 'Edited hidden.', metadata: { path: join(dir, 'hidden') } });
  await expect(call('write', { filePath: 'hidden', content: '' })).rejects.toThrow('rules restrict');
  expect(readFileSync(join(dir, 'hidden'), 'utf8')).toBe('id=12\nid=34\n');
});
