// Whether a run gets a sandbox, seen on a machine that has no bubblewrap.
import { expect, test } from 'vitest';
import { play } from '../support/truerun.ts';
import { config, done } from '../support/turns.ts';

const machine = (env = {}) => ({ env: { PATH: '/nowhere', TRUERUN_SANDBOX: undefined, ...env } });

test('a run that may use the shell fails before any model call, and names both fixes', async () => {
  const { result, requests } = await play('anthropic', [done], ['--allow', 'bash:npm test'], machine());
  expect([result.terminalReason, requests.length]).toEqual(['setup_failed', 0]);
  expect(result.error?.message).toMatch(/install bubblewrap.*--sandbox off/);
});

test.each([
  ['no shell', [], {}, 'on'],
  ['a shell that is not offered', ['--allow', 'bash', '--tools', 'read'], {}, 'on'],
  ['an agent that only reads', ['--allow', 'bash', '--agent', 'plan'], {}, 'on'],
  ['the flag, over the variable', ['--allow', 'bash', '--sandbox', 'off'], { TRUERUN_SANDBOX: 'on' }, 'off'],
  ['the variable, over config', ['--allow', 'bash'], { TRUERUN_SANDBOX: 'off', ...config({ sandbox: 'on' }) }, 'off'],
  ['config', ['--allow', 'bash'], config({ sandbox: 'off' }), 'off'],
])('with %s it needs none', async (_name, flags, env, attribute) => {
  const { code, result } = await play('anthropic', [done], flags, machine(env));
  expect([code, result.span.attributes['truerun.sandbox']]).toEqual([0, attribute]);
});

test('any other word is refused', async () => {
  const { result } = await play('anthropic', [done], [], machine({ TRUERUN_SANDBOX: 'false' }));
  expect([result.terminalReason, result.error?.message]).toEqual([
    'invalid_input',
    'TRUERUN_SANDBOX must be on or off.',
  ]);
});

test.each([{ net: 'deny' }, { env: { DEPLOY_URL: 'deny' } }, { net: { 'example.com': 'ask' } }])(
  'with the sandbox off, %j in config is refused if a command could start',
  async (permission) => {
    const settings = machine(config({ sandbox: 'off', permission }));
    const { result, requests } = await play('anthropic', [done], ['--allow', 'bash'], settings);
    expect([result.terminalReason, requests.length]).toEqual(['invalid_input', 0]);
    expect(result.error?.message).toMatch(/rule on (net|env).* needs the sandbox/);
    expect((await play('anthropic', [done], [], settings)).code).toBe(0);
  },
);

test.each(['--check', '--setup'])('with the sandbox off, --deny net is refused before %s runs', async (flag) => {
  const { result, all } = await play('anthropic', [done], ['--deny', 'net', flag, 'true']);
  expect([result.terminalReason, all('check_start'), all('setup_start')]).toEqual(['invalid_input', [], []]);
});
