import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { type ModelRequest, wires } from '../support/model-server.ts';
import { type Sandbox, sandbox } from '../support/sandbox.ts';
import { play, run, serveModel, startRun, truerun } from '../support/truerun.ts';
import { bash, bySession, call, config, done, resultsIn, stored, survivors, task, together } from '../support/turns.ts';

/** Runs in one sandbox. Each gives the user's messages that the model was sent. */
async function chat() {
  const box = sandbox({ 'sub/a': '' });
  const server = await serveModel('anthropic', [done]);
  const say = async (...args: string[]) => {
    const before = server.requests.length;
    const { result, all } = await run(args, { box, env: { ...server.env, TRUERUN_MODEL: server.model } });
    const heard = server.requests[before]?.messages.filter(({ role }) => role === 'user').map(({ text }) => text);
    return { ...result, heard, agent: all('session_start')[0]?.agent };
  };
  return { box, say };
}

async function list(box: Sandbox) {
  const { stdout } = await truerun(['sessions', '--format', 'json'], { box });
  return (JSON.parse(stdout) as { id: string; title: string }[]).map(({ id, title }) => [id, title]);
}

test('the session flags continue, name, fork and spare a session, and `sessions` lists, shows and deletes', async () => {
  const { box, say } = await chat();
  const id = 'PR #7/review';
  expect(await say('--session-id', id, '--agent', 'plan', 'one')).toMatchObject({ sessionID: id, heard: ['one'] });
  expect(await say('-c', '--no-save', 'aside')).toMatchObject({
    sessionID: id,
    heard: ['one', 'aside'],
    agent: 'plan',
  });
  const fork = await say('-s', id, '--fork', '--title', 'Other way', 'two');
  expect(fork.heard).toEqual(['one', 'two']);
  const elsewhere = await say('--dir', 'sub', 'far\naway');
  expect(await say('-c', 'three')).toMatchObject({ sessionID: fork.sessionID, heard: ['one', 'two', 'three'] });
  expect((await say('--session-id', id, 'four')).heard).toEqual(['one', 'four']);

  expect(await list(box)).toEqual([
    [id, 'one'],
    [fork.sessionID, 'Other way'],
    [elsewhere.sessionID, 'far'],
  ]);
  expect((await truerun(['sessions', 'show', id], { box })).stdout).toMatch(/\[user]\nfour\n\n\[assistant]\nDone\./);
  expect((await truerun(['sessions', 'delete', id], { box })).code).toBe(0);
  expect(await say('-s', id, 'five')).toMatchObject({
    exitCode: 2,
    heard: undefined,
    error: { message: expect.stringContaining('sessions list') },
  });
});

test('a run that fails before its first message leaves no session for -c to pick', async () => {
  const { box, say } = await chat();
  expect((await say('-c', 'zero')).error?.message).toContain('no session to continue');
  const { sessionID } = await say('one');
  expect((await say('-m', 'nope', 'x')).terminalReason).toBe('invalid_input');
  expect((await say('-m', 'openai/no-key', '-c', '--fork', '--title', 'x', 'x')).terminalReason).toBe('auth');
  const env = config({ mcp: { dead: { type: 'local', command: ['false'] } } });
  expect((await run(['-m', 'script/ok', 'x'], { box, env })).result.terminalReason).toBe('setup_failed');
  expect(await say('-c', 'two')).toMatchObject({ sessionID, heard: ['one', 'two'] });
});

test('after a child, -c continues the root, and task_id continues the child', async () => {
  const again = (request: ModelRequest) => {
    const id = /task_id: (\w+)/.exec(resultsIn(request)[0]!)![1];
    return together(task('And now?', { task_id: id }), task('Lost', { task_id: 'nope' }));
  };
  const turns = bySession({ Do: [task('Count'), done, again, done], Count: [{ text: 'First.' }, { text: 'Second.' }] });
  const first = await play('openai', turns);
  const { result, requests } = await play('openai', turns, ['-c'], { box: first.box });
  expect(result.sessionID).toBe(first.result.sessionID);
  expect(resultsIn(requests.at(-1))).toEqual(
    [/^First/, /^Second/, /No finished child/].map((text) => expect.stringMatching(text)),
  );
});

test('runs that share one home all finish, and a session has one writer', async () => {
  const box = sandbox();
  const holder = startRun(['-m', 'script/hang', '--session-id', 'held', 'x'], { box });
  await holder.sees('step_start');
  const others = [['-s', 'held'], ['-s', 'held', '--fork'], [], [], []];
  const ended = await Promise.all(others.map((args) => run(['-m', 'script/ok', ...args, 'x'], { box })));
  expect(ended.map(({ code }) => code)).toEqual([2, 0, 0, 0, 0]);
  expect(ended[0]!.result.error?.message).toContain(`in use by process ${holder.child.pid}`);
});

