import { expect, test } from 'vitest';
import { sandbox } from '../support/sandbox.ts';
import { scripted } from '../support/scripts.ts';
import { shell } from '../support/shell.ts';
import { checked, parseEvents } from '../support/truerun.ts';

const RUN = 'truerun run -m script/ok';

test('the file is the stream, in a folder made for it, and replaces an earlier one', async () => {
  const line = `${RUN} --events a/b/run.log Go > /dev/null && ${RUN} --format json --events a/b/run.log Go`;
  const { stdout, box, stream } = await shell(line);
  expect(box.read('a/b/run.log')).toBe(stdout);
  expect(stream().result.exitCode).toBe(0);
});

test('arguments that do not parse replace an earlier verdict too', async () => {
  const { stream } = await shell(`${RUN} --events=e.ndjson Go; ${RUN} --events=e.ndjson --bogus`);
  expect(stream('e.ndjson').result.terminalReason).toBe('invalid_input');
});

test.each([
  ['an attachment', `${RUN} --dir sub -f in.ndjson --events sub/in.ndjson Go`],
  ['an attachment by another name', `ln sub/in.ndjson link.ndjson; ${RUN} -f sub/in.ndjson --events link.ndjson Go`],
  ['an attachment among bad arguments', `${RUN} --bogus --file=sub/in.ndjson --events sub/in.ndjson Go`],
  ['stdin', `${RUN} --events sub/in.ndjson Go < sub/in.ndjson`],
  ['the config', `TRUERUN_CONFIG=sub/in.ndjson ${RUN} --events sub/in.ndjson Go`],
  ['the result', `${RUN} --output-schema sub/in.ndjson --output-result new.json --events new.json Go`],
  ['a data file', `${RUN} --events train.jsonl Go`],
  ['a data file behind a link', `ln -s train.jsonl e.ndjson; ${RUN} --events e.ndjson Go`],
  ['an earlier stream that is attached', `${RUN} --events e Go; ${RUN} -f e --events e Go`],
  ['a file that no flag names', `${RUN} --events AGENTS.md Go`],
  ['a session', `${RUN} --session-id a Go; ${RUN} -s a --events ~/.local/share/truerun/sessions/a.jsonl Go`],
])('it never overwrites %s', async (_name, line) => {
  const files = { 'sub/in.ndjson': '{}', 'AGENTS.md': 'Be brief.', 'train.jsonl': '{"type":"sample"}\n' };
  const { code, stderr, box } = await shell(line, { box: sandbox(files) });
  expect([code, stderr]).toEqual([2, expect.stringContaining('--events would overwrite')]);
  expect(Object.keys(files).map(box.read)).toEqual(Object.values(files));
});

test.each([
  ['a FIFO whose reader comes late', 'mkfifo p; (sleep 1; cat p) & RUN --events p > /dev/null'],
  ['a slow process', '{ RUN --events >(sleep 1; cat >&3) > /dev/null; } 3>&1'],
  ['/dev/stdout', 'RUN --events /dev/stdout'],
  ['-', 'RUN --format json --events -'],
  ['/dev/stderr', 'RUN --format json --events /dev/stderr 2>&1 > /dev/null'],
  ['the file that stdout is', 'RUN --format json --events out > out && cat out'],
])('%s gets each event once', async (_name, line) => {
  const text = 'é'.repeat(100_000);
  const { stream } = await shell(line.replace('RUN', 'truerun run -m script/s.json Go'), { box: scripted([{ text }]) });
  expect(stream().result).toMatchObject({ exitCode: 0, text });
});

test('a FIFO that is not read cannot block a deadline, and one that closes fails the run', async () => {
  const box = scripted([{ text: 'x'.repeat(1_000_000) }]);
  const json = 'truerun run -m script/s.json --format json Go';
  const reader = '(until grep -qs deadline out; do sleep 0.1; done; cat > /dev/null) < p';
  const [stalled, closed] = await Promise.all([
    shell(`mkfifo p; ${reader} & ${json} --timeout 2s --events p > out`, { box }),
    shell(`mkfifo q; head -1 q > /dev/null & ${json} --events q`, { box }),
  ]);
  expect(stalled.stream('out').result.terminalReason).toBe('deadline');
  expect(closed.stream().result.error?.message).toMatch(/Cannot write the events to "q": EPIPE/);
});

test('a file with no room for the last line fails the run', async () => {
  // The answer is in three lines, of which the last passes the limit of 256 KiB.
  const box = scripted([{ text: 'x'.repeat(100_000) }]);
  const line = 'ulimit -f 256; truerun run -m script/s.json --format json --events e.ndjson Go';
  const { code, stdout, stderr } = await shell(line, { box });
  expect(checked(parseEvents(stdout), code).result.terminalReason).toBe('output_failed');
  expect(stderr).toMatch(/^truerun: Cannot write the events to "e.ndjson": EFBIG/);
});

test("no output follows a checkout's link out of the workspace, or into .git", async () => {
  const { stdout } = await shell(
    `ln -s ~/planted link; ln -s ~ folder; ln -s .git/config inner
    ${RUN} --events link Go >&2; echo $?
    ${RUN} --output-schema schema.json --output-result folder/planted Go >&2; echo $?
    ${RUN} --no-save Go | truerun trace - --html inner; echo $?
    ls ~; cat .git/config`,
    { box: sandbox({ 'schema.json': '{"type": "object"}', '.git/config': 'kept' }) },
  );
  expect(stdout).toBe('2\n2\n2\nkept');
});
