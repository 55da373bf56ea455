import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { collectRuns } from '../../src/trace/report/collect.ts';
import { parseGrouping, sumRuns } from '../../src/trace/report/sum.ts';
import { fixturePath } from '../stored/fixtures.ts';
import type { Turn } from '../support/model-server.ts';
import { sandbox } from '../support/sandbox.ts';
import { play, run, truerun } from '../support/truerun.ts';
import { config, modelConfig, read } from '../support/turns.ts';
import { playWrapped } from '../support/wrap.ts';
import { anyRun, attempt, errorFinish, ndjson, record, session, sourceOf, type Work } from '../trace/streams.ts';

const save = async (...work: Work[]) => ndjson(await record(session(...work)));
const passed = (usd: number | null = 1) => save(attempt({ usd }), attempt({ usd }));
const lines = (stream: string) => stream.split(/(?<=\n)/);
const firstCallOnly = (stream: string) =>
  lines(stream)
    .slice(0, lines(stream).findIndex((line) => line.includes('"message_complete"')) + 2)
    .join('');

async function report(files: Record<string, string>, args = ['.'], stdin?: string) {
  const { code, stdout, stderr } = await truerun(['report', '--format', 'json', ...args], {
    box: sandbox(files),
    stdin,
  });
  expect(code, stderr).toBe(0);
  return JSON.parse(stdout);
}

