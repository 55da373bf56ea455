import { execFileSync } from 'node:child_process';
import { cpSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import type { ModelRequest, Turn } from '../support/model-server.ts';
import { type Sandbox, sandbox } from '../support/sandbox.ts';
import { play, serveModel, startRun } from '../support/truerun.ts';
import { bySession, call, done, read, resultsIn, task } from '../support/turns.ts';

const write = (filePath: string, content = 'ours\n') => call('write', { filePath, content });
const edit = (filePath: string, oldString: string, newString: string) =>
  call('edit', { filePath, oldString, newString, replaceAll: true });

/** One run that makes these calls. It gives the result of the last. */
async function lastResult(box: Sandbox, turns: Turn[], args: string[] = [], env = {}) {
  let next = 0;
  const { requests, code } = await play('openai', () => turns[next++] ?? done, args, { box, env });
  expect(code).toBe(0);
  return resultsIn(requests.at(-1)).at(-1);
}

/** Stores a session as 1.0 wrote it, with one tool result. */
function storeOldSession(box: Sandbox, value: string) {
  const ids = { toolCallId: 'old', toolName: 'read' };
  const messages = [
    { role: 'user', content: [{ type: 'text', text: 'Look' }] },
    { role: 'assistant', content: [{ type: 'tool-call', ...ids, input: { filePath: 'a' } }] },
    { role: 'tool', content: [{ type: 'tool-result', ...ids, output: { type: 'text', value } }] },
  ];
  const lines = [
    { type: 'session', version: 1, id: 'old', dir: '/a/checkout/that/is/gone' },
    ...messages.map((message, at) => ({ type: 'message', id: `msg_${at}`, message })),
  ];
  box.write(
    '../home/.local/share/truerun/sessions/old.jsonl',
    lines.map((line) => `${JSON.stringify(line)}\n`).join(''),
  );
}

test.each([[['-c']], [['-c', '--fork']], [['-c', '--no-save']]])(
  "a later run with %j does not overwrite a person's change",
  async (args) => {
    const box = sandbox({ a: 'first\n' });
    await lastResult(box, [read('a')]);
    box.write('a', 'first\ntheirs\n');
    expect(await lastResult(box, [write('a')], args)).toContain('changed since');
    expect(box.read('a')).toBe('first\ntheirs\n');
  },
);

test('what was read or attached may be replaced in a fresh checkout with the same content', async () => {
  const box = sandbox({ a: 'one\n', b: '\ufefftwo\r\n', c: 'three\n' });
  execFileSync('git', ['init', '-q'], { cwd: box.dir });
  execFileSync('git', ['remote', 'add', 'origin', 'https://example.com/shop/app'], { cwd: box.dir });
  await lastResult(box, [read('a')], ['--session-id', 's', '-f', 'b', '--title', 'Job']);
  cpSync(box.dir, join(box.root, 'fresh'), { recursive: true });
  const args = ['--session-id', 's', '--dir', '../fresh'];
  expect(await lastResult(box, [write('a'), write('b'), write('c')], args)).toContain('not read it');
  expect(['a', 'b', 'c'].map((name) => box.read(`../fresh/${name}`))).toEqual(['ours\n', '\ufeffours\r\n', 'three\n']);
});

test('a continued child remembers what it read', async () => {
  const box = sandbox({ a: 'first\n' });
  const again = (request: ModelRequest) =>
    task('Write', { task_id: /task_id: (\w+)/.exec(resultsIn(request)[0]!)![1] });
  const turns = bySession({ Do: [task('Look'), done, again, done], Look: [read('a'), done, write('a'), done] });
  await play('openai', turns, [], { box });
  box.write('a', 'theirs\n');
  const { requests } = await play('openai', turns, ['-c'], { box });
  expect(resultsIn(requests.at(-2)).at(-1)).toContain('changed since');
});

test('a later run that lacks the key does not save its mask', async () => {
  const key = 'sk-ant-0123456789abcdef';
  const box = sandbox({ a: `key=${key}\n` });
  expect(await lastResult(box, [read('a')], [], { ANTHROPIC_API_KEY: key })).toBe('1\tkey=[masked]\n');
  expect(await lastResult(box, [write('a', 'key=[masked]\nmore\n')], ['-c'])).toContain('would lose the key');
  storeOldSession(box, 'key=[masked]\n');
  expect(await lastResult(box, [edit('a', 'key=', '[masked]')], ['-s', 'old'])).toContain('would lose the key');
  expect(box.read('a')).toBe(`key=${key}\n`);
});

test('a session that never met a key may write the word [masked]', async () => {
  const box = sandbox({ a: 'Keys become [masked].\n' });
  await lastResult(box, [read('a')]);
  expect(await lastResult(box, [write('b', '[masked]')], ['-c'])).toBe('Wrote b.');
});

test('the events hold nothing of an edited file that may not be read', async () => {
  const box = sandbox({ a: 'name=old\npin=hunter-two\n' });
  const { stdout } = await play('openai', [edit('a', 'old', 'new'), done], ['--deny', 'read:a'], { box });
  expect(box.read('a')).toBe('name=new\npin=hunter-two\n');
  expect(stdout).not.toContain('hunter');
});

/** Makes the nth call of an `fs` function misbehave, counted from the start of the first edit. */
function sabotage(box: Sandbox, name: string, nth: number, action: string) {
  const script = `const fs = require('node:fs');
    const [real, link] = [fs.${name}, fs.linkSync];
    let calls = -Infinity;
    fs.linkSync = (...args) => ((calls = 0), link(...args));
    fs.${name} = (...args) => { if (++calls === ${nth}) { ${action} } return real(...args); };`;
  writeFileSync(join(box.root, 'sabotage.cjs'), script);
  return { NODE_OPTIONS: `--require ${join(box.root, 'sabotage.cjs')}` };
}

function watchedFile() {
  const box = sandbox({ 'deep/a': 'the old content\n' });
  const { ino } = statSync(join(box.dir, 'deep/a'));
  const expectWhole = (text: string) => {
    expect(readdirSync(join(box.dir, 'deep'))).toEqual(['a']);
    expect([box.read('deep/a'), statSync(join(box.dir, 'deep/a')).ino]).toEqual([text, ino]);
    expect(readdirSync(join(box.home, '.local/share/truerun'))).toEqual(['sessions']);
  };
  return { box, expectWhole };
}

test.each([
  ['renameSync', 1],
  ['ftruncateSync', 1],
  ['renameSync', 2],
])('SIGKILL at %s %i of an edit leaves the old content, and the next run cleans up', async (name, nth) => {
  const { box, expectWhole } = watchedFile();
  const server = await serveModel('openai', [edit('deep/a', 'the old', 'new')]);
  const env = { ...server.env, ...sabotage(box, name, nth, "process.kill(process.pid, 'SIGKILL');") };
  expect((await startRun(['-m', server.model, 'Go'], { box, env }).done).code).toBeNull();
  expect(box.read('deep/a')).toBe('the old content\n');
  box.write('deep/a', 'changed by a person\n');
  await lastResult(box, [], ['--no-save']);
  expectWhole('changed by a person\n');
});

test.each(['writeFileSync', 'fdatasyncSync'])('a full disk at %s leaves the file as it was', async (name) => {
  const { box, expectWhole } = watchedFile();
  const env = sabotage(box, name, 1, "throw Object.assign(new Error('no space left'), { code: 'ENOSPC' });");
  expect(await lastResult(box, [edit('deep/a', 'the old', 'new')], [], env)).toContain('no space left');
  expectWhole('the old content\n');
});

test('replaceAll with millions of matches fits a 512 MB heap, and a result over the limit is refused', async () => {
  const lines = 13_000_000;
  const box = sandbox({ big: `€${'a\r\n'.repeat(lines)}` });
  const turns = [edit('big', 'a', 'bb'), edit('big', 'b', 'c'.repeat(1000))];
  const env = { NODE_OPTIONS: '--max-old-space-size=512' };
  expect(await lastResult(box, turns, [], env)).toContain('over 64 MiB');
  expect(box.read('big') === `€${'bb\r\n'.repeat(lines)}`).toBe(true);
});
