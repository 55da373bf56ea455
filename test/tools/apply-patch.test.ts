import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { toolbox } from './toolbox.ts';

function patcher(files: Record<string, string>, options = {}) {
  const { dir, output, secrets } = toolbox(files, options);
  const apply = (body: string) => output('apply_patch', { input: `*** Begin Patch\n${body}\n*** End Patch\n` });
  const contents = () =>
    Object.fromEntries(readdirSync(dir).map((name) => [name, readFileSync(join(dir, name), 'utf8')]));
  return { apply, contents, output, secrets };
}

test('adds, updates, moves and deletes in one call', async () => {
  const { apply, contents } = patcher({ a: '1\n2\n', b: 'x\n', c: '' });
  const output = await apply(
    '*** Add File: new\n+one\n+\n*** Update File: a\n@@\n 1\n-2\n+two\n*** Update File: b\n*** Move to: d\n@@\n-x\n+y\n*** Delete File: c',
  );
  expect(contents()).toEqual({ new: 'one\n\n', a: '1\ntwo\n', d: 'y\n' });
  expect(output).toBe('Added new.\nUpdated a at line 2.\nUpdated b at line 1, and moved it to d.\nDeleted c.');
});

test.each([
  ['after an anchor', 'def a():\n  x\ndef b():\n  x\n', '@@ def b():\n-  x\n+  y', 'def a():\n  x\ndef b():\n  y\n'],
  ['after two anchors', 'A\n f\n  x\nB\n f\n  x\n', '@@ B\n@@ f\n-  x\n+  y', 'A\n f\n  x\nB\n f\n  y\n'],
  ['with its anchor repeated', 'f\nx\n', '@@ f\n f\n-x\n+y', 'f\ny\n'],
  ['in order', 'x\nx\n', '@@\n-x\n+1\n@@\n-x\n+2', '1\n2\n'],
  ['at the end of the file', 'x\nx\n', '@@\n-x\n+y\n*** End of File', 'x\ny\n'],
  ['that only adds', 'a\nb', '@@\n+c', 'a\nb\nc'],
  ['that only adds, after an anchor', 'a\nb\n', '@@ a\n+c', 'a\nc\nb\n'],
  ['with no @@', 'a\n', '-a\n+b', 'b\n'],
  ['with a unified header', 'a\n', '@@ -1,1 +1,1 @@\n-a\n+b', 'b\n'],
  ['with a bare empty line', 'a\n\nb\n', '@@\n a\n\n-b\n+c\n', 'a\n\nc\n'],
  ['despite trailing spaces', 'a  \nb\n', '@@\n a\n-b\n+c', 'a  \nc\n'],
  ['with CRLF and a BOM', '\ufeffa\r\nb\r\n', '@@\n-a\n+c\n+d', '\ufeffc\r\nd\r\nb\r\n'],
  ['to an empty file', '', '@@\n+a', 'a\n'],
])('applies a hunk %s', async (_name, before, hunks, after) => {
  const { apply, contents } = patcher({ file: before });
  await apply(`*** Update File: file\n${hunks}`);
  expect(contents()).toEqual({ file: after });
});

test('replacing any range of lines leaves the others as they were', async () => {
  const endings = fc.array(fc.constantFrom('\n', '\r\n'), { minLength: 3, maxLength: 9 });
  const property = fc.asyncProperty(endings, fc.nat(), fc.nat(), async (ends, a, b) => {
    const lines = ends.map((end, at) => `line ${at}${end}`);
    const [from, to] = [a % lines.length, b % lines.length].sort((x, y) => x - y) as [number, number];
    const { apply, contents } = patcher({ file: lines.join('') });
    const removed = lines.slice(from, to + 1).map((line) => `-${line.trim()}\n`);
    await apply(`*** Update File: file\n@@\n${removed.join('')}+new`);
    expect(contents().file!.replace(/new\r?\n/, '*')).toBe(lines.toSpliced(from, to + 1 - from, '*').join(''));
  });
  await fc.assert(property, { seed: 1, numRuns: 30 });
});

test.each([
  ['*** Update File: b\n@@\n-    return two;\n+x', /b.*1\t\treturn two;.*a tab/s],
  ['*** Update File: b\n@@ class Missing\n+x', /class Missing/],
  ['*** Update File: missing\n@@\n-x', /does not exist/],
  ['*** Update File: b\n@@\nreturn', /Line 8 of the patch/],
  ['*** Update File: b', /no change/],
  ['*** Add File: c\ntext', /Line 7 of the patch/],
  ['*** Delete File: ./a', /twice/],
  ['*** Rename File: b', /Line 6 of the patch/],
])('changes nothing if a later part is wrong: %j', async (wrong, message) => {
  const files = { a: 'one\n', b: '\treturn two;\n' };
  const { apply, contents } = patcher(files);
  await expect(apply(`*** Update File: a\n@@\n-one\n+1\n${wrong}`)).rejects.toThrow(message);
  expect(contents()).toEqual(files);
});

test('refuses a patch that was cut short', async () => {
  const input = '*** Begin Patch\n*** Add File: a\n+half';
  await expect(patcher({}).output('apply_patch', { input })).rejects.toThrow('*** End Patch');
});

test('rewrites a file that was read, by deleting and adding it', async () => {
  const { apply, contents, output } = patcher({ a: 'old\r\n' });
  await output('read', { filePath: 'a' });
  await apply('*** Delete File: a\n*** Add File: a\n+new');
  expect(contents()).toEqual({ a: 'new\r\n' });
});

test('says nothing of a file that may not be read, and never saves a mask over a key', async () => {
  const { apply, secrets } = patcher(
    { hidden: '\tsecret value\n', a: 'k=sk-QZ7JXW9VKQZ4\n' },
    { deny: ['read:hidden'] },
  );
  secrets.add('sk-QZ7JXW9VKQZ4');
  await expect(apply('*** Update File: hidden\n@@\n- secret value')).rejects.toThrow('no reason is given');
  await expect(apply('*** Update File: a\n@@\n+j=[masked]')).rejects.toThrow('stands for a key');
});
