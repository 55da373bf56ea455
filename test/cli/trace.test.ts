import { mkdtemp, readFile, rm, symlink, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { traceCommand } from '../../src/frontends/cli/trace.ts';
import { verifyCommand } from '../../src/frontends/cli/verify.ts';
import { errorFinish, ndjson, record, session, sourceOf } from '../trace/streams.ts';

const dir = await mkdtemp(join(tmpdir(), 'truerun-trace-'));
afterAll(() => rm(dir, { recursive: true }));

const events = await record(session(errorFinish()));
const file = join(dir, 'run.ndjson');
await writeFile(file, ndjson(events));
const plain = { columns: 100, color: false };

test.each([
  ['a failed run', file, 1, 0, 'MALFORMED_FUNCTION_CALL'],
  ['a cut stream', events.slice(0, 3), 75, 0, 'stops short after line 3'],
  ['a damaged stream', `${ndjson(events.slice(0, 3))}oops\n`, 65, 65, 'damaged at line 4'],
  ['an empty stream', '', 75, 75, 'is empty'],
])('verify and trace both explain %s', async (_, content, verifyCode, traceCode, message) => {
  const source = () => (content === file ? file : sourceOf(content));
  const text = expect.stringContaining(message);
  expect(await verifyCommand(source())).toEqual({ exitCode: verifyCode, text });
  expect(await traceCommand(source(), plain)).toEqual({ exitCode: traceCode, text });
});

test.each([join(dir, 'none'), dir])('what cannot be read is invalid input: %#', async (path) => {
  const failure = { reason: 'invalid_input', message: expect.stringContaining(`Cannot read the stream ${path}`) };
  await expect(verifyCommand(path)).rejects.toMatchObject(failure);
  await expect(traceCommand(path, plain)).rejects.toMatchObject(failure);
});

test('--html writes a page, or says why not', async () => {
  const html = join(dir, 'new/folder/run.html');
  expect((await traceCommand(file, { ...plain, html })).text).toContain(`Wrote ${html}`);
  expect(await readFile(html, 'utf8')).toContain('<title>model_error, exit 1 · truerun run: build · truerun</title>');
  await expect(traceCommand(file, { ...plain, html: dir })).rejects.toMatchObject({ reason: 'output_failed' });
});

test('--html never overwrites the stream', async () => {
  const html = join(dir, 'link.html');
  await symlink(file, html);
  await expect(traceCommand(file, { ...plain, html })).rejects.toThrow('would overwrite the stream');
  expect(await readFile(file, 'utf8')).toBe(ndjson(events));
});

test('--html replaces an earlier page, and no other file', async () => {
  const [page, own] = [join(dir, 'again.html'), join(dir, 'index.html')];
  for (let round = 0; round < 2; round++) expect((await traceCommand(file, { ...plain, html: page })).exitCode).toBe(0);
  const mine = '<!doctype html><title>truerun is here</title>';
  await writeFile(own, mine);
  await expect(traceCommand(file, { ...plain, html: own })).rejects.toMatchObject({ reason: 'invalid_input' });
  expect(await readFile(own, 'utf8')).toBe(mine);
});
