import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { reasons } from '../../src/protocol/reasons.ts';
import { Verifier, verify } from '../../src/trace/verify.ts';
import {
  anyRun,
  attempt,
  busy,
  compaction,
  errorFinish,
  fail,
  ndjson,
  record,
  session,
  sourceOf,
  steps,
  survive,
  tool,
} from './streams.ts';

const verified = async (work) => verify(sourceOf(await record(work)));
const success = await record(busy);
const failure = await record(session(errorFinish()));

describe('a true stream exits as its run did', () => {
  test.each(Object.entries(reasons).filter(([, { exit }]) => exit))('%s', async (reason, { exit }) => {
    const report = await verified(session(attempt({}, fail(reason, 'Try\nagain.'))));
    expect(report).toMatchObject({ state: 'whole', reason, exitCode: exit });
    expect(report.message).toContain(`failed as ${reason} (exit ${exit}): Try again.`);
  });

  test.each([
    ['a retry, a failed child and a failed compaction', busy, 0],
    ['no session', steps(), 0],
    ['bad input', fail('invalid_input'), 2],
    ['two sessions in a row', steps(session(attempt()), session(attempt())), 0],
    ['a session that only compacts', session(compaction(attempt())), 0],
    ['a cancel after the session completed', steps(session(attempt()), fail('cancelled')), 130],
    ['a tool left running', session(attempt(), async (scope) => void tool('read', {}, '', aborted)(scope)), 0],
  ])('with %s', async (_, work, exitCode) => {
    expect(await verified(work)).toMatchObject({ state: 'whole', exitCode });
  });

  test('whatever the scopes write', async () => {
    const property = fc.asyncProperty(anyRun, async (work) => {
      const events = await record(work);
      expect(await verify(sourceOf(events))).toMatchObject({ state: 'whole', exitCode: events.at(-1).exitCode });
    });
    await fc.assert(property, { seed: 1 });
  });
});

function aborted(scope) {
  return new Promise((resolve) => scope.signal.addEventListener('abort', resolve));
}

test.each([
  [session(attempt({ finish: 'error' })), 'message_complete claims success, but its message finished in error'],
  [session(attempt({ finish: 'content-filter' })), 'its message finished in content-filter'],
  [session(attempt(), survive(errorFinish())), 'its last message finished in error (model_error, line 9)'],
  [session(survive(errorFinish()), compaction(attempt())), 'session_complete claims success, but its last message'],
  [session(attempt({ finish: 'length' })), 'its last message was cut by length'],
  [session(tool('task', {}, '', session(survive(errorFinish())))), 'subagent_complete claims success'],
  [survive(session(errorFinish())), 'invocation_complete claims success, but its session finished in error'],
  [fail('tool_error'), 'which only a span below the root can have'],
])('a false verdict is refused by name: %#', async (work, message) => {
  expect(await verified(work)).toMatchObject({ exitCode: 65, message: expect.stringContaining(message) });
});

function changed(events, type, path, value) {
  const copy = structuredClone(events);
  const line = copy.findIndex((event) => event.type === type) + 1;
  const keys = path.split('/');
  const last = keys.pop();
  keys.reduce((object, key) => object[key], copy[line - 1])[last] = value;
  return { copy, line };
}

