// What the tools and the system prompt do with the sandbox on.
import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import type { ModelRequest } from '../support/model-server.ts';
import { sandbox } from '../support/sandbox.ts';
import { play } from '../support/truerun.ts';
import { bash, call, done, resultsIn, together } from '../support/turns.ts';

const sandboxed = ['--sandbox', 'on', '--allow', 'bash'];

test('saved output can be read and searched, and is removed with the sandbox', async () => {
  const box = sandbox();
  const turns = (request: ModelRequest, index: number) => {
    if (index !== 1) return index === 0 ? bash('seq 9000') : done;
    const path = /\/\S+\.log/.exec(resultsIn(request)[0]!)![0];
    return together(
      call('read', { filePath: path, offset: 4000, limit: 1 }),
      call('grep', { path, pattern: '^4321$' }),
    );
  };
  const { requests } = await play('anthropic', turns, sandboxed, { box, env: { TMPDIR: box.home } });
  expect(resultsIn(requests[2]).slice(1)).toEqual([
    expect.stringMatching(/^4000\t4000\n/),
    expect.stringMatching(/:4321:4321$/),
  ]);
  expect(readdirSync(box.home).filter((name) => name.startsWith('truerun-'))).toEqual([]);
});

test.each([
  [[], /Outside hosts allowed: none\.\nGit cannot commit\./],
  [['--allow', 'net:*.example.com', '--allow', 'edit:.git'], /Outside hosts allowed: only `\*\.example\.com`\.$/],
  [['--allow', 'net'], /Commands may use the network/],
])('the model is told what the sandbox allows under %j', async (args, expected) => {
  expect((await play('anthropic', [done], [...sandboxed, ...args])).requests[0]!.system).toMatch(expected);
});
