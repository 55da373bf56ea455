// What people and collectors are shown of checks, set-up commands and changes.
import { expect, test } from 'vitest';
import { collector, mirrors } from '../support/collector.ts';
import { commandsIn } from '../support/github.ts';
import { scripted } from '../support/scripts.ts';
import { run, truerun } from '../support/truerun.ts';

const write = { calls: [{ name: 'write', input: { filePath: 'answer.txt', content: 'right\n' } }] };
const repairs = () => scripted([{ text: 'It works.' }, write, { text: 'Now it works.' }]);
const check = 'cat answer.txt || { echo ::error::absent; exit 7; }';
const args = ['-m', 'script/s.json', '--sandbox', 'off', '--setup', 'echo installed', '--check', check, 'Go'];
const shown = 'cat answer.txt || { echo :\\:error::absent; exit 7; }';

test('the default format shows each command as it runs, and ends with the verdict, checks and changes', async () => {
  const { stdout, stderr, code } = await truerun(['run', ...args], { box: repairs() });
  expect([code, stdout, commandsIn(stderr)]).toEqual([0, 'Now it works.\n', []]);
  const lines = stderr.replace(/[\d.]+m?s\b/g, 'T').split('\n');
  expect(lines.filter((line) => !line.startsWith('·'))).toEqual([
    '→ setup echo installed',
    '✓ setup echo installed (T)',
    '│ It works.',
    `→ check ${shown}`,
    `✗ check ${shown} (T, exit 7)`,
    expect.stringMatching(/^ {2}│ cat: answer\.txt/),
    '  │ :\\:error::absent',
    '✓ write answer.txt (T)',
    '│ Now it works.',
    `→ check ${shown}`,
    `✓ check ${shown} (T)`,
    expect.stringMatching(/^✓ completed in T/),
    `  ✓ check ${shown}`,
    '  1 file changed (+1 -0)',
    '    A answer.txt (+1 -0)',
    '',
  ]);
});

test("GitHub's job summary shows a failed check", async () => {
  const box = scripted([{ text: 'It works.' }]);
  await run(['--check-rounds', '0', ...args], {
    box,
    env: { GITHUB_ACTIONS: 'true', GITHUB_STEP_SUMMARY: '../summary' },
  });
  expect(box.read('../summary')).toContain('### ❌ truerun: check_failed');
  expect(box.read('../summary')).toContain(`\`\`\`text\n✗ check ${shown} (exit 7)\nno files changed\n\`\`\``);
});

test.each([false, true])('commands and their output are exported only under capture: %s', async (captures) => {
  const otlp = await collector();
  const env = { ...otlp.env, OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: String(captures) };
  const { events, stderr } = await run(['--print-logs', '--log-level', 'debug', ...args], { box: repairs(), env });
  expect(otlp.spans()).toEqual(mirrors(events));
  const exported = JSON.stringify(otlp.spans().filter(({ name }) => /^(check|setup|truerun run)$/.test(name)));
  expect(['echo installed', 'cat answer.txt', 'absent'].map((text) => exported.includes(text))).toEqual(
    Array(3).fill(captures),
  );
  expect(stderr).toContain('check failed');
  expect(stderr).not.toMatch(/installed|answer\.txt/);
  const counts = otlp
    .points('truerun.checks')
    .map(({ attributes, value }) => [attributes['truerun.terminal_reason'], value]);
  expect(Object.fromEntries(counts)).toEqual({ check_failed: 1, completed: 1 });
});
