import { expect, test } from 'vitest';
import type { ModelRequest, Turn } from '../support/model-server.ts';
import { sandbox } from '../support/sandbox.ts';
import { play } from '../support/truerun.ts';
import { config, done, modelConfig, read, resultsIn, together } from '../support/turns.ts';

const WINDOW = 10_000;
const known = modelConfig({ limit: { context: WINDOW, output: 100 } });
const overflow: Turn = { status: 400, error: { code: 'context_length_exceeded', message: 'maximum context length' } };
const isSummary = ({ tools }: ModelRequest) => tools.length === 0;

/** A model with a real window that reads `count` files of 1,000 tokens, one a turn. */
async function work(count: number, settings: object, { summary = {} as Turn, args = [] as string[], files = {} } = {}) {
  const pages = Array.from({ length: count }, (_, at) => [`${at}.txt`, `page ${at} `.padEnd(4000, 'x')]);
  let [reads, summaries] = [0, 0];
  const turns = (request: ModelRequest): Turn => {
    const usage = { input: Math.round(request.raw.length / 4), output: 5 };
    if (usage.input > WINDOW) return overflow;
    if (isSummary(request)) return { text: `Summary ${++summaries}.`, usage, ...summary };
    return { ...(reads < count ? { ...read(`${reads++}.txt`), reasoning: 'Next.' } : done), usage };
  };
  const box = sandbox({ ...Object.fromEntries(pages), ...files });
  const ran = await play('openai-compatible', turns, args, { box, env: config(settings) });
  const triggers = ran.all('compaction_start').map(({ trigger }) => trigger);
  return { ...ran, triggers, endings: ran.all('compaction_complete').map(({ terminalReason }) => terminalReason) };
}

test('one long turn is compacted ahead of the limit, time after time, and the summaries are counted', async () => {
  const { result, all, requests, triggers, box } = await work(15, known);
  expect(triggers).toEqual(['threshold', 'threshold']);
  expect(result).toMatchObject({ exitCode: 0, text: 'Done.', usage: { status: 'reported', calls: 18 } });
  expect(result.usage.inputTokens).toBe(requests.reduce((sum, { raw }) => sum + Math.round(raw.length / 4), 0));
  expect(all('compaction_complete')).toMatchObject(
    [1, 2].map((n) => ({ summary: `Summary ${n}.`, usage: { calls: 1 } })),
  );
  expect(all('text').map(({ part }) => part.text)).toEqual(['Done.']);
  expect(requests.findLast(isSummary)!.raw).toContain('Summary 1.');
  const after = requests[requests.findLastIndex(isSummary) + 1]!;
  expect(after.messages[0]!.text).toMatch(/Do the task[^]*Summary 2\./);
  expect(resultsIn(after)).toHaveLength(1);

  const resumed = await play('anthropic', [done], ['-c'], { box });
  expect(resumed.requests[0]!.messages[0]!.text).toContain('Summary 2.');
  expect(resumed.requests[0]!.raw).not.toContain('page 0 ');
});

test('with no known window, an overflow is compacted, and shows when to compact the next time', async () => {
  const { code, triggers, endings } = await work(17, {});
  expect({ code, triggers, endings }).toEqual({
    code: 0,
    triggers: ['overflow', 'threshold'],
    endings: ['completed', 'completed'],
  });
});

test('a summary that fails changes nothing, and is not asked for on every turn', async () => {
  const { code, endings, requests } = await work(8, known, { summary: { text: ' ' } });
  expect({ code, endings }).toEqual({ code: 0, endings: ['model_error'] });
  expect(resultsIn(requests.at(-1))).toHaveLength(8);
});

test('a task that fills most of the window by itself is not compacted on every turn', async () => {
  const files = { 'big.diff': 'y'.repeat(29_000), '0.txt': 'a', '1.txt': 'b', '2.txt': 'c' };
  const { code, triggers, all } = await work(3, known, { args: ['-f', 'big.diff'], files });
  expect(all('message_complete')[0]!.context?.ratio).toBeGreaterThan(0.8);
  expect({ code, triggers }).toEqual({ code: 0, triggers: [] });
});

test.each([
  ['lasts', [{ ...read('.'), usage: { input: 5000, output: 5 } }, overflow, { text: 'Summary.' }, overflow], {}, 4],
  ['also stops the summary', [read('.'), overflow], {}, 3],
  ['comes at once', [overflow], {}, 1],
  ['may not be compacted', [read('.'), overflow], { compaction: { auto: false } }, 2],
])('an overflow that %s is context_limit', async (_, turns, settings, count) => {
  const { result, requests } = await play('openai-compatible', turns, [], { env: config(settings) });
  expect([result.terminalReason, requests.length]).toEqual(['context_limit', count]);
});

test.each([
  ['first', []],
  ['second', [[]]],
])('a session goes on after a %s request that was too long for the model', async (_, before) => {
  const box = sandbox({ 'huge.diff': 'y'.repeat(400_000) });
  const turns = ({ raw }: ModelRequest) => (raw.length > 100_000 ? overflow : done);
  const codes = [];
  for (const args of [...before, ['-f', 'huge.diff'], [], []]) {
    codes.push((await play('openai-compatible', turns, ['--session-id', 'pr', ...args], { box })).code);
  }
  expect(codes).toEqual([...before.map(() => 0), 4, 0, 0]);
});

test.each([
  [3, true],
  [7, false],
])('%i results that the model has yet to see are kept, or it is told that they were not', async (count, kept) => {
  const names = Array.from({ length: count }, (_, at) => `${at}.txt`);
  const box = sandbox(Object.fromEntries(names.map((name) => [name, `page ${name} `.padEnd(4000, 'x')])));
  const turns = [
    read('.'),
    { ...together(...names.map(read)), usage: { input: 6000, output: 5 } },
    { text: 'Summary.' },
    done,
  ];
  const { all, requests } = await play('openai-compatible', turns, [], { box, env: config(known) });
  expect(all('compaction_complete')).toHaveLength(1);
  expect(resultsIn(requests[3])).toHaveLength(kept ? count : 0);
  expect(requests[3]!.raw.includes('ask for less')).toBe(!kept);
});

test('a PDF that a tool read is left out when it alone overflows the window', async () => {
  let turns = 0;
  const script = (request: ModelRequest): Turn => {
    if (isSummary(request)) return { text: 'Summary.' };
    if (request.raw.includes('"document"')) return overflow;
    return [read('a.txt'), { ...read('a.pdf'), usage: { input: 20_000, output: 5 } }][turns++] ?? done;
  };
  const box = sandbox({ 'a.txt': 'x'.repeat(48_000), 'a.pdf': '%PDF-1.4\n' });
  const { result, all } = await play('anthropic', script, [], { box });
  expect([result.exitCode, all('warning').length]).toEqual([0, 1]);
});
