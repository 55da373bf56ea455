import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { reasons } from '../../src/contract/reasons.ts';
import { sandbox } from '../support/sandbox.ts';
import { checked, parseEvents, run, truerun } from '../support/truerun.ts';

test.each([
  [['run', '--bogus', '--format', 'json'], /unknown option '--bogus'.*put -- before/],
  [['run', '--format=json', 'Go', '--model'], /--model.*argument missing/],
  [['run', '--format', 'json', '--format'], /argument missing/],
  [['run', '--format', 'json', '--log-level', '- a b'], /'- a b' is invalid/],
  [['run', '--format', 'json', '--timeout', 'soon', 'Go'], /--timeout/],
  [['--format', 'json', 'run', 'Go'], /unknown option '--format'/],
  [['rnu', '--format', 'json', 'Go'], /unknown command 'rnu'/],
])('%j still gives a whole stream', async (args, message) => {
  const { code, stdout, stderr } = await truerun(args);
  const { events, result } = checked(parseEvents(stdout), code);
  expect(events.map(({ type }) => type)).toEqual(['invocation_start', 'invocation_error', 'invocation_complete']);
  expect([code, result.error?.message, stderr]).toEqual([2, expect.stringMatching(message), '']);
});

test('without --format json, a refusal leaves stdout empty', async () => {
  for (const args of [[], ['run', '--bogus', '--', '--format', 'json'], ['sessions', '--format', 'json', '--bogus']]) {
    expect(await truerun(args)).toMatchObject({ code: 2, stdout: '', stderr: expect.stringContaining('--help') });
  }
});

test('any text is a message', async () => {
  const prose = [
    '- fix this',
    '--help me',
    '-x=1 fails',
    '---\ntitle: a',
    '"it\'s" $HOME `x` \\n $& %s',
    '007',
    '1e3',
    'é😀',
  ];
  const flagLike = ['--help', '-c', '--model=a b', '--'];
  const { all } = await run(['-m', 'script/ok', ...prose, '--', ...flagLike]);
  expect(all('user_message')[0]!.parts).toEqual([{ type: 'text', text: [...prose, ...flagLike].join(' ') }]);
});

test('any folder is a workspace', async () => {
  const name = '- a [b] {c,d} $e %20 #é\n';
  const box = sandbox({ [`${name}/README.md`]: 'Hello' });
  const inside = await run(['-m', 'script/demo', 'Go'], { box: { ...box, dir: join(box.dir, name) } });
  const named = await run(['-m', 'script/demo', '--dir', name, 'Go'], { box });
  for (const { result } of [inside, named]) expect(result.text).toContain('README.md');
});

const manual = readFileSync(new URL('../../docs/cli.md', import.meta.url), 'utf8');
const found = (text: string, pattern: RegExp) => [...new Set(Array.from(text.matchAll(pattern), ([, name]) => name!))];

test('docs/cli.md has every command and flag of --help, and no others', async () => {
  const { stdout } = await truerun(['--help']);
  const commands = found(stdout.split('Commands:')[1]!.split('\n\n')[0]!, /^ {2}(\w+)/gm);
  expect(found(manual, /^\| `truerun (\w+)/gm).toSorted()).toEqual(commands.toSorted());

  const helps = await Promise.all(commands.map((name) => truerun([name, '--help'])));
  const flags = found([stdout, ...helps.map((help) => help.stdout)].join(''), /^ {2}(?:-\w, )?(--[\w-]+)/gm);
  expect(found(manual, /^\| `(?:-\w, )?(--[\w-]+)/gm).toSorted()).toEqual(flags.toSorted());
});

test('docs/cli.md gives each reason under its exit code', () => {
  for (const [reason, { exit }] of Object.entries(reasons)) {
    if (exit !== undefined) expect(manual).toMatch(new RegExp(`^\\| ${exit} .*\`${reason}\``, 'm'));
  }
});
