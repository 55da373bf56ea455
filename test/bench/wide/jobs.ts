// What a row is, and the jobs that rows are made of.
import assert from 'node:assert/strict';
import type { Turn, Turns } from '../../support/model-server.ts';
import type { Sandbox } from '../../support/sandbox.ts';
import { read, resultsIn } from '../../support/turns.ts';
import { times } from './inputs.ts';
import { acp, MODEL, node, overHttp, pathOf, program, type Sample, withModel } from './rig.ts';

export type Measure = (box: Sandbox, size: number) => Promise<Sample>;

/** Rows that share their input, which is made once for each size. */
export interface Group {
  sizes: number[];
  unit: string;
  prepare?: (box: Sandbox, size: number) => unknown;
  rows: Record<string, Measure>;
}

export const LAST_WORD = 'all-done';
export const answer: Turn = { text: LAST_WORD };

export const truerun = (box: Sandbox, args: string[], expected: string) => node(box, [program, ...args], expected);
export const run = (box: Sandbox, ...flags: string[]) =>
  truerun(box, ['run', '--format', 'json', '-m', MODEL, ...flags, 'Do the task'], LAST_WORD);
export const play = (box: Sandbox, turns: Turns, ...flags: string[]) => withModel(box, turns, () => run(box, ...flags));

/** One turn of calls, each of whose results must hold the expected text. */
export function tool(box: Sandbox, turn: Turn, expected: string, ...flags: string[]) {
  const turns: Turns = (request, index) => {
    if (index === 0) return turn;
    const results = resultsIn(request);
    assert.equal(results.filter((result) => result.includes(expected)).length, turn.calls!.length, results.join());
    return answer;
  };
  return play(box, turns, ...flags);
}

export const smallFiles = (box: Sandbox, count: number) =>
  times(count).forEach((at) => box.write(`${at}.txt`, `<${at}>\n`));

/** A job of this many turns. Each but the last reads one of `smallFiles`, which the next request must hold. */
export async function reading<T>(box: Sandbox, count: number, work: () => Promise<T>) {
  let [sentBytes, served] = [0, 0];
  const turns: Turns = ({ raw }, index) => {
    assert(index === 0 || raw.lastIndexOf(`<${index - 1}>`) >= 0, `Read ${index} did not come back.`);
    sentBytes += raw.length;
    return ++served < count ? read(`${index}.txt`) : answer;
  };
  const sample = await withModel(box, turns, work);
  assert.equal(served, count);
  return { ...sample, sentBytes };
}

export async function promptOverAcp(box: Sandbox) {
  const { call: ask, end } = await acp(box, 1);
  const { sessionId } = await ask('session/new', { cwd: box.dir, mcpServers: [] });
  const { stopReason } = await ask('session/prompt', { sessionId, prompt: [{ type: 'text', text: 'Do the task' }] });
  assert.equal(stopReason, 'end_turn');
  return end();
}

export function runInLibrary(box: Sandbox, options: object = {}) {
  const host = `import { run } from ${JSON.stringify(pathOf('../../../dist/lib/index.js'))};
const job = run(${JSON.stringify({ message: 'Do the task', model: MODEL, ...options })});
for await (const event of job);
const result = await job.result;
console.log(result.error?.message ?? result.text);`;
  return node(box, ['--input-type=module', '-e', host], LAST_WORD);
}

export const turnsThrough: Record<string, (box: Sandbox) => Promise<Sample>> = {
  run,
  ACP: promptOverAcp,
  HTTP: (box) => overHttp(box, 1, LAST_WORD),
  library: (box) => runInLibrary(box),
};
