// Child sessions, background work, and the processes that they leave.
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { expect, test, vi } from 'vitest';
import type { ModelRequest, Turn } from '../support/model-server.ts';
import { sandbox } from '../support/sandbox.ts';
import { play, serveModel, startRun } from '../support/truerun.ts';
import { bash, bySession, call, config, done, resultsIn, survivors, task, together } from '../support/turns.ts';

const ALLOW = ['--allow', 'bash'];
const echo = ({ messages }: ModelRequest): Turn => ({ text: messages.at(-1)!.text });

test('children nest three deep, and each call is counted once at every level', async () => {
  const turns = [task('Deeper'), done];
  const { result, all, requests } = await play('anthropic', bySession({ Do: turns, Deeper: turns }));
  expect(requests.slice(0, 4).map(({ tools }) => tools.includes('task'))).toEqual([true, true, true, false]);
  expect(all('subagent_complete').map(({ usage }) => usage.inputTokens)).toEqual([20, 40, 60]);
  const attempts = [...all('message_complete'), ...all('subagent_message_complete')];
  expect(attempts.reduce((sum, { span }) => sum + Number(span.attributes['gen_ai.usage.input_tokens']), 0)).toBe(80);
  expect(result).toMatchObject({ exitCode: 0, usage: { inputTokens: 80, calls: 8 } });
});

test("many children run at once, and their results keep the calls' order", async () => {
  const names = Array.from({ length: 30 }, (_, at) => `Child ${at}.`);
  const waiting: (() => void)[] = [];
  const lastFirst = async (request: ModelRequest) => {
    await new Promise<void>(
      (release) => waiting.unshift(release) === names.length && waiting.forEach((each) => each()),
    );
    return echo(request);
  };
  const turns = bySession({ Do: [together(...names.map((name) => task(name))), done], Child: [lastFirst] });
  const { requests, stderr } = await play('openai', turns);
  expect(resultsIn(requests.at(-1)).map((text) => text.split('\n')[0])).toEqual(names);
  expect(stderr).toBe('');
});

test('a child runs on its own model, and one that cannot start is an error for its parent to handle', async () => {
  const other = await serveModel('google', [{ text: 'From afar.' }]);
  const env = { ...other.env, ...config({ agent: { far: { model: other.model }, keyless: { model: 'openai/x' } } }) };
  const turn = together(...['far', 'keyless', 'build'].map((agent) => task('Help', { subagent_type: agent })));
  const { code, requests } = await play('anthropic', [turn, done], [], { env });
  expect(resultsIn(requests[1])).toEqual(
    [/^From afar/, /OPENAI_API_KEY/, /no child agent/].map((text) => expect.stringMatching(text)),
  );
  expect(code).toBe(0);
});

test('the run waits for a background child, which waits for its own background command, and says so', async () => {
  const box = sandbox();
  const build = bash('until [ -e go ]; do sleep 0.01; done; echo built', { background: true, timeout: 60_000 });
  const turns = bySession({
    Do: [task('Build', { background: true }), { text: 'Early.' }, echo],
    Build: [build, { text: 'Waiting.' }, echo],
  });
  const server = await serveModel('google', turns);
  const running = startRun(['-m', server.model, ...ALLOW, 'Do it'], { box, env: server.env });
  let waits = 0;
  running.child.stdout!.on('data', (text: string) => {
    if ((waits += text.split('Waiting for background work').length - 1) === 2) box.write('go', '');
  });
  const { result, all } = await running.ended();
  expect(result).toMatchObject({ exitCode: 0, text: expect.stringMatching(/^Background call [^]*built/) });
  expect(all('tool_start').map(({ background }) => background)).toEqual([true, true]);
  expect(all('tool_use').map(({ status }) => status)).toEqual(['completed', 'completed']);
});

test('a background server is abandoned when its own session ends, and the run says so', async () => {
  const serve = (name: string) =>
    together(
      bash(`echo $$ > ${name}; exec sleep 600`, { background: true }),
      bash(`until [ -s ${name} ]; do sleep 0.01; done`),
    );
  const look = bash('for name in root child; do grep -qs . /proc/$(cat $name)/cmdline && echo $name; done; true');
  const turns = bySession({ Do: [together(serve('root'), task('Serve'), look), done], Serve: [serve('child'), done] });
  const { code, all, requests, box } = await play('openai', turns, ALLOW);
  expect(resultsIn(requests.at(-1)).at(-1)).toBe('root\n');
  expect(all('warning').map(({ message }) => message.split(' ')[0])).toEqual(['Abandoning', 'Abandoning']);
  expect(all('tool_use').filter((use) => use.terminalReason === 'abandoned')).toHaveLength(2);
  expect([code, survivors(box)]).toEqual([0, []]);
});

test('giving up abandons a background child, and a later run is told once that it will never report', async () => {
  const box = sandbox();
  const starts = together(task('Slow', { background: true }), bash('true', { background: true, timeout: 60_000 }));
  const turns = bySession({
    Do: [starts, ({ raw }) => (raw.includes('Background call') ? call('give_up') : done)],
    Slow: [{ end: 'hang' }],
  });
  const first = await play('openai', turns, ALLOW, { box });
  expect([first.code, first.all('subagent_complete')[0]!.terminalReason]).toEqual([3, 'abandoned']);
  for (const _ of ['told', 'not told again']) {
    const { requests } = await play('openai', [done], ['-c'], { box });
    expect(requests[0]!.raw.match(/\w+(?= ended with the run)/g)).toEqual(['call_0_0']);
  }
});

test.each<[string, Turn, number]>([
  ['success', done, 0],
  ['failure', { status: 400 }, 1],
  ['SIGTERM', bash('touch ready; sleep 600'), 143],
])('no process survives %s', async (_, last, code) => {
  const leftovers = together(
    bash('sleep 600 & echo ok'),
    bash('timeout 600 sleep 600 & set -m; sleep 600 & sleep 0.05'),
    bash('nohup sleep 600 >/dev/null 2>&1 & disown'),
    bash('sleep 600', { background: true }),
  );
  const child = code === 0 ? [leftovers, done] : [leftovers, { end: 'hang' } as const];
  const turns = bySession({ Do: [together(task('Help', { background: code !== 0 }), leftovers), last], Help: child });
  const server = await serveModel('anthropic', turns);
  const stubborn = [process.execPath, resolve('test/support/mcp-server.mjs'), '{"stubborn": true}'];
  const mcp = { wrapped: { type: 'local', command: ['sh', '-c', '"$@"; sleep 600', 'sh', ...stubborn] } };
  const running = startRun(['-m', server.model, ...ALLOW, 'Do it'], { env: { ...server.env, ...config({ mcp }) } });
  if (code === 143) {
    await vi.waitUntil(() => existsSync(`${running.box.dir}/ready`), 30_000);
    expect(survivors(running.box).length).toBeGreaterThan(5);
    running.child.kill('SIGTERM');
  }
  expect([(await running.ended()).code, survivors(running.box)]).toEqual([code, []]);
});
