// Moving, deleting and patching files, which pass the same guards as an edit.
import { chmodSync, existsSync, readdirSync, statSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { hooks, LOG, readLog, specific } from '../support/hooks.ts';
import type { Turn } from '../support/model-server.ts';
import { sandbox } from '../support/sandbox.ts';
import { play, run, serveModel } from '../support/truerun.ts';
import { call, config, done, read, resultsIn } from '../support/turns.ts';

const move = (from: string, to: string) => call('move', { from, to });
const remove = (filePath: string) => call('delete', { filePath });
const patch = (body: string) => call('apply_patch', { input: `*** Begin Patch\n${body}\n*** End Patch` });

/** Each changes the file `name`. */
const changes: Record<string, (name: string) => Turn> = {
  move: (name) => move(name, 'moved'),
  delete: remove,
  'a patch that updates': (name) => patch(`*** Add File: moved\n+x\n*** Update File: ${name}\n@@\n-old\n+new`),
  'a patch that moves': (name) => patch(`*** Update File: ${name}\n*** Move to: moved`),
  'a patch that deletes': (name) => patch(`*** Delete File: ${name}`),
};

describe.each(Object.entries(changes))('%s', (_name, change) => {
  const refuses = async (name: string, args: string[], env = {}) => {
    const box = sandbox({ [name]: 'old\n' });
    const { all } = await play('anthropic', [change(name), done], args, { box, env });
    expect(all('tool_use').map(({ terminalReason }) => terminalReason)).toEqual(['tool_denied']);
    expect([box.read(name), existsSync(join(box.dir, 'moved'))]).toEqual(['old\n', false]);
  };

  test('obeys the edit rules', () => refuses('db/a.sql', ['--deny', 'edit:db']));
  test('spares a protected test', () => refuses('a.test.js', ['--check', 'true']));
  test('is blocked by a hook that guards edits', () => {
    const guard = { matcher: 'Edit|Write', command: `! grep -q '"file_path":"[^"]*/lock.json"' || exit 2` };
    return refuses('lock.json', [], config({ hooks: hooks({ PreToolUse: guard }) }));
  });
  test('is refused if a hook rewrites it', () => {
    const rewrite = specific('PreToolUse', { updatedInput: { file_path: 'other', content: '' } });
    return refuses('a', [], config({ hooks: hooks({ PreToolUse: rewrite }) }));
  });

  test('is refused if the file has changed since it was read', async () => {
    const box = sandbox({ a: 'old\n' });
    const turns = (_: unknown, index: number) => {
      if (index === 1) box.write('a', 'old\ntheirs\n');
      return [read('a'), change('a')][index] ?? done;
    };
    const { requests } = await play('anthropic', turns, [], { box });
    expect(resultsIn(requests[2])[1]).toContain('has changed since you read it');
    expect(readdirSync(box.dir)).toEqual(['a']);
  });
});

test('a moved file keeps its mode and what the model knows of it, and a deleted link leaves its target', async () => {
  const box = sandbox({ 'a.sh': 'old', target: 'kept', 'full/x': '' });
  chmodSync(join(box.dir, 'a.sh'), 0o755);
  symlinkSync('target', join(box.dir, 'link'));
  const write = call('write', { filePath: 'bin/b.sh', content: 'new' });
  const turns = [read('a.sh'), move('a.sh', 'bin/b.sh'), write, remove('link'), remove('full/x'), remove('full'), done];
  const { result } = await play('anthropic', turns, [], { box });
  expect(readdirSync(box.dir, { recursive: true, encoding: 'utf8' }).sort()).toEqual(['bin', 'bin/b.sh', 'target']);
  expect([box.read('bin/b.sh'), statSync(join(box.dir, 'bin/b.sh')).mode & 0o777]).toEqual(['new', 0o755]);
  expect(result.sideEffects).toBe(true);
});

test('nothing is replaced, uncovered or removed wholesale', async () => {
  const box = sandbox({ a: 'a', b: 'b', hidden: 'secret\n', 'full/x': '' });
  symlinkSync('full', join(box.dir, 'link'));
  const turns = [
    move('a', 'b'),
    move('hidden', 'shown'),
    patch('*** Update File: hidden\n*** Move to: shown'),
    patch('*** Add File: b\n+new'),
    move('a', '.github/workflows/ci.yml'),
    move('a', '../outside'),
    move('link', 'other'),
    move('full', 'other'),
    remove('full'),
  ];
  const { all } = await play('anthropic', [...turns, done], ['--deny', 'read:hidden'], { box });
  expect(all('tool_use').map(({ part }) => part.state.status)).toEqual(turns.map(() => 'error'));
  expect(readdirSync(box.dir).sort()).toEqual(['a', 'b', 'full', 'hidden', 'link']);
  expect(box.read('b')).toBe('b');
});

test('a rule that names delete takes away each tool that could', async () => {
  const box = sandbox({ a: '' });
  const turns = [remove('a'), patch('*** Delete File: a'), done];
  const { requests, result } = await play('anthropic', turns, ['--deny', 'delete'], { box });
  expect(requests[0]!.tools).not.toContain('delete');
  expect([result.denials, box.read('a')]).toEqual([2, '']);
});

test('a hook sees each file of a patch as an edit or a write', async () => {
  const box = sandbox({ a: 'old\n' });
  const turns = [patch('*** Update File: a\n@@\n-old\n+new\n*** Add File: b\n+text'), done];
  await play('anthropic', turns, [], { box, env: config({ hooks: hooks({ PostToolUse: LOG }) }) });
  expect(readLog(box.dir)).toMatchObject([
    { tool_name: 'Edit', tool_input: { file_path: join(box.dir, 'a'), old_string: 'old', new_string: 'new' } },
    { tool_name: 'Write', tool_input: { file_path: join(box.dir, 'b'), content: 'text\n' } },
  ]);
});

test.each([
  ['gpt-5.2-codex', true],
  ['openai/gpt-6.2-sol', true],
  ['o3', true],
  ['gpt-4o', false],
  ['qwen3-coder', false],
])('%s is offered apply_patch: %s', async (id, isOffered) => {
  const { env, requests } = await serveModel('openai-compatible', [done]);
  await run(['-m', `openai-compatible/${id}`, '--allow', 'bash', 'Do the task'], { env });
  expect(requests[0]!.tools.includes('apply_patch')).toBe(isOffered);
  expect(requests[0]!.tools.includes('move')).toBe(!isOffered);
  expect(requests[0]!.bytes.length).toBeLessThan(8 * 1024);
});
