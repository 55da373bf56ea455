import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { toolbox } from './toolbox.ts';

test('gives the text without its BOM, and the real path', async () => {
  const { call, dir } = toolbox({ 'a.txt': '\ufeffone\r\ntwo' });
  expect(await call('read', { filePath: './a.txt' })).toEqual({
    output: '1\tone\r\n2\ttwo',
    metadata: { path: join(dir, 'a.txt') },
  });
});

test.each([5, 100])('following the offsets in its notes gives every line of %i characters once', async (width) => {
  const text = Array.from({ length: 12_000 }, (_, n) => `${`${n}€`.padEnd(width, 'x')}\n`).join('');
  const { output } = toolbox({ log: text });
  let all = '';
  for (let offset = 1; offset;) {
    const [page, next] = (await output('read', { filePath: 'log', offset })).split(
      /\[Lines \S+ of 12000\.(?: There is more: use offset (\d+))?/,
    );
    expect(Buffer.byteLength(page!)).toBeLessThanOrEqual(50 * 1024);
    all += page!.replace(/^\d+\t/gm, '');
    offset = Number(next);
  }
  expect(all === text).toBe(true);
  expect(await output('read', { filePath: 'log', offset: -11_999, limit: 1 })).toMatch(/^2\t1€x*\n.*offset 3\./);
});

test.each([
  ['a\nb\nc\n', { offset: -2 }, '2\tb\n3\tc\n[Lines 2-3 of 3.]'],
  ['a\nb\nc', { offset: -1 }, '3\tc\n[Lines 3-3 of 3.]'],
  ['a\nb\n', { offset: -9 }, '1\ta\n2\tb\n'],
  ['a\nb\nc\n', { offset: 2, limit: 1 }, '2\tb\n[Lines 2-2 of 3. There is more: use offset 3.]'],
  ['a\nb\n', { offset: 0, limit: 0 }, '1\ta\n2\tb\n'],
  ['a\nb\n', { offset: 3 }, '[It has only 2 lines.]'],
  ['', {}, '[It is empty.]'],
])('%j with %j', async (text, range, expected) => {
  expect(await toolbox({ file: text }).output('read', { filePath: 'file', ...range })).toBe(expected);
});

test('cuts an overlong line between characters', async () => {
  const output = await toolbox({ file: `a${'😀'.repeat(20_000)}\nb` }).output('read', { filePath: 'file' });
  expect(output).toMatch(/^1\ta😀+\n\[This line is cut.*offset 2/u);
});

test('gives images and PDFs as media, by their content', async () => {
  const png = Buffer.from('89504e470d0a1a0a0000', 'hex');
  const { call } = toolbox({ 'a.jpg': png, b: '%PDF-1.7', 'c.png': 'text', big: Buffer.concat([png], 4e6) });
  expect((await call('read', { filePath: 'a.jpg' })).media).toEqual([
    { mediaType: 'image/png', data: png.toString('base64') },
  ]);
  expect((await call('read', { filePath: 'b' })).media?.[0]?.mediaType).toBe('application/pdf');
  expect((await call('read', { filePath: 'c.png' })).output).toBe('1\ttext');
  await expect(call('read', { filePath: 'big' })).rejects.toThrow('smaller copy');
});

test('lists a folder without what may not be read', async () => {
  const { output } = toolbox({ b: '', 'a/x': '', '.env': '', '.git/config': '' });
  expect(await output('read', { filePath: '.' })).toBe('a/\nb\n');
});

test('refuses binary files, FIFOs, devices and missing files by name', async () => {
  const { call, dir } = toolbox({ bin: Buffer.from([1, 0, 2]) });
  execFileSync('mkfifo', [join(dir, 'fifo')]);
  const cases = { bin: 'binary', fifo: 'FIFO', '/dev/zero': 'device', nope: 'does not exist' };
  for (const [filePath, cause] of Object.entries(cases))
    await expect(call('read', { filePath })).rejects.toThrow(cause);
  await expect(call('write', { filePath: 'fifo', content: '' })).rejects.toThrow('FIFO');
  await expect(call('grep', { path: 'fifo', pattern: 'x' })).rejects.toThrow('FIFO');
});

test.each([
  ['Latin-1', Buffer.from('caf\xe9 au lait\n', 'latin1')],
  ['a last character that is cut short', Buffer.from('a€').subarray(0, -1)],
  ['UTF-16', Buffer.from('\ufeff日本語', 'utf16le')],
])('says that %s is not UTF-8', async (_name, file) => {
  await expect(toolbox({ file }).call('read', { filePath: 'file' })).rejects.toThrow('not UTF-8');
});

test.each([1, 7, 20, 39])('masks a key of which %i characters come before the cut', async (inside) => {
  const key = 'QZ'.repeat(20);
  const start = 'x'.repeat(50 * 1024 - inside);
  const { output, secrets } = toolbox({ file: start + key });
  secrets.add(key);
  expect((await output('read', { filePath: 'file' })).slice(`1\t${start}`.length)).toMatch(
    /^\[masked]\n\[This line is cut/,
  );
});

test('masks each line of a key that has several', async () => {
  const key = 'FIRST-LINE\nSECOND-LINE\nTHIRD-LINE';
  const { output, secrets } = toolbox({ file: `key: ${key}.\nend\n` });
  secrets.add(key);
  const pages = await Promise.all([1, 2, 3, 4].map((offset) => output('read', { filePath: 'file', offset, limit: 1 })));
  expect(pages.map((page) => page.split('\n')[0])).toEqual([
    '1\tkey: [masked]',
    '2\t[masked]',
    '3\t[masked].',
    '4\tend',
  ]);
});
