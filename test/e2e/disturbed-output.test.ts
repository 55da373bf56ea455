// The model's commands can reach the files that a run writes its output to.
import { lstatSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import type * as Library from '../../src/index.ts';
import { startAcp } from '../support/acp-client.ts';
import { command, scripted } from '../support/scripts.ts';
import { shell } from '../support/shell.ts';
import { checked, parseEvents } from '../support/truerun.ts';

const RUN = 'truerun run -m script/s.json --allow bash --no-stdin';
const FILE = 'out/run.ndjson';
const GIT = 'git -c user.name=a -c user.email=a@example.com';
const stash = [`${GIT} stash -u`, 'git stash pop'];

/** A repository in which the model runs each of these commands in a turn of its own, and then ends. */
async function repository(commands: string[], last: object = { text: 'Done.' }) {
  const box = scripted([...commands.map(command), last]);
  box.write('other/mine', 'mine');
  box.write('schema.json', '{"type":"object"}');
  await shell(`git init -q; git add .; ${GIT} commit -qm first; mkdir out`, { box });
  return box;
}

const exitsOf = ({ all }: ReturnType<typeof checked>) => all('tool_use').map(({ part }) => part.state.metadata.exit);

describe.each([
  ['--events', `--events ${FILE}`],
  ...(process.platform === 'linux' ? [['stdout', `--format json > ${FILE}`]] : []),
])('the stream in %s', (_where, flags) => {
  test.each([
    ['stashed and popped', stash],
    ['cleaned away with its folder', ['git clean -fd']],
    ['truncated', [`truncate -s 0 ${FILE}`]],
    ['appended to', [`seq 100000 | tee -a ${FILE} | tail -1`]],
    ['changed in place', [`printf x | dd of=${FILE} conv=notrunc`]],
    ['renamed', [`mv ${FILE} moved`]],
    ['replaced by a link', [`ln -sf ../other/mine ${FILE}`]],
    ['replaced by a hard link', [`ln -f other/mine ${FILE}`]],
  ])('is whole after it was %s', async (_name, commands) => {
    const box = await repository(commands);
    const { stream, code } = await shell(`${RUN} Go ${flags}`, { box });
    expect([code, exitsOf(stream(FILE))]).toEqual([0, commands.map(() => 0)]);
    expect([box.read('other/mine'), readdirSync(join(box.dir, 'out'))]).toEqual(['mine', ['run.ndjson']]);
  });

  test('is whole after a run that failed', async () => {
    const box = await repository(['git clean -fd'], { finish: 'error' });
    expect((await shell(`${RUN} Go ${flags}`, { box })).stream(FILE).result.terminalReason).toBe('model_error');
  });

  test.each([
    ['its folder became a link', 'rm -r out; ln -s other out', ''],
    ['a folder took its name', `rm ${FILE}; mkdir ${FILE}`, ''],
    ['it was truncated and there is no room for a copy', `truncate -s 0 ${FILE}`, 'TMPDIR=/dev/null/none'],
  ])('fails the run when %s', async (_name, line, variable) => {
    const box = await repository([line]);
    const { code, stderr } = await shell(`${variable} ${RUN} Go ${flags}`, { box });
    expect([code, stderr]).toEqual([1, expect.stringMatching(/Cannot write the events|Not all of stdout/)]);
    expect(readdirSync(join(box.dir, 'other'))).toEqual(['mine']);
  });
});

describe.runIf(process.platform === 'linux')('a redirected stdout', () => {
  test('keeps the answer of the default format', async () => {
    const { code, box } = await shell(`${RUN} Go > answer.md`, { box: await repository(stash) });
    expect([code, box.read('answer.md')]).toEqual([0, 'Done.\n']);
  });

  test('keeps what earlier and parallel runs wrote to it', async () => {
    const ok = 'truerun run -m script/ok --format json Go';
    const line = `{ ${ok} & ${ok}; wait; } > all; ${ok} >> all & ${ok} >> all; wait; ${RUN} --format json Go >> all`;
    const { box, code } = await shell(line, { box: await repository(['git clean -fd']) });
    const ends = parseEvents(box.read('all')).filter(({ type }) => type === 'invocation_complete');
    expect([code, ends.length]).toEqual([0, 5]);
  });
});

test("--events follows the user's link, and is whole when that link is removed", async () => {
  const kept = await shell(`ln -s ${FILE} link; ${RUN} --events link Go`, { box: await repository(['rm -r out']) });
  expect([kept.stream(FILE).result.exitCode, lstatSync(join(kept.box.dir, 'link')).isSymbolicLink()]).toEqual([
    0,
    true,
  ]);
  const gone = await shell(`ln -s ${FILE} link; ${RUN} --events link Go`, { box: await repository(['git clean -fd']) });
  expect(gone.stream('link').result.exitCode).toBe(0);
});

test("the library's events file is whole", async () => {
  const { run } = (await import(new URL('../../dist/lib/index.js', import.meta.url).href)) as typeof Library;
  const { dir, env, read } = await repository(stash);
  const options = { dir, env, message: 'Go', model: `script/${dir}/s.json`, allow: ['bash'], events: join(dir, FILE) };
  const { exitCode } = await run(options).result;
  expect(exitsOf(checked(parseEvents(read(FILE)), exitCode))).toEqual([0, 0]);
});

test.each([
  ['restores its events file', stash, 0],
  ['exits 1 if it cannot restore its events file', ['rm -r out; ln -s other out'], 1],
])('acp %s', async (_name, commands, code) => {
  const box = await repository(commands);
  const acp = await startAcp({ box, args: ['-m', 'script/s.json', '--allow', 'bash', '--events', FILE] });
  await (await acp.open()).turn('Go');
  expect([(await acp.end()).code, readdirSync(join(box.dir, 'other'))]).toEqual([code, ['mine']]);
  if (code === 0) expect(exitsOf(checked(parseEvents(box.read(FILE)), 0))).toEqual([0, 0]);
});

test.each([
  ['rm -r out', 'completed'],
  ['ln -s ../other/mine out/r.json', 'completed'],
  ['ln other/mine out/r.json', 'completed'],
  ['rm -r out; ln -s other out', 'output_failed'],
])('--output-result after `%s` is %s, and no other file is written', async (line, reason) => {
  const box = await repository([line], { calls: [{ name: 'StructuredOutput', input: { a: 1 } }] });
  const flags = '--format json --output-schema schema.json --output-result out/r.json';
  expect((await shell(`${RUN} ${flags} Go`, { box })).stream().result.terminalReason).toBe(reason);
  expect([box.read('other/mine'), readdirSync(join(box.dir, 'other'))]).toEqual(['mine', ['mine']]);
  if (reason === 'completed') expect(JSON.parse(box.read('out/r.json'))).toEqual({ a: 1 });
});
