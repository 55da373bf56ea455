/* oxlint-disable no-control-regex */
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { command, expectNoSurvivors, scripted } from '../support/scripts.ts';
import { shell } from '../support/shell.ts';
import { checked, parseEvents, run, serveModel, start, startRun, truerun } from '../support/truerun.ts';

const big = 'A line of the answer, é日本😀.\n'.repeat(60_000);
const play = ['-m', 'script/s.json'];
const timeless = (text: string) => text.replaceAll(/[\d.]+m?s\b/g, 'T');

describe('the default format, in a pipe', () => {
  test('stdout has the answer alone, and stderr tells the story in plain lines', async () => {
    const task = { name: 'task', input: { description: 'Look', prompt: 'Look', subagent_type: 'explore' } };
    const box = scripted(
      [
        { reasoning: 'First,\nthe tests.', text: 'Testing.', ...command('exit 3') },
        { text: 'Half an ans', finish: 'interrupted' },
        { calls: [task] },
        { text: 'The answer.' },
      ],
      [
        { error: { status: 429, message: 'Slow down' } },
        { calls: [{ name: 'glob', input: { pattern: '*' } }] },
        { text: 'Seen.' },
      ],
    );
    const { code, stdout, stderr } = await truerun(['run', ...play, '--allow', 'bash', '--thinking', 'Go'], { box });

    expect({ code, stdout }).toEqual({ code: 0, stdout: 'The answer.\n' });
    expect(timeless(stderr).split('\n')).toEqual([
      '│ First,',
      '│ the tests.',
      '│ Testing.',
      '→ bash exit 3',
      '✓ bash exit 3 (T, exit 3)',
      '↻ stream_incomplete: The stream from script/s.json ended with no finish reason. Trying script/s.json in T.',
      '→ task Look',
      '  ↻ rate_limit: script/s.json answered HTTP 429: Slow down. Trying script/s.json in T.',
      '  ✓ glob * (T)',
      '✓ task Look (T)',
      '· webfetch was off. To permit this, run with --allow webfetch.',
      '✓ completed in T, at least 60 in / 30 out',
      '',
    ]);
  });

  test('a failure prints no answer, and ends with its cause and verdict', async () => {
    const { code, stdout, stderr } = await truerun(['run', '-m', 'script/auth', 'Go']);
    expect({ code, stdout }).toEqual({ code: 1, stdout: '' });
    expect(timeless(stderr)).toMatch(/^error: .*HTTP 401.*\n✗ auth \(exit 1\) after T, tokens unknown\n$/);
  });
});

