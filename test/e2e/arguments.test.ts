import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { reasons } from '../../src/protocol/reasons.ts';
import { sandbox } from '../support/sandbox.ts';
import { shell } from '../support/shell.ts';
import { checked, parseEvents, run, truerun } from '../support/truerun.ts';

test.each([
  [['run', '--bogus', '--format', 'json'], /unknown option '--bogus'.*put -- before/],
  [['run', '--format=json', 'Go', '--model'], /--model.*argument missing/],
  [['run', '--format', 'json', '--format'], /argument missing/],
  [['run', '--format', 'json', '--log-level', '- a b'], /'- a b' is invalid/],
  [['run', '--format', 'json', '--timeout', 'soon', 'Go'], /--timeout/],
  [['--format', 'json', 'run', 'Go'], /unknown option '--format'/],
  [['run', '--format', 'json', '-m', 'script/auth', '--model=script/ok', 'Go'], /--model takes one value/],
  [['run', '--format', 'json', '--format', 'default', 'Go'], /--format takes one value/],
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

test.each([
  ['run', '--timeout', '1s', '--timeout', '2s'],
  ['run', '-s', 'a', '-s', 'b'],
  ['acp', '--config', 'a', '--config', 'b'],
  ['serve', '--port', '0', '--port', '1'],
  ['worker', '--queue', 'a', '--queue', 'b'],
  ['sessions', '--limit', '1', '--limit', '2'],
  ['trace', '-', '--html', 'a', '--html', 'b'],
])('%s refuses a second value for %s', async (...args) => {
  expect(await truerun(args)).toMatchObject({ code: 2, stderr: expect.stringContaining('takes one value') });
});

test('a list, a switch and the same value may be repeated', async () => {
  const flags = ['-m', 'script/ok', '--no-stdin', '--deny', 'edit', '--tools', 'read'];
  expect((await run([...flags, ...flags, '--deny', 'bash', '--tools', 'glob', 'Go'])).code).toBe(0);
});

test('sessions refuses a limit that is not a count', async () => {
  expect(await truerun(['sessions', '--limit', 'ten'])).toMatchObject({ code: 2, stdout: '' });
});

test.each([
  [['-f', 'a.txt', 'b.txt', 'c.txt', 'Compare'], [/not attached: b\.txt, c\.txt\. Put -f/]],
  [['Compare', '--file=a.txt', 'b.txt'], [/not attached: b\.txt\./]],
  [['b.txt', '-f', 'a.txt', 'Explain', 'a.txt'], []],
  [['Explain', 'b.txt'], []],
])('%j warns of each file after -f that is not attached', async (args, warnings) => {
  const box = sandbox({ 'a.txt': 'a', 'b.txt': 'b', 'c.txt': 'c' });
  const { code, all } = await run(['-m', 'script/ok', ...args], { box });
  expect([code, all('warning')]).toMatchObject([0, warnings.map((text) => ({ message: expect.stringMatching(text) }))]);
});

test.runIf(process.platform === 'linux')('an argument must be UTF-8, and may hold U+FFFD itself', async () => {
  const say = async (text: string) => (await shell(`truerun run -m script/ok --format json '' $'${text}'`)).stream();
  expect((await say('caf\\xe9')).result).toMatchObject({
    exitCode: 2,
    error: { message: expect.stringMatching(/Argument 7 is not UTF-8/) },
  });
  expect((await say('caf\\xef\\xbf\\xbd')).result.exitCode).toBe(0);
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