test('SIGKILL during a tool ends its processes, and -c does not run the call again', async () => {
  const server = await serveModel('anthropic', [
    { ...bash('timeout 600 sh -c "echo ran >> log; sleep 600"; true'), reasoning: 'Hm.' },
    done,
  ]);
  const { box, child, done: killed } = startRun(['-m', server.model, '--allow', 'bash', 'Go'], { env: server.env });
  await vi.waitUntil(() => existsSync(`${box.dir}/log`), 30_000);
  child.kill('SIGKILL');
  await killed;
  expect((await run(['-c', '--allow', 'bash', 'Go on'], { box, env: server.env })).code).toBe(0);
  expect(resultsIn(server.requests[1])).toEqual([expect.stringContaining('interrupted, outcome unknown')]);
  expect(box.read('log')).toBe('ran\n');
  await vi.waitFor(() => expect(survivors(box)).toEqual([]), 30_000);
});

test.each([
  ['a command', ['--allow', 'bash']],
  ['an MCP server', ['--config', 'config.json']],
])('SIGKILL just as %s is spawned leaves no process', async (_, flags) => {
  const box = sandbox({
    'config.json': JSON.stringify({ mcp: { slow: { type: 'local', command: ['sleep', '601'] } } }),
    'kill.cjs': `const { prototype } = require('node:child_process').ChildProcess;
      const { spawn } = prototype;
      prototype.spawn = function (options) {
        const result = spawn.call(this, options);
        if (options.args.join(' ').includes('sleep 601')) process.kill(process.pid, 'SIGKILL');
        return result;
      };`,
  });
  const server = await serveModel('anthropic', [bash('sleep 601')]);
  const env = { ...server.env, NODE_OPTIONS: '--require ./kill.cjs' };
  expect((await startRun(['-m', server.model, ...flags, 'Go'], { box, env }).done).code).toBeNull();
  await vi.waitFor(() => expect(survivors(box)).toEqual([]), 30_000);
});

test('SIGKILL at random moments loses no stored message and repeats no call, on one provider or across them', async () => {
  const box = sandbox();
  let serial = 0;
  const work = () => ({
    ...together(
      bash(`echo ${++serial} >> log`),
      call('write', { filePath: `${serial}.txt`, content: '' }),
      task('Help'),
    ),
    reasoning: `Step ${serial}.`,
  });
  const turns = ({ messages }: ModelRequest) =>
    messages[0]!.text === 'Help' || messages.at(-1)!.text.endsWith('Stop') ? done : work();
  const servers = await Promise.all(wires.map((wire) => serveModel(wire, turns)));
  const env = Object.assign({}, ...servers.map((server) => server.env));
  const moments = fc.sample(fc.tuple(fc.nat(50), fc.nat(20)), { seed: 4, numRuns: Number(process.env.KILLS ?? 8) });
  const announced = new Set<string>();
  for (const [round, [line, ms]] of moments.entries()) {
    const { model } = servers[(round >> 1) % servers.length]!;
    const running = startRun(['-m', model, '--allow', 'bash', ...(round ? ['-c'] : []), `Round ${round}.`], {
      box,
      env,
    });
    // Counted in lines, so that a slow machine gets as far. Every third run is caught as it starts up.
    await running.sees(round % 3 === 2 ? 'invocation_start' : `"seq":${line + 4},`);
    await sleep(ms);
    running.child.kill('SIGKILL');
    const { stdout, code } = await running.done;
    expect(code).toBeNull();
    for (const [said] of stdout.matchAll(/echo \d+ |Round \d+\./g)) announced.add(said);
  }
  expect((await run(['-m', servers[0]!.model, '-c', 'Stop'], { box, env })).code).toBe(0);

  expect(servers.flatMap(({ requests }) => requests.flatMap(({ rejected }) => rejected ?? []))).toEqual([]);
  const { raw } = servers[0]!.requests.at(-1)!;
  const ran = box.read('log').trimEnd().split('\n');
  expect(ran).toEqual([...new Set(ran)]);
  const expected = [...announced, ...ran.map((n) => `echo ${n} `)];
  expect(expected.filter((text) => !raw.includes(text))).toEqual([]);
});

test.each(wires)('on %s, calls that make no sense leave a history that is taken, also after -c', async (wire) => {
  const nonsense = together(call('no such.tool!'), call('read', wire === 'google' ? { filePath: 7 } : '{"filePath": '));
  const server = await serveModel(wire, [{ ...nonsense, reasoning: 'Hm.' }, {}, done]);
  const { box, all } = await run(['-m', server.model, 'Go'], { env: server.env });
  expect(all('tool_use').map((use) => use.terminalReason)).toEqual(['tool_invalid_input', 'tool_invalid_input']);
  expect((await run(['-c', 'Again'], { box, env: server.env })).result.text).toBe('Done.');
  expect(stored(box)).toContain('Again');
});