describe('readers', () => {
  test('2 MB reach a slow reader in both formats', async () => {
    const box = scripted([{ text: big }]);
    const slowly = (flags: string) => shell(`truerun run -m script/s.json ${flags} Go | (sleep 2; cat)`, { box });
    const [plain, json] = await Promise.all([slowly(''), slowly('--format json')]);
    expect([plain.code, plain.stdout === big]).toEqual([0, true]);
    expect([json.code, json.stream().result.text === big]).toEqual([0, true]);
  });

  test.each(['default', 'json'])('one that closes early fails a run in the %s format, cleanly', async (format) => {
    const line = `truerun run -m script/s.json --format ${format} --events e.ndjson Go | head -1`;
    const { stream, stderr } = await shell(line, { box: scripted([{ text: big }]) });
    expect(stream('e.ndjson').result).toMatchObject({ exitCode: 1, terminalReason: 'output_failed' });
    expect(stderr.match(/Not all of stdout was delivered: its reader closed it/g)).toHaveLength(1);
    expect(stderr).not.toMatch(/^\s+at /m);
    expect(stderr.includes('✗ output_failed (exit 1)')).toBe(format === 'default');
  });

  test('one that has closed stops a busy run at its next line, with no wait for the tool', async () => {
    const calls = ['until [ -e closed ]; do sleep 0.05; done', 'sleep 600'].flatMap((line) => command(line).calls);
    const box = scripted([{ calls }]);
    const reader = '{ grep -q tool_start; exec <&-; touch closed; }';
    const line = `truerun run -m script/s.json --allow bash --format json --events e.ndjson Go | ${reader}`;
    expect((await shell(line, { box })).stream('e.ndjson').result.terminalReason).toBe('output_failed');
    await expectNoSurvivors(box);
  });

  test('one that closes while the model streams stops the run', async () => {
    const server = await serveModel('anthropic', [{ text: Array(200).fill('word '), gapMs: 20, end: 'pings' }]);
    const line = `truerun run -m ${server.model} --deltas --format json --events e.ndjson Go | grep -q text_delta`;
    const { stream } = await shell(line, { env: server.env });
    expect(stream('e.ndjson').result.terminalReason).toBe('output_failed');
  });

  test('deltas wait for a reader that stalls, and the model is not idle meanwhile', async () => {
    const text = Array.from({ length: 8000 }, (_, at) => `${at} `);
    const server = await serveModel('openai-compatible', [{ text }]);
    const flags = ['-m', server.model, '--deltas', '--idle-timeout', '2s', '--events', 'e.ndjson', 'Go'];
    const { child, box, sees, ended } = startRun(flags, { env: server.env });
    await sees('text_delta');
    child.stdout!.pause();
    await sleep(2500);
    // The file takes each line at once, so it shows how far the run has gone.
    expect(parseEvents(box.read('e.ndjson')).length).toBeLessThan(text.length / 2);
    child.stdout!.resume();
    const { code, all } = await ended();
    expect([code, all('text_delta').map(({ delta }) => delta)]).toEqual([0, text]);
  });
});

describe("a model's text", () => {
  const hostile = 'a\x1b]0;title\x07\x1b[2J\x9b2J\rb\n::add-mask::x\n  ::error::y ##[error]z ##vso[task.complete]\n';
  const OBEYED = /[\0-\x08\x0b-\x1f\x7f-\x9f]|^\s*::|##(vso)?\[/m;
  const turns = [
    { reasoning: hostile, text: hostile, calls: [{ name: hostile, input: { filePath: hostile } }] },
    { error: { status: 503, message: hostile } },
    { text: hostile },
  ];

  test.each(['default', 'json'])('cannot drive a CI log in the %s format', async (format) => {
    const flags = ['run', ...play, '--thinking', '--format', format, 'Go'];
    const { code, stdout, stderr } = await truerun(flags, { box: scripted(turns), env: { CI: 'true' } });
    expect(code).toBe(0);
    expect(stdout).toContain('add-mask');
    expect(stdout + stderr).not.toMatch(OBEYED);
    if (format === 'json') expect(checked(parseEvents(stdout), code).result.text).toBe(hostile);
  });

  test('arrives as it is in a file, and in a pipe outside CI', async () => {
    const line = 'CI=true truerun run -m script/s.json Go > answer && truerun run -m script/s.json Go';
    const { stdout, box } = await shell(line, { box: scripted([{ text: hostile }]) });
    expect([stdout, box.read('answer')]).toEqual([hostile, hostile]);
  });

  test('never splits a line for any reader, and is well formed', async () => {
    const text = 'a\u2028b\u2029c\u0085d\ve\ff\x1cg\rh \ud83d \udc00 \\ud83d 😀';
    const { stdout, events, result } = await run([...play, '--deltas', 'Go'], { box: scripted([{ text }]) });
    expect(stdout.split(/[\n-\r\x1c-\x1e\u0085\u2028\u2029]/)).toHaveLength(events.length + 1);
    expect(result.text).toBe(text.toWellFormed());
  });
});

test('a stderr that nobody reads any more changes nothing', async () => {
  const { child, done } = start(['run', '-m', 'script/demo', 'Go']);
  child.stderr!.destroy();
  expect(await done).toMatchObject({ code: 0, stdout: expect.stringContaining('The child reported') });
});
