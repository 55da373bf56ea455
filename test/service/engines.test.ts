// A request names another program as its agent.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { insertMessage } from '../../src/frontends/service/requests/engine-message.ts';
import { done } from '../support/turns.ts';
import { fakeAgent, scripted } from '../support/wrap.ts';
import { gate, jobServer } from './jobs.ts';

const oneCall = scripted([{ wire: 'anthropic' }]);
/** Runs the shell line, and then makes one model call. The arguments that follow are the line's. */
const shell = (line: string, ...args: string[]) => ({
  command: ['sh', '-c', `${line}; exec "$1" "$2" "$3"`, 'sh', ...oneCall, ...args],
});
const withEngines = (engines: object, more = {}) =>
  jobServer({ wire: 'anthropic', turns: [done], config: { engines }, ...more });

test('many programs work at once, each on its own message, and their output stays out of the service', async () => {
  const engines = {
    echo: shell('printf %s "$#:$4" > said; echo LOUD; echo LOUD >&2', '{message}'),
    piped: shell('cat > said'),
  };
  const { host, run, patch, stop } = await withEngines(engines);
  const repo = host.create('app', { a: '' }).url;
  const said = async (engine: string, message: string) => {
    const { id, result } = await run({ repo, engine, message, requireChange: true });
    expect(result).toMatchObject({ terminalReason: 'completed', text: 'Done.', agentExitCode: 0 });
    return /^\+([^+].*)/m.exec(await patch(id))![1];
  };
  const messages = ['Fix it', '--help', '$(id) "$&" {message}'];
  expect(await Promise.all([...messages.map((message) => said('echo', message)), said('piped', '--help')])).toEqual([
    '4:Fix it',
    '4: --help',
    '4:$(id) "$&" {message}',
    '--help',
  ]);
  const { stdout, stderr } = await stop();
  expect(stdout + stderr).not.toContain('LOUD');
});

test('a message is always one argument, whole, and never a flag', () => {
  fc.assert(
    fc.property(fc.constantFrom('', '-', '--', '@'), fc.string(), (start, rest) => {
      const message = start + rest;
      const [program, flag, alone, joined, ...more] = insertMessage(['a', '-p', '{message}', '--b={message}'], message);
      expect([program, flag, joined, more]).toEqual(['a', '-p', `--b=${message}`, []]);
      expect([message, ` ${message}`]).toContain(alone);
      expect(alone).not.toMatch(/^[-@]/);
    }),
    { seed: 1 },
  );
});

test('a program that fails shows the end of its stderr, and a message that no program can take is refused', async () => {
  const { run, post } = await withEngines({ broken: shell('echo Unknown option >&2; exit 3', '{message}') });
  const { result, all } = await run({ engine: 'broken' });
  expect(result).toMatchObject({ terminalReason: 'agent_failed', agentExitCode: 3 });
  expect(all('warning').at(-1)!.message).toContain('Unknown option');
  for (const message of ['a\0b', 'x'.repeat(200_000)]) {
    expect((await post({ engine: 'broken', message })).status).toBe(400);
  }
});

test('a known agent takes a message as a follow-up, and any other program takes none', async () => {
  const answering = gate();
  const [known] = fakeAgent('claude', [{ wire: 'anthropic' }]);
  const engines = { known: { command: [known, '-p', '{message}'] }, other: shell('true', '{message}') };
  const turns = () => answering.opened.then(() => done);
  const { host, submit, say, ended, model } = await withEngines(engines, { turns });
  const repo = host.create('app', { a: '' }).url;
  const ids = await Promise.all(['known', 'other'].map((engine) => submit({ engine, repo })));
  await expect.poll(() => model.requests).toHaveLength(2);
  const answers = await Promise.all(ids.map((id) => say(id, 'And the docs too')));
  expect(answers.map(({ status }) => status)).toEqual([202, 409]);
  answering.open();
  const [first] = await Promise.all(ids.map(ended));
  expect([first!.result.terminalReason, first!.all('user_message').at(-1)!.parts]).toEqual([
    'completed',
    [{ type: 'text', text: 'And the docs too' }],
  ]);
  expect(model.requests).toHaveLength(3);
});
