import { expect, test } from 'vitest';
import { type Turn, wires } from '../support/model-server.ts';
import { serveModel } from '../support/truerun.ts';
import { call, config, done, survivors } from '../support/turns.ts';
import { playWrapped, scripted, startWrap } from '../support/wrap.ts';

const look = call('look');
/** A program that never ends by itself. Each result is new unless `output` says otherwise. */
const endless = (more = {}) => [{}, { answer: ['call_N_0'], output: 'seen N', times: 50, ...more }, { sleep: 60_000 }];

test.for(wires)('no call goes upstream once the tokens are spent, on %s', async (wire) => {
  // The program asks again the moment that it has a reply.
  const { result, requests, box } = await playWrapped(wire, [look], endless(), ['--max-total-tokens', '45']);
  expect(result).toMatchObject({ terminalReason: 'budget_limit', agentExitCode: 143 });
  expect(requests).toHaveLength(3);
  expect(survivors(box)).toEqual([]);
});

test('a program that leaves at the finish, before the usage, is still held to its budget', async () => {
  const steps = endless({ leaveAt: '"finish_reason":"tool_calls"' });
  const { result, requests } = await playWrapped('openai-compatible', [{ ...look, gapMs: 30 }], steps, [
    '--max-total-tokens',
    '45',
  ]);
  expect(result).toMatchObject({ terminalReason: 'budget_limit', usage: { inputTokens: 30 } });
  expect(requests).toHaveLength(3);
});

test('side calls count towards the cost', async () => {
  const env = config({ provider: { anthropic: { models: { 'mock-model': { cost: { input: 1e5, output: 0 } } } } } });
  const steps = [{}, { chat: 'Title', tools: [], times: 50 }, { sleep: 60_000 }];
  const { result, requests } = await playWrapped('anthropic', [done], steps, ['--max-cost', '2.5'], { env });
  expect(result).toMatchObject({ terminalReason: 'budget_limit', usage: { costUSD: 3 } });
  expect(requests).toHaveLength(3);
});

test('side calls that are dropped before their usage cannot go on for ever under a budget', async () => {
  const steps = [{}, { chat: 'Title', tools: [], times: 50, leaveAt: 'Half' }, { sleep: 60_000 }];
  const flags = ['--max-total-tokens', '1000', '--max-retries', '1'];
  const { result, requests } = await playWrapped('openai', [done, { text: 'Half', end: 'hang' }], steps, flags);
  expect(result.terminalReason).toBe('budget_limit');
  expect(requests.length).toBeLessThan(6);
});

test.for<[string, string, Turn[], object[], string[], number]>([
  ['a model with no price', 'invalid_input', [look], endless(), ['--max-cost', '1'], 0],
  ['unknown usage', 'budget_limit', [{ ...look, usage: null }], endless(), ['--max-total-tokens', '1000'], 1],
  ['--max-turns', 'turn_limit', [look], endless(), ['--max-turns', '3'], 3],
  ['--max-repeats', 'loop_detected', [look], endless({ output: 'same' }), ['--max-repeats', '4'], 4],
  ['--max-retries', 'rate_limit', [{ status: 429 }], endless({ answer: [] }), ['--max-retries', '2'], 3],
  [
    'cuts in a row',
    'output_limit',
    [{ text: 'More', finish: 'length' }],
    endless({ answer: [] }),
    ['--max-retries', '2'],
    3,
  ],
  ['silence in a reply', 'idle_timeout', [{ text: 'Half', end: 'hang' }], endless(), ['--idle-timeout', '1s'], 1],
  ['silence before a reply', 'idle_timeout', [{ end: 'no-headers' }], endless(), ['--idle-timeout', '1s'], 1],
])('%s stops the program as %s', async ([, reason, turns, steps, flags, calls]) => {
  const { result, requests, box } = await playWrapped('anthropic', turns, steps, flags);
  expect(result.terminalReason).toBe(reason);
  expect(requests).toHaveLength(calls);
  expect(survivors(box)).toEqual([]);
});

test('a retry uses no turn', async () => {
  const { result } = await playWrapped('anthropic', [{ status: 500 }, done], [{ times: 2 }], ['--max-turns', '1']);
  expect(result.exitCode).toBe(0);
});

test('--timeout stops a program that makes no call', async () => {
  const { result, box } = await playWrapped('anthropic', [done], [{ sleep: 60_000 }], ['--timeout', '1s']);
  expect(result.terminalReason).toBe('deadline');
  expect(survivors(box)).toEqual([]);
});

test('a signal ends the open spans and the program, even one that ignores it', async () => {
  const server = await serveModel('anthropic', [look]);
  const steps = [{ wire: 'anthropic' }, { shell: "trap '' TERM; echo waiting; sleep 60" }];
  const started = startWrap([], scripted(steps), { env: server.env });
  await Promise.all([started.sees('waiting', 'stderr'), started.sees('tool_start')]);
  started.child.kill('SIGTERM');
  const { result, all, box } = await started.ended();
  expect(result.terminalReason).toBe('terminated');
  expect(all('tool_use')).toMatchObject([{ terminalReason: 'terminated' }]);
  expect(survivors(box)).toEqual([]);
});

test('an upstream that is down is provider_unavailable, and the program is told', async () => {
  const server = await serveModel('anthropic', []);
  await server.close();
  const { result, replies } = await startWrap([], scripted([{ wire: 'anthropic' }]), { env: server.env }).ended();
  expect(result.terminalReason).toBe('provider_unavailable');
  expect(replies).toMatchObject([{ status: 502 }]);
});
