// How the model gets at the output that a command's result does not hold.
import { existsSync } from 'node:fs';
import { dirname } from 'node:path';
import { expect, test } from 'vitest';
import type { ModelRequest } from '../support/model-server.ts';
import { play } from '../support/truerun.ts';
import { bash, call, done, resultsIn, together } from '../support/turns.ts';

test('the middle of long output can be read and searched, but not changed, and is gone after the run', async () => {
  let path = '';
  const turns = (request: ModelRequest, index: number) => {
    if (index !== 1) return index === 0 ? bash('seq 9000') : done;
    path = /\/\S+\.log/.exec(resultsIn(request)[0]!)![0];
    return together(
      call('read', { filePath: path, offset: 4000, limit: 1 }),
      call('grep', { path, pattern: '^4321$' }),
      call('delete', { filePath: path }),
      call('read', { filePath: dirname(path) }),
    );
  };
  const { requests, result } = await play('anthropic', turns, ['--allow', 'bash']);
  expect(resultsIn(requests[2]).slice(1, 3)).toEqual([expect.stringMatching(/^4000\t4000\n/), `${path}:4321:4321`]);
  expect(result.denials).toBe(2);
  expect(existsSync(dirname(path))).toBe(false);
});

const server = 'echo starting; sleep 0.3; echo ready; until [ -f go ]; do sleep 0.05; done; echo request; sleep 600';

test.each([
  ['a background call', bash(server, { background: true })],
  ['a process that a command left running', bash(`(${server}) &`)],
])('the output of %s can be awaited, and is given once', async (_name, start) => {
  const turns = [
    together(start, call('background', { action: 'read', until: 'ready' })),
    together(bash('touch go'), call('background', { action: 'read', until: 'request' })),
    call('background', { action: 'read', until: 'never', timeout: 200 }),
    call('background', { action: 'stop' }),
    done,
  ];
  const { requests, code } = await play('anthropic', turns, ['--allow', 'bash']);
  const [, first, , second, third, stopped] = resultsIn(requests.at(-1));
  expect(first).toMatch(/ready\n\[It is still running.]$/);
  expect(second).toBe('request\n[It is still running.]');
  expect(third).toMatch(/"never" did not appear/);
  expect([stopped, code]).toEqual(['Stopped.', 0]);
});

test('waiting for output ends when the command does', async () => {
  const start = bash('sleep 0.3; echo crashed; exit 1', { background: true });
  const turns = [together(start, call('background', { action: 'read', until: 'ready', timeout: 600_000 })), done];
  const { requests } = await play('anthropic', turns, ['--allow', 'bash']);
  expect(requests[1]!.messages.at(-1)!.text).toContain('crashed\n[Exit code 1]');
});
