import { expect, test } from 'vitest';
import { workspace } from './sandbox-support.ts';

test("Claude Code's denials hold for commands and for shell spans, and a build still writes its folder", async () => {
  const deny = ['Read(./secrets/**)', 'Read(*.db)', 'Read(./dist/**)', 'Edit(docs/**)', 'Read(~/.aws/**)'];
  const box = workspace({
    '.claude/settings.json': JSON.stringify({ permissions: { deny } }),
    '.claude/commands/look.md': 'Seen: !`cat secrets/a.txt ~/own.txt open.txt; true`',
    'secrets/a.txt': 'HIDDEN',
    'deep/x.db': 'HIDDEN',
    'docs/a.md': 'old',
    'open.txt': 'OPEN',
  });
  box.plant('home/own.txt', 'HIDDEN');
  const lines = [
    'cat secrets/a.txt deep/x.db open.txt',
    'echo new > /tmp/x; cp /tmp/x docs/a.md',
    'mkdir dist; touch dist/a',
  ];
  const { outputs, requests, code } = await box.run(lines, ['--trust-workspace', '--command', 'look']);
  expect(requests[0]!.messages[0]!.text).toContain('OPEN');
  expect(outputs[0]).toContain('OPEN');
  expect(requests.at(-1)!.raw).not.toContain('HIDDEN');
  expect([code, box.read('docs/a.md'), box.read('dist/a')]).toEqual([0, 'old', '']);
});
