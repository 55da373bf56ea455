// What the model is told about its situation: before it starts, when it is refused, and near a limit.
import { execFileSync } from 'node:child_process';
import { appendFileSync, existsSync, readFileSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import type { ModelRequest, Turn } from '../support/model-server.ts';
import { sandbox } from '../support/sandbox.ts';
import { play } from '../support/truerun.ts';
import { bash, call, config, done, modelConfig, read, resultsIn, together } from '../support/turns.ts';

function repository(files: Record<string, string>) {
  const box = sandbox(files);
  const git = (...args: string[]) =>
    execFileSync('git', ['-c', 'user.name=t', '-c', 'user.email=t@t', ...args], { cwd: box.dir, env: box.env });
  git('init', '-qb', 'fix/totals');
  git('add', '.');
  git('commit', '-qm', 'Start');
  return { box, git };
}

const lastText = (request: ModelRequest) => request.messages.at(-1)!.text;
const readNext = (index: number, more?: Turn): Turn => ({ ...read(`file-${index}`), ...more });

describe('the system prompt', () => {
  test('gives the date, the system, the branch and the changed files, and stays the same while they change', async () => {
    const { box } = repository({ 'a.js': '1', 'clean.js': '1' });
    for (const name of ['a.js', 'new.js', '.env']) box.write(name, '22');
    const turns = [bash('touch later.js'), done, bash('touch checked'), done];
    const { requests } = await play('anthropic', turns, ['--allow', 'bash', '--check', 'test -f checked'], { box });
    const { system } = requests[0]!;
    for (const fact of [new Date().toISOString().slice(0, 7), process.platform, 'fix/totals', ' M a.js', '?? new.js'])
      expect(system).toContain(fact);
    expect(system).not.toMatch(/clean\.js|\.env/);
    expect(requests.map((request) => request.system)).toEqual([system, system, system, system]);
  });

  test('has a cached part that is the same in another folder with other rules', async () => {
    const first = async (args: string[]) =>
      (await play('anthropic', [done], args, { box: sandbox({ 'AGENTS.md': 'Use tabs.' }) })).requests[0]!;
    const [a, b] = [await first(['--allow', 'bash']), await first(['--allow', 'bash:make *', '--max-turns', '9'])];
    expect(a.body.system[0]).toMatchObject({ text: expect.stringContaining('Use tabs.'), cache_control: {} });
    expect(b.body.system[0]).toEqual(a.body.system[0]);
    expect(b.body.system[1].text).toMatch(/9 turns/);
    expect(a.bytes.length).toBeLessThan(8 * 1024);
  });

  test("reads git's state without running what the checkout's config names, or writing the index", async () => {
    const { box } = repository({ 'a.js': '1', 'b.js': '1', '.gitattributes': '* filter=own' });
    const ran = join(box.root, 'ran');
    const settings = `[core]\nfsmonitor = touch ${ran}\n[filter "own"]\nclean = touch ${ran}\n`;
    appendFileSync(join(box.dir, '.git/config'), settings);
    box.write('a.js', '2');
    utimesSync(join(box.dir, 'b.js'), 1, 1);
    const index = readFileSync(join(box.dir, '.git/index'));
    const { requests } = await play('anthropic', [done], ['--allow', 'bash'], { box });
    expect(requests[0]!.system).toContain(' M a.js');
    expect(existsSync(ran)).toBe(false);
    expect(readFileSync(join(box.dir, '.git/index'))).toEqual(index);
  });

  test('names the branch where git is not installed', async () => {
    const { box } = repository({ a: '' });
    const { requests } = await play('anthropic', [done], [], { box, env: { PATH: box.home } });
    expect(requests[0]!.system).toContain('fix/totals');
  });

  test.each([
    [['--allow', 'bash:npm test *', '--allow', 'bash:git diff'], /Commands allowed: only `npm test \*`, `git diff`\./],
    [['--allow', 'bash', '--deny', 'bash:git push *'], /Commands allowed: all, except `git push \*`\./],
    [['--allow', 'bash:rm *', '--allow', 'bash:ls', '--deny', 'bash:rm *'], /Commands allowed: only `ls`[.,]/],
    [['--deny', 'edit:migrations'], /Edits allowed: all, except `migrations`\./],
  ])('says what %j allows', async (args, expected) => {
    expect((await play('anthropic', [done], args)).requests[0]!.system).toMatch(expected);
  });
});

test('a refusal tells the model what it may do, and the user which flag would permit the call', async () => {
  const { requests, all } = await play('anthropic', [bash('ls src'), done], ['--allow', 'bash:npm test *']);
  expect(resultsIn(requests[1])[0]).toMatch(/Only the user.*`npm test \*`.*read, .*grep/s);
  expect(all('tool_use')[0]!.part.state.error).toContain("--allow 'bash:ls src'");
});

describe('the model is warned', () => {
  test('three turns before the last, and at the last', async () => {
    const { requests } = await play('anthropic', (_, index) => readNext(index), ['--max-turns', '6']);
    const warnings = requests.map((request) => /Only 3 turns|last turn/.exec(lastText(request))?.[0]);
    expect(warnings).toEqual([undefined, undefined, undefined, 'Only 3 turns', undefined, 'last turn']);
  });

  test("before an agent's own limit of steps", async () => {
    const box = sandbox({ '.truerun/agents/short.md': '---\ndescription: Short\nsteps: 2\n---\nBe brief.' });
    const { requests } = await play('anthropic', (_, index) => readNext(index), ['--agent', 'short'], { box });
    expect(lastText(requests[1]!)).toContain('last turn');
  });

  test.each([
    ['--max-total-tokens', '10000'],
    ['--max-cost', '0.01'],
  ])('once, while %s still allows a few turns', async (...flag) => {
    const env = config(modelConfig({ cost: { input: 1, output: 1 } }));
    const turns = (_: unknown, index: number) => readNext(index, { usage: { input: 990, output: 10 } });
    const { requests } = await play('openai-compatible', turns, flag, { env });
    const warned = requests.flatMap((request, at) => (lastText(request).includes('budget') ? at : []));
    expect(warned).toHaveLength(1);
    expect(requests.length - warned[0]!).toBeOneOf([2, 3, 4]);
  });

  test('before the deadline', async () => {
    const turns = (request: ModelRequest, index: number) =>
      lastText(request).includes('seconds are left') ? done : readNext(index, { delayMs: 300 });
    expect((await play('anthropic', turns, ['--timeout', '8s'])).code).toBe(0);
  });
});

describe('an argument of the wrong type', () => {
  test('is taken if it has one clear meaning', async () => {
    const box = sandbox({ file: 'a\nb\na\n' });
    const turn = together(
      call('read', { filePath: 'file', offset: '2', limit: ' 1' }),
      call('read', { filePath: 'file', offset: null }),
      call('edit', { filePath: 'file', oldString: 'a', newString: 'c', replaceAll: 'True' }),
      bash('echo hi', { background: 'true', timeout: '60000' }),
    );
    const { requests } = await play('anthropic', [turn, done], ['--allow', 'bash'], { box });
    expect(resultsIn(requests[1])).toEqual([
      expect.stringMatching(/^2\tb\n\[/),
      expect.stringMatching(/^1\ta\n/),
      'Edited file in 2 places.',
      expect.stringContaining('Started in the background'),
    ]);
  });

  test('is refused otherwise', async () => {
    const inputs = [{ offset: '' }, { offset: '2-5' }, { offset: '0x10' }, { filePath: null }];
    const turn = together(...inputs.map((input) => call('read', { filePath: 'file', ...input })));
    const { all } = await play('anthropic', [turn, done], [], { box: sandbox({ file: 'a' }) });
    expect(all('tool_use').map((event) => event.terminalReason)).toEqual(inputs.map(() => 'tool_invalid_input'));
  });
});

test.each([
  ['is kept through two summaries', 'Always tag the release.', 'Always tag the release.'],
  ['that is too long to keep is named', 'Tag it. '.repeat(5000), 'load them again if you need them: release'],
])('a loaded skill %s', async (_name, body, expected) => {
  const box = sandbox({
    '.truerun/skills/release/SKILL.md': `---\nname: release\ndescription: Releases\n---\n${body}`,
    big: 'word '.repeat(4000),
  });
  let summaries = 0;
  const turns = (request: ModelRequest, index: number): Turn => {
    if (request.tools.length === 0) return { text: `Summary ${++summaries}` };
    if (index === 0) return call('skill', { name: 'release' });
    return summaries === 2 ? done : { ...call('read', { filePath: 'big', limit: index }), usage: null };
  };
  const env = config(modelConfig({ limit: { context: 20_000, output: 1000 } }));
  const { requests, code } = await play('openai-compatible', turns, [], { box, env });
  expect([code, summaries]).toEqual([0, 2]);
  expect(requests.at(-1)!.raw.split(expected)).toHaveLength(2);
});
