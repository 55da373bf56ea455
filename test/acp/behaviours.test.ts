import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { type Frame, sessionOf, startAcp, statusesOf, textOf } from '../support/acp-client.ts';
import type { Turn } from '../support/model-server.ts';
import { sandbox } from '../support/sandbox.ts';
import { serveModel } from '../support/truerun.ts';
import {
  calling,
  closings,
  down,
  expectFailure,
  gate,
  hang,
  isChild,
  KEYLESS,
  kinds,
  mcpServer,
  MODEL,
  rejected,
  rig,
  states,
  task,
} from './rig.ts';

const SECRET = 'planted-secret-4242';
const clients = ([2, 1] as const).flatMap((version) => [false, true].map((air) => ({ version, air })));
/** A command that ends when the test makes the file `go`. */
const waiting = (more: object = {}) =>
  calling('bash', { command: 'until [ -e go ]; do sleep 0.03; done; echo built; exit 1', background: true, ...more });

describe.each(clients)('v$version, AIR $air', (client) => {
  const { version, air } = client;
  const open = rig({ ...client, args: ['--allow', 'bash'] });
  const fails = (turn: Frame, code = -32603) => expectFailure(client, turn, code);
  const succeeds = (turn: Frame) =>
    expect([turn.stopReason, turn.error, turn.record]).toEqual(['end_turn', undefined, undefined]);
  const it = test.concurrent;
  /** For what version 1 does not have. */
  const inV2 = version === 2 ? it : () => {};

  it('a terminal provider error fails the turn, thrown or given as a finish reason', async (context) => {
    const s = await open(context, [rejected, { text: 'Half an ans', finish: 'error' }]);
    expect(fails(await s.turn('Go'))).toContain('no such model');
    const second = await s.turn('Again');
    expect(fails(second)).toContain('"error"');
    if (version === 2) expect(second.text).not.toContain('Half an ans');
    else expect(second.text).toContain('Half an ans\n\n*(This attempt failed');
  });

  it('the error is the same with and without AIR, and in both versions', async (context) => {
    const s = await open(context, [rejected]);
    const message = fails(await s.turn('Go'));
    const root = s.events().findLast((event) => event.sessionID === s.sessionId);
    expect(root).toMatchObject({ type: 'invocation_complete', terminalReason: 'request_rejected', error: { message } });
    expect(s.acp.hello._meta?.jetbrains.air.capabilities).toEqual(air ? ['sessionFailure'] : undefined);
  });

  it('each version keeps to its own lifecycle, and v1 never gets a state', async (context) => {
    const quota: Turn = { status: 429, error: { code: 'insufficient_quota' } };
    const s = await open(context, [
      { text: ['Hel', 'lo'] },
      quota,
      { finish: 'content-filter' },
      { text: 'a', finish: 'length' },
    ]);
    const turn = await s.turn('Hi');
    succeeds(turn);
    expect(kinds(turn.updates, 'agent_message_chunk').map(({ content }) => content.text)).toEqual(['Hel', 'lo']);
    expect(states(turn.updates)).toEqual(version === 2 ? ['running', 'idle'] : []);
    fails(await s.turn('Quota'), -32003);
    expect(await s.turn('Blocked')).toMatchObject({ stopReason: 'refusal', error: undefined });
    expect(await s.turn('Long')).toMatchObject({ stopReason: 'max_tokens', error: undefined });
    expect(states(s.updates()).length).toBe(version === 2 ? 8 : 0);
  });

  it('AIR metadata, quota and known usage accompany the failure, and unknown usage is never zero', async (context) => {
    const usage = { input: 100, cacheRead: 80, output: 50, reasoning: 30 };
    const s = await open(context, [{ finish: 'error', usage }, rejected]);
    const known = await s.turn('Go');
    fails(known);
    const counts = { totalTokens: 150, inputTokens: 20, outputTokens: 50 };
    expect(known.usage).toMatchObject({ ...counts, cachedReadTokens: 80, thoughtTokens: 30 });
    const token_count = { ...counts, cachedInputTokens: 80, reasoningOutputTokens: 30 };
    expect(known.quota).toMatchObject({ token_count, model_usage: [{ model: MODEL, token_count }] });
    if (air)
      expect(known.record).toMatchObject({
        id: expect.stringMatching(/:error$/),
        revision: 1,
        category: 'service',
        actions: ['retry'],
      });
    const unknown = await s.turn('Again');
    expect(unknown.usage).toBe(version === 1 ? null : undefined);
    expect(unknown.quota).toEqual({ token_count: null, model_usage: [] });
  });

  it('a local command inserts at once and needs no model, and one that throws keeps its message id', async (context) => {
    const s = await open(context, [rejected]);
    const status = await s.turn('/status');
    succeeds(status);
    expect(status.text).toContain(s.sessionId);
    const thrown = await s.turn('/rename');
    expect(fails(thrown, -32602)).toContain('/rename TITLE');
    if (version === 2)
      expect(thrown.response.result).toEqual({ messageId: kinds(thrown.updates, 'user_message')[0]!.messageId });
    expect(s.requests).toEqual([]);
  });

  it('a provider error fails /compact, after its compaction, and history stays intact', async (context) => {
    const s = await open(context, [
      { text: 'First answer' },
      rejected,
      { text: 'Second' },
      { text: 'The gist' },
      { text: 'Third' },
    ]);
    await s.turn(`Work in ${s.box.dir}`);
    const failed = await s.turn('/compact');
    fails(failed);
    const order = failed.updates.flatMap((update) => update.stopReason ?? (update.compactionId ? update.status : []));
    expect(order).toEqual(version === 2 ? ['in_progress', 'failed', 'error'] : []);
    await s.turn('Next');
    expect(s.requests[2]!.raw).toContain('First answer');
    succeeds(await s.turn('/compact'));
    await s.turn('Last');
    expect(s.requests[4]!.raw).toContain('The gist');
    expect(s.requests[4]!.raw).not.toContain('First answer');
  });

  it('/review only reads, and a provider error fails it', async (context) => {
    const s = await open(context, [rejected, { text: 'Fine' }], { files: { 'new.txt': 'a change\n' } });
    const git = (...args: string[]) => execFileSync('git', args, { cwd: s.box.dir, env: s.box.env });
    git('init', '-q');
    git('-c', 'user.name=T', '-c', 'user.email=t@example.com', 'commit', '-qm', 'Start', '--allow-empty');
    fails(await s.turn('/review'));
    expect(s.requests[0]!.raw).toContain('a change');
    expect(s.requests[0]!.tools).not.toContain('edit');
    await s.turn('Now fix it');
    expect(s.requests[1]!.tools).toContain('edit');
  });

  it('an approved plan is carried out under the same prompt, and its error has the usage of both phases', async (context) => {
    const s = await open(context, [{ text: 'Plan A' }, { text: 'Plan B' }, { finish: 'error' }]);
    await s.choose('mode', 'plan');
    const plan = async (optionId: string) => {
      const asked = s.asked(s.mark());
      const turn = s.turn('Plan it');
      const { call, params, answer } = await asked;
      expect(call.kind).toBe('switch_mode');
      expect(params.options.map((option: Frame) => option.optionId)).toEqual(['implement_plan', 'revise_plan']);
      answer(optionId);
      return turn;
    };
    succeeds(await plan('revise_plan'));
    const turn = await plan('implement_plan');
    fails(turn);
    expect(turn.usage.totalTokens).toBe(30);
    expect(s.requests.map(({ tools }) => tools.includes('edit'))).toEqual([false, false, true]);
    expect(kinds(turn.updates, 'config_option_update')[0]!.configOptions[0].currentValue).toBe('build');
    if (version === 2) expect(states(turn.updates)).toEqual(['running', 'requires_action', 'running', 'idle']);
  });

  it('background work starts a turn that can fail, and in v1 its result waits for the next prompt', async (context) => {
    const s = await open(context, [waiting(), { text: 'Started' }, rejected]);
    const first = await s.turn('Build');
    succeeds(first);
    expect(first.ending.background).toEqual(version === 2 ? [{ type: 'tool_call', toolCallId: 'bash' }] : undefined);
    const from = s.mark();
    s.box.write('go', '');
    await s.sees((update) => update.status === 'completed', from);
    if (version === 1) {
      await s.turn('/status');
      expect(s.requests.length).toBe(2);
      await s.turn('And?');
    } else {
      const idle = await s.sees((update) => update.stopReason, from);
      expect(idle).toMatchObject({ stopReason: 'error', error: { code: -32603 }, background: [] });
      expect(idle._meta.jetbrains).toBeUndefined();
      expect(states(s.updates(from))).toEqual(['idle', 'running', 'idle']);
      expect(kinds(s.updates(from), 'user_message')).toEqual([]);
      expect(s.updates(from).at(-2)!._meta?.jetbrains.air.sessionFailure.severity).toBe(air ? 'error' : undefined);
    }
    expect(s.requests[2]!.raw).toContain('ended:\\nbuilt');
    const replayed = (await s.resume(true)).updates.find((update) => update.toolCallId);
    expect(replayed).toMatchObject({
      status: 'completed',
      content: [{ content: { text: '```\nbuilt\n[Exit code 1]\n```' } }],
    });
  });

  it('the model can read and stop a server that an earlier prompt started', async (context) => {
    const s = await open(context, [
      calling('bash', { command: 'echo listening; sleep 600', background: true }),
      { text: 'Started' },
      {
        calls: [
          { name: 'background', input: { action: 'read', until: 'listening' } },
          { name: 'background', input: { action: 'stop' } },
        ],
      },
      { text: 'Stopped' },
    ]);
    succeeds(await s.turn('Serve'));
    const second = await s.turn('Stop it');
    succeeds(second);
    expect(s.requests[3]!.raw).toMatch(/listening\\n\[It is still running.].*Stopped\./);
    expect(second.ending.background ?? []).toEqual([]);
  });

  it('a failure before insertion gives both errors and no echo, and the prompt is gone', async (context) => {
    const s = await open(context, [{ text: 'Done' }]);
    await s.choose('model', KEYLESS);
    const turn = await s.turn('Never inserted');
    expect(turn.response.error).toMatchObject({ code: -32000, message: expect.stringContaining('ANTHROPIC_API_KEY') });
    if (version === 2) {
      expect(turn.updates).toMatchObject([{ state: 'running' }, { stopReason: 'error', error: turn.response.error }]);
    }
    await s.choose('model', MODEL);
    succeeds(await s.turn('Second'));
    expect(s.requests[0]!.raw).not.toContain('Never inserted');
  });

  it('a rejection before work starts gives only the JSON-RPC error, and ends no other work', async (context) => {
    const answer = gate<Turn>();
    const s = await open(context, () => answer);
    const turn = s.turn('Go');
    const bad = [
      [],
      [{ type: 'text', text: ' ' }],
      [{ type: 'image', mimeType: 'image/png', data: 'bm8=' }],
      [{ type: 'audio', mimeType: 'audio/wav', data: '' }],
    ];
    for (const prompt of bad) expect((await s.submit(prompt)).error.code).toBe(-32602);
    expect((await s.submit('Hi', { sessionId: 'nope' })).error).toMatchObject({
      code: -32002,
      data: { sessionId: 'nope' },
    });
    expect(closings(s.updates())).toEqual([]);
    answer.open({ text: 'Done' });
    succeeds(await turn);
  });

  inV2('after insertion the response is the message id, whatever follows', async (context) => {
    const s = await open(context, [rejected, hang]);
    const failed = await s.turn('Fail');
    const cancelled = s.turn('Hang');
    await s.sees((update) => update.content?.text === 'Thinking');
    s.cancel();
    for (const { response, updates, ending } of [failed, await cancelled]) {
      expect(response.result).toEqual({ messageId: kinds(updates, 'user_message')[0]!.messageId });
      expect(s.acp.frames.indexOf(response)).toBeLessThan(
        s.acp.frames.findIndex((frame) => frame.params?.update === ending),
      );
    }
  });

  it('cancellation wins over the errors that aborting raises, and over one that came first', async (context) => {
    const stubborn = { name: 'bash', id: 'slow', input: { command: 'trap "" TERM; touch up; sleep 30' } };
    const child = (prompt: string) => ({
      name: 'task',
      id: prompt,
      input: { description: 'Dig', prompt, subagent_type: 'general' },
    });
    let up!: () => string;
    const s = await open(
      context,
      async (request, index) => {
        if (!isChild(request)) return index === 0 ? hang : { calls: [child('sleeper'), child('killer')] };
        if (request.messages[0]!.text === 'sleeper') return { calls: [stubborn] };
        await vi.waitFor(up, 20_000);
        return calling('db_do', { die: true });
      },
      { mcpServers: [mcpServer(version, { once: join(sandbox({}, context.onTestFinished).dir, 'once') })] },
    );
    up = () => s.box.read('up');
    const signs = [
      (update: Frame) => update.content?.text === 'Thinking',
      (update: Frame) => update.toolCallId === 'killer' && update.status === 'failed',
    ];
    for (const sign of signs) {
      const turn = s.turn('Go');
      await s.sees(sign);
      s.cancel();
      expect(await turn).toMatchObject({ stopReason: 'cancelled', error: undefined, record: undefined });
    }
    const own = s.events().filter((event) => event.sessionID === s.sessionId);
    expect(own.filter((event) => event.type === 'session_complete').at(-1)).toMatchObject({ terminalReason: 'lost' });
    expect(own.at(-1)).toMatchObject({ type: 'invocation_complete', terminalReason: 'cancelled' });
  });

  it('a retried model error that recovers ends the turn normally', async (context) => {
    const s = await open(context, [{ text: 'Lost words', end: 'reset' }, { text: 'Whole' }, down]);
    const turn = await s.turn('Go');
    succeeds(turn);
    if (version === 2) expect(turn.text).toBe('Whole');
    const records = (updates: Frame[]) =>
      kinds(updates, 'session_info_update').flatMap((update) => update._meta?.jetbrains.air ?? []);
    const warning = {
      version: 1,
      sessionFailure: expect.objectContaining({ severity: 'warning', revision: 1, actions: [] }),
    };
    expect(records(turn.updates)).toEqual(air ? [warning, ...(version === 2 ? [{ version: 1 }] : [])] : []);
    const spent = await s.turn('Again');
    fails(spent);
    if (air) expect(spent.record).toMatchObject({ id: records(spent.updates)[0].sessionFailure.id, revision: 2 });
  });

  it('a failed tool marks only its own call', async (context) => {
    const s = await open(context, [calling('read', { filePath: 'missing' }), { text: 'It is not there' }]);
    const turn = await s.turn('Read');
    succeeds(turn);
    expect(statusesOf(turn.updates)).toEqual({ read: ['pending', 'in_progress', 'failed'] });
  });

  it("neither another turn's late error nor a child's fails this turn", async (context) => {
    const late = gate<Turn>();
    const s = await open(context, (request, index) => {
      if (index === 0) return late;
      late.open(rejected);
      return isChild(request) ? rejected : index === 1 ? task() : { text: 'Handled' };
    });
    const first = s.turn('One');
    await vi.waitFor(() => expect(s.requests.length).toBe(1), 20_000);
    s.cancel();
    await first;
    const turn = await s.turn('Two');
    succeeds(turn);
    expect(statusesOf(turn.updates).task!.at(-1)).toBe('failed');
    if (version === 2)
      expect(kinds(turn.updates, 'subagent_update').at(-1)!.state).toMatchObject({
        stopReason: 'error',
        error: { code: -32603 },
      });
  });

  it('a background error while idle updates its call, and gives no stop reason', async (context) => {
    const childAnswer = gate<Turn>();
    const s = await open(context, (request, index) =>
      isChild(request) ? childAnswer : index === 0 ? task({ background: true }) : { text: 'Ok' },
    );
    succeeds(await s.turn('Start'));
    const from = s.mark();
    childAnswer.open(rejected);
    await s.sees((update) => update.toolCallId === 'task' && update.status === 'failed');
    expect(statusesOf((await s.resume(true)).updates)).toEqual({ task: ['failed'] });
    expect(closings(s.updates(from))).toEqual([]);
    expect(states(s.updates(from))).not.toContain('running');
    succeeds(await s.turn('And?'));
    expect(s.requests.at(-1)!.raw).toContain('Background call task failed');
  });

  it('open calls are closed once before the error, background work stays open, and process loss is told safely', async (context) => {
    const once = join(sandbox({}, context.onTestFinished).dir, 'once');
    const tools = [{ name: 'do', annotations: { readOnlyHint: true } }];
    const outside = { name: 'read', id: 'asks', input: { filePath: '../home' } };
    const calls = [
      outside,
      { name: 'db_do', id: 'hangs', input: { hang: true } },
      { name: 'db_do', id: 'dies', input: { die: true } },
    ];
    const s = await open(context, [waiting(), { calls }, { calls: [{ ...outside, id: 'again' }] }], {
      mcpServers: [mcpServer(version, { once, tools })],
    });
    const turn = await s.turn('Go');
    expect(fails(turn, 1001)).toMatch(/^An MCP server that the session needs was lost/);
    const failed = ['pending', 'in_progress', 'failed'];
    expect(statusesOf(turn.updates)).toEqual({
      bash: ['pending', 'in_progress'],
      asks: ['pending', 'failed'],
      hangs: failed,
      dies: failed,
    });
    if (version === 2)
      expect(turn.updates.at(-1)).toMatchObject({ stopReason: 'error', background: [{ toolCallId: 'bash' }] });

    // The server does not start again, and says why on stderr.
    expect((await s.turn('Again')).response.error.message).toMatch(
      /^The MCP server db did not start\. The agent's log/,
    );
    await s.resume(true);
    expect(JSON.stringify(s.acp.frames)).not.toContain('the database is locked');
    await vi.waitFor(() => expect(s.acp.stderr()).toContain('the database is locked'), 20_000);

    const from = s.mark();
    const cancelled = s.turn('With no server');
    await s.asked(from);
    s.cancel();
    expect(statusesOf((await cancelled).updates)).toEqual({
      again: ['pending', version === 2 ? 'cancelled' : 'failed'],
    });
    await s.close();
    expect(statusesOf(s.updates(from)).bash).toEqual([version === 2 ? 'cancelled' : 'failed']);

    expect(statusesOf((await s.resume(true)).updates).bash).toEqual(['failed']);
    const asked = s.requests.length;
    void s.submit('And the build?');
    await vi.waitFor(() => expect(s.requests[asked]?.raw).toContain('Background call bash ended with the run'), 20_000);
    await s.close();
  });

  inV2('the idle error has no opaque data', async (context) => {
    const s = await open(context, [{ status: 429, error: { code: 'insufficient_quota' } }, { status: 403 }, rejected]);
    for (const code of [-32003, -32000, -32603]) {
      expect((await s.turn('Go')).error).toStrictEqual({ code, message: expect.any(String) });
    }
  });

  it('a dropped provider connection gets a fixed message', async (context) => {
    const s = await open(context, [{ body: `data: {"${SECRET}`, end: 'reset' }]);
    expect(fails(await s.turn('Go'))).toMatch(/^The connection to the model's provider was lost/);
    expect(JSON.stringify(s.acp.frames)).not.toContain(SECRET);
  });

  describe('in processes of its own', () => {
    async function setUp(script: () => Turn) {
      const server = await serveModel('anthropic', script);
      const box = sandbox();
      const preload = join(box.root, 'bug.cjs');
      writeFileSync(preload, `process.on('SIGUSR2', () => { throw new Error('${SECRET}'); });`);
      const env = { ...server.env, NODE_OPTIONS: `--require ${preload}` };
      return () => startAcp({ ...client, box, env, args: ['-m', server.model], whenDone: onTestFinished });
    }

    test('a held 401 is -32000 until it is cleared, a bug is told safely, and no resume shows a trace of either', async () => {
      let answer: Turn = { status: 401 };
      const start = await setUp(() => answer);
      const acp = await start();
      const [s, other] = [await acp.open(), await acp.open()];
      for (const text of ['One', 'Two']) expect(fails(await s.turn(text), -32000)).toContain('401');
      answer = { text: 'Welcome' };
      succeeds(await s.turn('Three'));

      answer = hang;
      const turns = [s.turn('Four'), other.turn('Elsewhere')];
      for (const session of [s, other]) await session.sees((update) => update.content?.text === 'Thinking');
      acp.child.kill('SIGUSR2');
      for (const turn of turns) expect(fails(await turn)).toMatch(/^truerun hit a bug of its own\. The agent's log/);
      expect(JSON.stringify(acp.frames)).not.toContain(SECRET);

      const resumeInEachMode = async (session: ReturnType<typeof sessionOf>) => {
        for (const [history, more] of [
          [false, {}],
          [false, { replayFrom: null }],
          [true, {}],
        ] as const) {
          const { error, updates } = await session.resume(history, more);
          expect(error).toBeUndefined();
          expect(JSON.stringify(updates)).not.toMatch(/stopReason|error|usage|jetbrains|401|bug/);
          expect(textOf(updates)).toBe(history ? 'Welcome' : '');
          expect(updates.filter((update) => update.sessionUpdate.startsWith('user_')).length).toBe(history ? 4 : 0);
          if (version === 1) continue;
          expect(updates.at(-1)).toEqual({ sessionUpdate: 'state_update', state: 'idle', background: [] });
          expect(kinds(updates, 'replay_complete').length).toBe(history ? 1 : 0);
        }
      };
      await resumeInEachMode(s);
      expect(await acp.end()).toEqual({ code: 0, stderr: expect.stringContaining(SECRET) });
      await resumeInEachMode(sessionOf(await start(), s.sessionId));
    });
  });
});
