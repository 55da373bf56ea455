import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { type Frame, sessionOf, statusesOf, textOf } from '../support/acp-client.ts';
import { alive } from '../support/alive.ts';
import type { Turn } from '../support/model-server.ts';
import { checked } from '../support/truerun.ts';
import {
  calling,
  closings,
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

const PNG = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==';
const done: Turn = { text: 'Done' };
const it = test.concurrent;

describe.each([2, 1] as const)('v%i', (version) => {
  /** For what version 1 does not have. */
  const inV2 = version === 2 ? it : () => {};

  const open = rig({ version });

  it('streams thoughts, shows calls with kinds, places and diffs, counts context and cost, and replays it all', async (context) => {
    const edit = calling('edit', { filePath: 'a.txt', oldString: 'two', newString: '2' });
    const s = await open(context, [{ ...edit, reasoning: 'Well' }, done], { files: { 'a.txt': 'one\ntwo\n' } });
    const { updates } = await s.turn('Edit it');
    const path = join(s.box.dir, 'a.txt');
    expect(kinds(updates, 'agent_thought_chunk')).toMatchObject([{ content: { text: 'Well' } }]);
    const calls = updates.filter((update) => update.toolCallId);
    const sessionUpdate = version === 1 ? 'tool_call' : 'tool_call_update';
    expect(calls[0]).toMatchObject({ sessionUpdate, title: 'edit a.txt', kind: 'edit', locations: [{ path }] });
    expect(calls.at(-1)!.content).toMatchObject([
      version === 1
        ? { type: 'diff', path, oldText: 'one\ntwo\n', newText: 'one\n2\n' }
        : {
            changes: [{ operation: 'modify', path }],
            patch: { text: expect.stringContaining('@@ -1,2 +1,2 @@\n one\n-two\n+2\n') },
          },
    ]);
    const cost = { amount: expect.closeTo(40e-6, 9), currency: 'USD' };
    expect(kinds(updates, 'usage_update').at(-1)).toMatchObject({ used: 15, size: 100_000, cost });
    expect(kinds(updates, 'session_info_update')).toMatchObject([{ title: 'Edit it' }]);

    await s.close();
    const replayed = (await s.resume(true)).updates;
    const ids = (some: Frame[]) => some.flatMap((update) => update.messageId ?? []);
    expect(ids(replayed).slice(version === 1 ? 1 : 0)).toEqual(ids(updates));
    expect(statusesOf(replayed)).toEqual({ edit: ['completed'] });
    if (version === 2) expect(textOf(s.updates())).toBe('Done');
    expect(kinds((await s.turn('More')).updates, 'usage_update')[0]!.cost.amount).toBeCloseTo(60e-6, 9);
  });

  it("a tool's output cannot be taken for Markdown", async (context) => {
    const s = await open(context, [calling('read', { filePath: 'a' }), done], { files: { a: '```\n# One' } });
    const { content } = (await s.turn('Go')).updates.findLast((update) => update.toolCallId)!;
    expect(content[0].content.text).toBe('````\n1\t```\n2\t# One\n````');
  });

  it('asks for permission, remembers "always", and takes only an offered allow for a yes', async (context) => {
    const commands = ['touch a', 'touch b', 'touch c', 'touch c', 'touch d', 'touch d', 'touch e'];
    const calls = commands.map((command, at) => ({ name: 'bash', id: `c${at}`, input: { command } }));
    const s = await open(context, [{ calls }, done]);
    const turn = s.turn('Go');
    let from = 0;
    for (const optionId of ['allow_once', 'made_up', 'allow_always', 'reject_always', undefined]) {
      const { id, answer, params, call } = await s.asked(from);
      expect(params.title ?? call.content[0].content.text).toContain(`Allow bash: ${call.rawInput.command}?`);
      from = s.mark();
      if (optionId) answer(optionId);
      else s.acp.send({ id, error: { code: -32603, message: 'The dialog broke' } });
    }
    const { updates, stopReason } = await turn;
    expect(stopReason).toBe('end_turn');
    const ends = Object.values(statusesOf(updates)).map((statuses) => statuses.at(-1));
    expect(ends).toEqual(['completed', 'failed', 'completed', 'completed', 'failed', 'failed', 'failed']);
    expect(() => s.box.read('b')).toThrow('ENOENT');
    expect(states(updates).filter((state) => state === 'requires_action').length).toBe(version === 2 ? 5 : 0);
  });

  it('a prompt sent while running joins at the next step, and a command waits for the end', async (context) => {
    const first = gate<Turn>();
    const s = await open(context, (_request, index) => (index === 0 ? first : done));
    const one = s.turn('One');
    await vi.waitFor(() => expect(s.requests.length).toBe(1), 20_000);
    const [two, status] = [s.submit('Two'), s.submit('/status')];
    await s.acp.call('session/list', { cwd: s.box.dir });
    first.open({ text: 'First' });
    const [{ usage }] = await Promise.all([one, two, status]);
    expect(usage.totalTokens).toBe(30);
    expect(s.requests[1]!.messages.map(({ text }) => text)).toEqual(['One', 'First', 'Two']);
    await s.close();
    if (version === 2) expect(states(s.updates())).toEqual(['running', 'idle', 'running', 'idle']);
  });

  it('a waiting prompt is not failed by the turn before it, and a cancel takes it out for good', async (context) => {
    const first = gate<Turn>();
    const s = await open(context, (_request, index) => [first, done, hang][index] ?? done);
    const barrier = () => s.acp.call('session/list', { cwd: s.box.dir });
    void s.submit('Fails');
    await vi.waitFor(() => expect(s.requests.length).toBe(1), 20_000);
    const second = s.submit('Waits');
    await barrier();
    first.open(rejected);
    expect((await second).error).toBeUndefined();
    if (version === 2) await s.sees((update) => update.stopReason === 'end_turn');

    const hanging = s.turn('Hangs');
    await s.sees((update) => update.content?.text === 'Thinking');
    const [withdrawn, dropped] = [s.submit('Withdrawn'), s.submit('Dropped')];
    await barrier();
    const cancelled = version === 2 ? { error: { code: -32800 } } : { result: { stopReason: 'cancelled' } };
    s.acp.send({ method: '$/cancel_request', params: { requestId: withdrawn.id } });
    expect(await withdrawn).toMatchObject(cancelled);
    s.cancel();
    expect(await dropped).toMatchObject(cancelled);
    await hanging;
    await s.turn('Last');
    expect(s.requests.at(-1)!.raw).not.toMatch(/Withdrawn|Dropped/);
  });

  inV2('a repeated idempotency key inserts nothing, also after the session is read back', async (context) => {
    const s = await open(context, [done]);
    const key = { idempotencyKey: 'k1' };
    await s.choose('model', KEYLESS);
    expect((await s.turn('Once', key)).response.error.code).toBe(-32000);
    await s.choose('model', MODEL);
    const [turn, twin] = await Promise.all([s.turn('Once', key), s.submit('Once', key)]);
    await s.close();
    await s.resume(false);
    for (const repeat of [twin, await s.submit('Once', key)]) expect(repeat.result).toEqual(turn.response.result);
    expect([kinds(s.updates(), 'user_message').length, s.requests.length]).toEqual([1, 1]);
    for (const idempotencyKey of ['', 'k'.repeat(256)])
      expect((await s.submit('Hi', { idempotencyKey })).error.code).toBe(-32602);
  });

  it('images, embedded resources and links reach the model', async (context) => {
    const s = await open(context, [done]);
    await s.turn([
      { type: 'text', text: '/usr/bin is a path' },
      { type: 'image', mimeType: 'image/png', data: PNG },
      { type: 'resource', resource: { uri: 'file:///src/a%20b.ts', text: 'const a = 1;' } },
      { type: 'resource_link', name: 'c', uri: 'file:///src/c.ts' },
    ]);
    expect(s.requests[0]!.raw).toContain(`data:image/png;base64,${PNG}`);
    expect(s.requests[0]!.messages[0]!.text).toBe(
      '/usr/bin is a path<file path="/src/a b.ts">\nconst a = 1;\n</file>@/src/c.ts',
    );
    expect(JSON.stringify((await s.resume(true)).updates)).toContain(PNG);
  });

  it('an embedded binary resource is shown if the model can read it, and else is named', async (context) => {
    const s = await open(context, [done]);
    const blob = (name: string, bytes: Buffer, mimeType?: string) => ({
      type: 'resource',
      resource: { uri: `file:///${name}`, mimeType, blob: bytes.toString('base64') },
    });
    const turn = await s.turn([
      blob('a.zip', Buffer.from('PK\x03\x04\0\0'), 'application/zip'),
      blob('latin.txt', Buffer.from('caf\xe9', 'latin1')),
      blob('huge.png', Buffer.concat([Buffer.from(PNG, 'base64'), Buffer.alloc(6e6)])),
      blob('b.txt', Buffer.from('plain')),
      blob('c.png', Buffer.from(PNG, 'base64')),
    ]);
    expect(turn.stopReason).toBe('end_turn');
    expect(s.requests[0]!.messages[0]!.text).toMatch(
      /a\.zip.*application\/zip, 6 bytes.*latin\.txt.*4 bytes.*UTF-8.*huge\.png.*is over.*b\.txt">\nplain/s,
    );
    expect(s.requests[0]!.raw).toContain(`data:image/png;base64,${PNG}"`);
  });

  it("uses the client's MCP servers, masks their keys, and stops them when a resume leaves them out", async (context) => {
    const value = 'db-token-0123456789';
    const reply = { result: { content: [{ type: 'text', text: `signed in with ${value}` }] } };
    const s = await open(context, [calling('db_do', { reply }), done]);
    const log = join(s.box.root, 'log');
    await s.resume(false, { mcpServers: [mcpServer(version, { log }, [{ name: 'DB_TOKEN', value }])] });
    expect(JSON.stringify((await s.turn('Go')).updates)).toContain('signed in with [masked]');
    expect(JSON.stringify(s.updates())).not.toContain(value);
    expect((await s.turn('/mcp')).text).toBe('- db (local)');
    await s.resume(false);
    await s.turn('Again');
    expect(s.requests.at(-1)!.tools).not.toContain('db_do');
    expect(alive(JSON.parse(readFileSync(log, 'utf8').split('\n')[0]!).pid)).toBe(false);
    const bad = [
      [mcpServer(version), mcpServer(version)],
      [{ type: 'http', name: 'web', url: 'ftp://localhost', headers: [] }],
    ];
    for (const mcpServers of bad) expect((await s.resume(false, { mcpServers })).error.code).toBe(-32602);
  });

  it('a chosen model and mode outrank the flags, and last', async (context) => {
    const s = await open(context, [{}]);
    const values = ({ configOptions }: Frame) => configOptions.map((option: Frame) => option.currentValue);
    expect(values(s.opened)).toEqual(['build', MODEL]);
    for (const [id, value] of [
      ['mode', 'explore'],
      ['model', 'nope/nope'],
      ['colour', 'red'],
    ] as const) {
      expect((await s.choose(id, value)).error.code).toBe(-32602);
    }
    await s.choose('model', 'openai-compatible/other');
    if (version === 1) await s.acp.call('session/set_mode', { sessionId: s.sessionId, modeId: 'plan' });
    else await s.turn('/plan');
    await s.close();
    expect(values((await s.resume(false)).result)).toEqual(['plan', 'openai-compatible/other']);
    await s.turn('Go');
    expect([s.requests[0]!.body.model, s.requests[0]!.tools.includes('edit')]).toEqual(['other', false]);
  });

  it("offers and runs the user's own commands, each with its own agent for that message alone", async (context) => {
    const files = { '.truerun/commands/greet.md': '---\ndescription: Greets\nagent: plan\n---\nSay hello to $1' };
    const s = await open(context, [done], { files });
    const { availableCommands } = version === 2 ? s.opened : await s.sees((update) => update.availableCommands);
    expect(availableCommands.map(({ name }: Frame) => name).join(' ')).toBe(
      'status plan mcp skills rename compact greet review',
    );
    await s.turn('/greet Ada');
    expect([s.requests[0]!.messages[0]!.text, s.requests[0]!.tools.includes('edit')]).toEqual([
      'Say hello to Ada',
      false,
    ]);
    await s.close();
    const { updates, result } = await s.resume(true);
    expect(JSON.stringify(updates[0])).toContain('/greet Ada');
    expect(result.configOptions[0].currentValue).toBe('build');
  });

  it("a command's agent still holds after the mode has gone to plan and back", async (context) => {
    const files = { '.truerun/commands/dig.md': '---\nagent: general\n---\nDig' };
    const s = await open(context, [done], { files });
    for (const prompt of ['/plan', '/plan', '/dig']) await s.turn(prompt);
    expect(isChild(s.requests[0]!)).toBe(true);
  });

  it('a switch to plan stops the edits of the work that is running', async (context) => {
    const [asked, switched] = [gate(), gate()];
    const s = await open(context, async (_request, index) => {
      asked.open();
      await switched;
      return index === 0 ? calling('write', { filePath: 'new', content: '' }) : done;
    });
    const turn = s.turn('Go');
    await asked;
    await s.choose('mode', 'plan');
    switched.open();
    expect(statusesOf((await turn).updates).write!.at(-1)).toBe('failed');
    expect(() => s.box.read('new')).toThrow('ENOENT');
  });

  it('a background result that no prompt has read outlasts its session being closed', async (context) => {
    const command = 'until [ -e go ]; do sleep 0.02; done; echo TESTS_$((1 + 1))';
    const s = await open(context, [calling('bash', { command, background: true }), done]);
    const turn = s.turn('Go');
    (await s.asked()).answer('allow_once');
    await turn;
    s.box.write('go', '');
    await s.sees((update) => JSON.stringify(update).includes('TESTS_2'));
    // Its own invocation ends just after that update.
    await s.turn('/status');
    await s.close();
    expect(statusesOf((await s.resume(true)).updates).bash).toEqual(['completed']);
    await s.turn('Well?');
    expect(s.requests.at(-1)!.raw).toContain('TESTS_2');
  });

  it('lists, forks, closes and deletes sessions', async (context) => {
    const s = await open(context, [done, hang]);
    const { acp, sessionId, box } = s;
    await s.turn('Hello');
    await s.turn('/rename Greetings');
    const fork = sessionOf(acp, (await acp.call('session/fork', { sessionId, cwd: box.dir })).sessionId, box.dir);
    expect(textOf((await fork.resume(true)).updates)).toBe('Done');
    expect((await acp.request('session/fork', { sessionId, cwd: box.dir, cursorId: 'c' })).error.code).toBe(-32602);
    expect((await acp.call('session/list', { cwd: join(box.dir, 'gone') })).sessions).toEqual([]);
    const listed = async () => (await acp.call('session/list', { cwd: box.dir })).sessions;
    expect(await listed()).toMatchObject([
      { sessionId: fork.sessionId },
      { sessionId, cwd: box.dir, title: 'Greetings' },
    ]);

    const busy = s.turn('Hang');
    await s.sees((update) => update.content?.text === 'Thinking');
    await s.close();
    expect(closings(s.updates()).at(-1)?.stopReason).toBe(version === 2 ? 'cancelled' : undefined);
    const from = s.mark();
    expect((await busy).stopReason).toBe('cancelled');
    expect((await s.submit('Hi')).error.code).toBe(-32002);
    const refused = [
      { cwd: box.home },
      { cwd: 'work' },
      ...(version === 2 ? [{ replayFrom: { type: 'middle' } }, { replayFrom: 1 }] : []),
    ];
    for (const params of refused) expect((await s.resume(false, params)).error?.code).toBe(-32602);
    expect((await s.resume(false, { cwd: 'work' })).error?.message).toContain('must be an absolute path');
    for (const id of [sessionId, fork.sessionId, 'never-there']) await acp.call('session/delete', { sessionId: id });
    expect(await listed()).toEqual([]);
    expect((await s.resume(false)).error).toMatchObject({ code: -32002, data: { sessionId } });
    expect(s.updates(from)).toEqual([]);
  });

  it("a child is announced before its id is used, or shown among its parent's calls", async (context) => {
    const s = await open(context, (request) => {
      const first = request.messages.length === 1;
      return isChild(request)
        ? first
          ? calling('bash', { command: 'true' }, 'task')
          : { text: 'Found' }
        : first
          ? task()
          : done;
    });
    const turn = s.turn('Go');
    const child =
      version === 2 ? (await s.sees((update) => update.sessionUpdate === 'subagent_update')).sessionId : s.sessionId;
    (await s.asked(0, child)).answer('allow_once');
    const { updates, text, usage } = await turn;
    expect([text, usage.totalTokens]).toEqual(['Done', 60]);
    expect(Object.values(statusesOf(updates)).map((statuses) => statuses.at(-1))).toEqual(
      Array(version === 2 ? 1 : 2).fill('completed'),
    );
    if (version === 1) return;
    expect(s.acp.frames.find((frame) => JSON.stringify(frame).includes(child))!.params.update.sessionUpdate).toBe(
      'subagent_update',
    );
    const own = sessionOf(s.acp, child).updates();
    expect([textOf(own), states(own), states(updates)]).toEqual([
      'Found',
      ['running', 'idle'],
      ['running', 'requires_action', 'running', 'idle'],
    ]);
  });

  it("each prompt is one invocation, beneath the caller's span", async (context) => {
    const s = await open(context, [done, rejected]);
    const [traceID, parentSpanID] = ['ab'.repeat(16), 'cd'.repeat(8)];
    await s.turn('One', { _meta: { traceparent: `00-${traceID}-${parentSpanID}-01`, tracestate: 'ide=1' } });
    await s.turn('Two');
    const events = s.events();
    expect(events.flatMap((event: any) => event.traceState ?? [])).toEqual(['ide=1']);
    const results = events.filter((event) => event.type === 'invocation_complete' && event.sessionID === s.sessionId);
    expect(results).toMatchObject([
      { traceID, span: { name: 'truerun acp', parentSpanID } },
      { span: { parentSpanID: null } },
    ]);
    for (const [code, { invocationID }] of results.entries())
      checked(
        events.filter((event) => event.invocationID === invocationID),
        code,
      );
  });
});
