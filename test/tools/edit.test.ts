import { chmodSync, lstatSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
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

test("edit is plain replacement, in the file's own line endings", async () => {
  const { call, dir } = toolbox();
  const text = (minLength: number, maxLength: number) =>
    fc.string({ unit: fc.constantFrom('a', 'b', '\n', '😀'), minLength, maxLength });
  const ending = fc.constantFrom('\n', '\r\n');
  const property = fc.asyncProperty(text(0, 30), text(1, 3), text(0, 4), ending, async (body, from, to, eol) => {
    fc.pre(from !== to);
    const before = `${body}${from}\n`;
    await call('write', { filePath: 'file', content: before.replaceAll('\n', eol) });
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