test.each(
  [
    [success, 'step_start', 'seq', 9, 'seq 9 where 2 is due'],
    [success, 'step_start', 'traceID', 'a'.repeat(32), 'traceID'],
    [success, 'step_start', 'sessionID', 'other', 'sessionID'],
    [success, 'step_start', 'spanID', success[1].spanID, 'a second time'],
    [success, 'tool_start', 'spanID', success[2].spanID, 'a second time'],
    [success, 'step_start', 'span/parentSpanID', 'a'.repeat(16), 'not an open span'],
    [success, 'step_start', 'span/parentSpanID', success[0].spanID, 'cannot start directly under'],
    [success, 'step_start', 'span/startTimeUnixNano', '1', 'starts before its parent'],
    [success, 'text', 'spanID', success[2].spanID, 'which has ended'],
    [success, 'tool_use', 'spanID', success[1].spanID, 'cannot end the span'],
    [success, 'tool_use', 'span/name', 'other', 'span.name'],
    [success, 'tool_use', 'span/endTimeUnixNano', '1', 'end time before'],
    [success, 'tool_use', 'durationMs', 1e9, 'durationMs'],
    [success, 'tool_use', 'part/state/status', 'error', 'part.state.status'],
    [success, 'message_complete', 'status', 'aborted', 'status "aborted"'],
    [success, 'message_complete', 'span/status', 'OK', 'span.status'],
    [success, 'message_complete', 'usage/inputTokens', 0, 'usage.status "missing"'],
    [success, 'message_complete', 'usageStatus', 'reported', 'usageStatus'],
    [success, 'message_complete', 'span/attributes/gen_ai.usage.input_tokens', 0, 'gen_ai.usage.input_tokens'],
    [success, 'session_complete', 'usage/outputTokens', 1, 'the sum of the spans inside it'],
    [success, 'session_complete', 'usage/costUSD', 0.00501, 'usage.costUSD'],
    [success, 'session_complete', 'span/attributes/truerun.usage.calls', 1, 'truerun.usage.calls'],
    [success, 'session_complete', 'span/attributes/truerun.terminal_reason', 'auth', 'truerun.terminal_reason'],
    [success, 'session_complete', 'error', 'It broke.', 'has an error'],
    [success, 'invocation_complete', 'exitCode', 1, 'exitCode 1'],
    [success, 'invocation_complete', 'retryable', true, 'retryable'],
    [success, 'invocation_complete', 'denials', 0, 'denials 0'],
    [success, 'invocation_complete', 'sideEffects', false, 'sideEffects false'],
    [failure, 'invocation_complete', 'exitCode', 0, 'claims success'],
    [failure, 'invocation_complete', 'span/attributes/process.exit.code', 0, 'process.exit.code'],
    [failure, 'invocation_complete', 'span/attributes/error.type', undefined, 'error.type absent'],
    [failure, 'message_complete', 'tokens/total', 1, 'tokens.total'],
  ].map(([events, ...rest]) => [...rest, events]),
)('%s cannot change its %s', async (type, path, value, message, events) => {
  const { copy, line } = changed(events, type, path, value);
  expect(await verify(sourceOf(copy))).toMatchObject({ exitCode: 65, line, message: expect.stringContaining(message) });
});

test('session_error must give the kind of failure that its session ends with', async () => {
  const { copy } = changed(failure, 'session_error', 'reason', 'auth');
  expect((await verify(sourceOf(copy))).message).toContain('session_error.reason before it "auth"');
});

test('no line can be dropped or repeated unnoticed', async () => {
  for (const [index, event] of success.entries()) {
    const dropped = await verify(sourceOf(success.toSpliced(index, 1)));
    expect(dropped.exitCode).toBe(event === success.at(-1) ? 75 : 65);
    expect(await verify(sourceOf(success.toSpliced(index, 0, event)))).toMatchObject({ exitCode: 65, line: index + 2 });
  }
});

test('nor a line of a span, even when the rest are numbered again', async () => {
  for (const events of [success, failure]) {
    for (const [index, { type }] of events.slice(0, -1).entries()) {
      const rest = events.toSpliced(index, 1).map((event, seq) => ({ ...event, seq }));
      expect((await verify(sourceOf(rest))).state, type).toBe(type === 'text' ? 'whole' : 'damaged');
    }
  }
});

test.each(['', '\ufeff\r\n\r\n'])('an empty file is no success: %j', async (text) => {
  expect(await verify(sourceOf(text))).toMatchObject({ exitCode: 75, message: expect.stringContaining('is empty') });
});

describe('several invocations', () => {
  test('may be interleaved, and the first to start of those that failed decides', async () => {
    const streams = [success, await record(session(attempt(), fail('deadline'))), failure];
    const mixed = streams.flat().toSorted((a, b) => a.seq - b.seq);
    expect(await verify(sourceOf(mixed))).toMatchObject({ state: 'whole', exitCode: 4, invocations: 3 });
  });

  test('stop short when one does, even within its first line', async () => {
    expect(await verify(sourceOf([...failure.slice(0, 3), ...success]))).toMatchObject({ exitCode: 75 });
    expect(await verify(sourceOf(`${ndjson(success)}{"type":"invo`))).toMatchObject({ exitCode: 75 });
  });
});

test('a verifier can be asked again as lines arrive', () => {
  const verifier = new Verifier();
  const codes = failure.map((event) => (verifier.add(event), verifier.finish().exitCode));
  expect(codes).toEqual([...failure.slice(1).map(() => 75), 1]);
});
