// The default format on a real terminal emulator.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import type { Sandbox } from '../support/sandbox.ts';
import { command, expectNoSurvivors, scripted } from '../support/scripts.ts';
import { checked, parseEvents, program } from '../support/truerun.ts';
import { conda } from './tools.ts';

const binary = join(await conda('tmux'), 'tmux');

function onScreen(box: Sandbox, flags: string) {
  const tmux = (...args: string[]) =>
    execFileSync(binary, ['-u', '-S', join(box.root, 'tmux'), ...args], {
      cwd: '/',
      env: { ...box.env, LANG: 'C.UTF-8', SHELL: '/bin/sh' },
      encoding: 'utf8',
    });
  const line = `trap : INT; '${process.execPath}' '${program}' run -m script/s.json ${flags}; echo "exit $?"; read _`;
  tmux('set', '-g', 'exit-empty', 'off', ';', 'new-session', '-d', '-c', box.dir, '-x', '70', '-y', '30', line);
  onTestFinished(() => void tmux('kill-server'));
  const screen = () =>
    tmux('capture-pane', '-p')
      .trimEnd()
      .replaceAll(/[\d.]+m?s\b/g, 'T');
  return { tmux, screen };
}

test('text streams, a status shows while a tool runs, and none of it is left behind', async () => {
  const wait = command(`until [ -e go ]; do sleep 0.1; done # ${'日本語'.repeat(10)}`);
  const box = scripted([{ reasoning: 'Hm.', text: 'Wait\x1b[2J\x1b]2;owned\x07', ...wait }, { text: 'The answer.' }]);
  const { tmux, screen } = onScreen(box, '--allow bash --allow webfetch --thinking Go');
  const said = 'Hm.\nWait\\x1b[2J\\x1b]2;owned\\x07\n';

  await expect.poll(screen).toMatch(/\n. T {2}bash until [^\n]*$/);
  box.write('go', '');
  await expect.poll(screen).toContain('exit 0');
  expect(screen().slice(0, said.length)).toBe(said);
  expect(screen().slice(said.length)).toMatch(/^✓ bash until .*\n.*\(T\)\nThe answer\.\n✓ completed in T, .*\nexit 0$/);
  expect(tmux('display', '-p', '#{pane_title}')).not.toContain('owned');
});

test('a message can be typed, and Ctrl-C interrupts the run', async () => {
  const { tmux, screen } = onScreen(scripted([{ delayMs: 600_000 }]), '-');
  tmux('send-keys', 'Typed', 'Enter', 'C-d');
  await expect.poll(screen).toMatch(/^Typed\n. T {2}waiting for the model$/);
  tmux('send-keys', 'C-c');
  await expect.poll(screen).toMatch(/^Typed\nerror: .*✗ interrupted \(exit 130\).*\nexit 130$/s);
});

test('closing the terminal ends the run and its tools', async () => {
  const box = scripted([command('sleep 600')]);
  const { tmux, screen } = onScreen(box, '--allow bash --events e.ndjson Go');
  await expect.poll(screen).toContain('bash sleep 600');
  tmux('kill-session');
  await expect.poll(() => box.read('e.ndjson')).toContain('invocation_complete');
  expect(checked(parseEvents(box.read('e.ndjson'))).result.terminalReason).toBe('terminated');
  await expectNoSurvivors(box);
});