test('real runs are summed by model, agent and label, in JSON and in a table', async () => {
  const env = config(modelConfig({ cost: { input: 1000, output: 0 } }));
  const own = (turns: Turn[], label: string) => play('openai-compatible', turns, ['--label', label], { env });
  const ran = await Promise.all([
    own([read('.'), { text: 'Done.' }], 'job=a'),
    own([{ finish: 'content-filter' }], 'job=b'),
    playWrapped('anthropic', [{ text: 'Done.' }], [{}], ['--label', 'job=a']),
    run(['-m', 'nope', 'Go']),
  ]);
  const files = Object.fromEntries(ran.map(({ stdout }, at) => [`${at}.ndjson`, stdout]));

  const { rows, total } = await report(files);
  expect(rows).toMatchObject([
    { key: expect.stringMatching(/^anthropic\//), runs: 1, completed: 1, costPerPassUSD: null },
    {
      key: 'openai-compatible/mock-model',
      runs: 2,
      completed: 1,
      passRate: 0.5,
      reasons: { completed: 1, content_filter: 1 },
      usage: { status: 'reported', inputTokens: 30, outputTokens: 15, costUSD: expect.closeTo(0.03), calls: 3 },
      costPerPassUSD: expect.closeTo(0.03),
      time: { medianMs: (ran[0].result.durationMs + ran[1].result.durationMs) / 2 },
    },
    { key: null, runs: 1, reasons: { invalid_input: 1 }, usage: { status: 'none', costUSD: 0 }, costPerPassUSD: null },
  ]);
  expect(rows[0].usage).toMatchObject({ costUSD: null, costStatus: 'missing' });
  expect(total).toMatchObject({ runs: 4, completed: 2, usage: { costStatus: 'partial' } });

  const keys = async (by: string) => (await report(files, ['.', '--by', by])).rows.map(({ key }) => key);
  expect(await keys('agent')).toEqual(['node', 'build', null]);
  expect(await keys('agent,label:job')).toEqual(['build, a', 'node, a', 'build, b', null]);
  expect(await keys('label:constructor')).toEqual([null]);

  const { stdout } = await truerun(['report', '.'], { box: sandbox(files) });
  expect(stdout).toMatch(/^anthropic\S+ +1 +1 +100% +\S+ +15 +unknown +unknown$/m);
  expect(stdout).toMatch(/^openai-compatible\S+ +2 +1 +50% +\S+ +45 +\$0\.0300 +\$0\.0300 +1 content_filter$/m);
  expect(stdout).toMatch(/^\(all\) +4 +2 +50% .* at least \$0\.0300 +at least \$0\.0150 /m);
});

test('a run that a fallback finished counts for the model that did the work', async () => {
  const flags = ['--fallback-model', 'script/ok', '--max-retries', '0'];
  const { stdout, code } = await play('openai-compatible', [{ status: 503 }], flags);
  expect(code).toBe(0);
  expect((await report({ 'a.ndjson': stdout })).rows).toMatchObject([{ key: 'script/ok', completed: 1 }]);
});

test.each([
  ['cut between lines', firstCallOnly, 'lost', 1],
  ['cut inside its last line', (text: string) => text.slice(0, -20), 'lost', 2],
  ['missing a line', (text: string) => lines(text).toSpliced(-4, 1).join(''), 'damaged', 1],
  ['mixed with other output', (text: string) => lines(text).toSpliced(2, 0, 'warning!\n').join(''), 'damaged', 2],
  ['followed by other output', (text: string) => `${text}bye\n`, 'damaged', 2],
  ['edited', (text: string) => text.replace('"exitCode":0', '"exitCode":3'), 'damaged', 2],
])('a stream that is %s is no pass, and its usage is a lower bound', async (_, spoil, reason, costUSD) => {
  const { rows, problems } = await report({ 'a.ndjson': spoil(await passed()) });
  const usage = { status: 'partial', costStatus: 'partial', costUSD };
  expect(rows).toMatchObject([{ key: 'script/demo', runs: 1, completed: 0, reasons: { [reason]: 1 }, usage }]);
  expect([rows[0].time, rows[0].costPerPassUSD, problems[0].file]).toEqual([null, null, 'a.ndjson']);
});

test('a run that left nothing counts as lost, and its unknown cost makes the total a lower bound', async () => {
  const { rows, total } = await report({ 'a.ndjson': await passed(), 'b.ndjson': '', 'c.ndjson': '{"type":"invoc' });
  expect(rows[1]).toMatchObject({ key: null, reasons: { lost: 2 }, usage: { costUSD: null, inputTokens: null } });
  expect(total).toMatchObject({ runs: 3, completed: 1, usage: { costUSD: 2, costStatus: 'partial' } });
});

test('each run in a file is judged by itself, also after a cut or damaged one', async () => {
  const spoiled = lines(await passed()).toSpliced(3, 1, 'oops\n');
  const joined = [await passed(), firstCallOnly(await passed()), ...spoiled, await save(errorFinish()), await passed()];
  const { total } = await report({}, ['-'], joined.join(''));
  expect(total.reasons).toEqual({ completed: 2, damaged: 2, model_error: 1 });
});

test('a run that is given twice counts once, by its best copy', async () => {
  const stream = await passed();
  const files = { 'a.ndjson': firstCallOnly(stream), 'b.ndjson': stream + stream, 'deep/c.ndjson': stream };
  expect(await report(files, ['.', 'b.ndjson'])).toMatchObject({
    total: { runs: 1, completed: 1, usage: { costUSD: 2, costStatus: 'reported' } },
    duplicates: 3,
    problems: [],
  });
});

test('a folder gives its streams under any name, with a BOM or CRLF too, and not its other files', async () => {
  const { total } = await report({
    'windows.log': `\ufeff${(await passed()).replaceAll('\n', '\r\n\r\n')}`,
    'a/b/events.jsonl': await passed(),
    'fix.patch': 'diff --git a/a b/a\n',
    'tasks.jsonl': '{"task":1}\n',
  });
  expect(total).toMatchObject({ runs: 2, completed: 2 });
});

test("1.0's streams are read", async () => {
  const { total } = await report({}, [fixturePath('whole.ndjson'), fixturePath('killed.ndjson')]);
  const last = JSON.parse(lines(readFileSync(fixturePath('whole.ndjson'), 'utf8')).at(-1)!);
  expect(total.reasons).toEqual({ [last.terminalReason]: 1, lost: 1 });
  expect(total.usage.inputTokens).toBeGreaterThanOrEqual(last.usage.inputTokens);
});

test.each([
  [['missing.ndjson'], 'Cannot read the stream missing.ndjson'],
  [['notes/a.txt'], 'notes/a.txt is not an event stream. See line 1: it is not JSON'],
  [['notes'], 'There is no event stream in notes'],
  [['a.ndjson', '--by', 'team'], 'Give model, agent or label:KEY'],
  [['.', '--html', '-'], 'cannot go to stdout'],
  [['.', '--html', 'a.ndjson'], 'would overwrite the stream itself'],
  [['.', '--html', 'notes/a.txt'], 'a file that is not a report page'],
])('report %j is refused', async (args, message) => {
  const box = sandbox({ 'a.ndjson': await passed(), 'notes/a.txt': 'Hello\n' });
  const { code, stdout, stderr } = await truerun(['report', ...args], { box });
  expect([code, stdout, box.read('notes/a.txt')]).toEqual([2, '', 'Hello\n']);
  expect(stderr).toContain(message);
});

test('a label stays text in the table and in the page', async () => {
  const { stdout } = await run(['-m', 'script/ok', '--label', 'job=<b>\u202e ::error::', 'Go']);
  const box = sandbox({ 'a.ndjson': stdout });
  for (const _ of ['new', 'again']) {
    const ran = await truerun(['report', '.', '--by', 'label:job', '--html', 'out.html'], { box });
    expect(ran.stdout).toContain('<b>\\u202e :\\:error::');
  }
  expect(box.read('out.html')).toContain('&lt;b>');
  expect(box.read('out.html')).not.toMatch(/<b>|<script/);
});

test('however a stream is cut, it gives one run that is no pass and uses no more than the whole', async () => {
  const sum = async (text: string) => sumRuns(await collectRuns(sourceOf(text), 'a'), parseGrouping('model')).total;
  const property = fc.asyncProperty(anyRun, fc.nat(), async (work, at) => {
    const events = await record(work);
    const text = ndjson(events);
    const [whole, cut] = [await sum(text), await sum(text.slice(0, at % (text.length - 1)))];
    expect(whole.usage).toEqual(events.at(-1).usage);
    expect(cut).toMatchObject({ runs: 1, reasons: { lost: 1 } });
    expect(['partial', 'missing']).toContain(cut.usage.costStatus);
    expect(cut.usage.inputTokens ?? 0).toBeLessThanOrEqual(whole.usage.inputTokens ?? 0);
  });
  await fc.assert(property, { seed: 1, numRuns: 100 });
});
