import { execFileSync, spawnSync } from 'node:child_process';
import { truncateSync } from 'node:fs';
import { expect, test } from 'vitest';
import { attach } from '../../src/project/attach.ts';
import { program } from '../support/truerun.ts';
import { scratch } from './folder.ts';

test('text, a folder, and files that the rules would refuse but the user names', async () => {
  const place = scratch({ 'log.txt': '\ufeffé', 'repo/.env': 'A=1', 'repo/d/b': '', 'repo/d/a/x': '' });
  expect(await attach(['../log.txt', '.env', 'd'], place)).toEqual([
    { type: 'text', text: '<file path="../log.txt">\né\n</file>' },
    { type: 'text', text: '<file path=".env">\nA=1\n</file>' },
    { type: 'text', text: '<folder path="d">\na/\nb\n</folder>' },
  ]);
});

test.each([
  ['\x89PNG\r\n\x1a\n\0', 'image/png'],
  ['\xff\xd8\xff\xe0', 'image/jpeg'],
  ['GIF89a\0', 'image/gif'],
  ['RIFF\n\0\0\0WEBPVP8 ', 'image/webp'],
  ['%PDF-1.7\n', 'application/pdf'],
])('media is known by its bytes, not its name: %#', async (start, mediaType) => {
  const bytes = Buffer.from(start, 'latin1');
  expect(await attach(['a.txt'], scratch({ 'repo/a.txt': bytes }))).toEqual([
    { type: 'file', filename: 'a.txt', mediaType, data: { type: 'data', data: bytes.toString('base64') } },
  ]);
});

test("a link in the workspace passes the rules, by whatever road it is reached, and the user's own need not", async () => {
  const place = scratch({
    'private/key': 'SECRET',
    alias: { link: 'repo' },
    mine: { link: 'private/key' },
    'repo/notes.md': { link: '../private/key' },
    'repo/docs': { link: '../private' },
  });
  for (const path of ['notes.md', 'docs', 'docs/key', '../alias/notes.md']) {
    await expect(attach([path], place)).rejects.toThrow('rules do not let this run read it');
  }
  expect(await attach(['../mine'], place)).toHaveLength(1);
  expect(await attach(['notes.md'], { ...place, mayRead: () => true })).toHaveLength(1);
});

test.each([
  ['gone', 'does not exist', 'INVOCATION_FILE_NOT_FOUND'],
  ['a.zip', 'not UTF-8 text', undefined],
  ['pipe', 'ordinary file', undefined],
  ['huge', 'larger than 32 MiB', undefined],
])('%s is refused', async (path, message, code) => {
  const place = scratch({ 'repo/a.zip': 'PK\x03\x04\0', 'repo/huge': '' });
  execFileSync('mkfifo', [`${place.dir}/pipe`]);
  truncateSync(`${place.dir}/huge`, 2 ** 33);
  const failure = { reason: 'invalid_input', message: expect.stringContaining(message), code };
  await expect(attach([path], place)).rejects.toMatchObject(failure);
});

test('a pipe whose command printed nothing is refused', () => {
  const { dir, env } = scratch();
  const line = '"$0" "$1" run -m script/demo --no-stdin -f <(false) Review';
  const { status, stderr } = spawnSync('bash', ['-c', line, process.execPath, program], { cwd: dir, env });
  expect([status, String(stderr)]).toEqual([2, expect.stringContaining('the pipe was empty')]);
});
