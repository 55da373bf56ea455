import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Failure } from '../../src/protocol/failure.ts';
import { seal } from '../../src/trace/seal.ts';
import { verify } from '../../src/trace/verify.ts';
import { anyRun, attempt, busy, errorFinish, record, session, sourceOf, tool } from './streams.ts';

const lost = new Failure('lost', 'The worker died.');
const cancelled = new Failure('cancelled', 'It was cancelled.');
const fallback = { invocationID: 'inv_1', command: 'serve' };

async function expectEveryPrefixToSeal(events, failure, exitCode) {
  for (let length = 0; length < events.length; length++) {
    const prefix = events.slice(0, length);
    const report = await verify(sourceOf([...prefix, ...seal(prefix, failure, fallback)]));
    expect(report, report.message).toMatchObject({ state: 'whole', exitCode, reason: failure.reason });
  }
}

test('every prefix of a stream verifies once it is sealed', async () => {
  await expectEveryPrefixToSeal(await record(busy), cancelled, 130);
  const property = fc.asyncProperty(anyRun, async (work) => expectEveryPrefixToSeal(await record(work), lost, 75));
  await fc.assert(property, { seed: 1, numRuns: 40 });
});

test('open spans end deepest first, and an open attempt has unknown usage', async () => {
  const events = await record(session(attempt(), tool('task', {}, '', session(attempt()))));
  const prefix = events.slice(0, events.findLastIndex(({ type }) => type === 'step_start') + 1);
  expect(seal(prefix, lost, fallback)).toMatchObject([
    { type: 'step_finish' },
    { type: 'subagent_message_complete', modelID: 'demo', agent: 'explore', usageStatus: 'missing', tokens: null },
    { type: 'error' },
    { type: 'subagent_complete', error: 'The worker died.' },
    { type: 'tool_use', sequenceNum: 1, part: { tool: 'task' } },
    { type: 'error' },
    { type: 'session_error' },
    { type: 'session_complete' },
    { type: 'invocation_complete', retryable: true, sideEffects: true, usage: { status: 'partial', inputTokens: 100 } },
  ]);
});

test('a session that had begun to tell of its failure keeps that reason', async () => {
  const events = await record(session(errorFinish()));
  expect(seal(events.slice(0, -3), lost, fallback)).toMatchObject([
    { type: 'session_error', reason: 'provider' },
    { type: 'session_complete', terminalReason: 'model_error' },
    { type: 'invocation_error', message: 'The worker died.' },
    { type: 'invocation_complete', terminalReason: 'lost' },
  ]);
});

test("a run that never started gets a stream in its caller's trace, with no side effects", () => {
  const [traceID, parentSpanID] = ['a'.repeat(32), 'b'.repeat(16)];
  expect(seal([], cancelled, { ...fallback, traceparent: `00-${traceID}-${parentSpanID}-01` })).toMatchObject([
    { type: 'invocation_start', invocationID: 'inv_1', traceID, span: { name: 'truerun serve', parentSpanID } },
    { type: 'invocation_error' },
    { type: 'invocation_complete', exitCode: 130, sideEffects: false, usage: { status: 'none' } },
  ]);
});

test('a whole stream is left alone', async () => {
  expect(seal(await record(busy), lost, fallback)).toEqual([]);
});
