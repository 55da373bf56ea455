// The fault that this product exists to prevent: a turn that ends in an error finish, throws nothing, and exits 0.
import { expect, test } from 'vitest';
import { framesFor, wires } from '../support/model-server.ts';
import { sandbox } from '../support/sandbox.ts';
import { play } from '../support/truerun.ts';

const read = { calls: [{ name: 'read', input: { filePath: 'a.txt' } }], usage: { input: 100, output: 10 } };

test('an error finish after a file read fails the run, and every line agrees', async () => {
  const failing = { reasoning: 'Next, the fix.', finish: 'error', usage: { input: 200, output: 20 } } as const;
  const { code, all, result, requests } = await play('google', [read, failing], [], {
    box: sandbox({ 'a.txt': 'alpha' }),
  });

  expect(code).toBe(1);
  expect(requests).toHaveLength(2);
  expect(result.error?.message).toBe(
    'The turn of google/mock-model ended with the finish reason "MALFORMED_FUNCTION_CALL". Run it again, or try another model.',
  );
  const ids = {
    invocationID: result.invocationID,
    traceID: result.traceID,
    sessionID: all('session_start')[0]!.sessionID,
  };
  const failed = { ...ids, status: 'error', terminalReason: 'model_error' };
  expect(all('message_complete')).toMatchObject([{ status: 'completed' }, { ...failed, finish: 'error' }]);
  expect(all('session_error')).toMatchObject([{ ...ids, reason: 'provider', code: 'MALFORMED_FUNCTION_CALL' }]);
  expect(all('session_complete')).toMatchObject([failed]);
  expect(all('invocation_complete')).toMatchObject([{ ...failed, text: '', retryable: false }]);
  expect(all('invocation_error')).toEqual([]);
  expect(all('tool_use')).toMatchObject([
    { part: { tool: 'read', state: { status: 'completed', output: '1\talpha' } } },
  ]);
  expect(result.usage).toMatchObject({ status: 'reported', inputTokens: 300, outputTokens: 30, calls: 2 });
});

test.each(wires)('on %s, a stop with no text is a success, also straight after a tool result', async (wire) => {
  for (const turns of [[{}], [read, {}]]) {
    const { code, result } = await play(wire, turns, [], { box: sandbox({ 'a.txt': 'alpha' }) });
    expect({ code, text: result.text, calls: result.usage.calls }).toEqual({
      code: 0,
      text: '',
      calls: turns.length + 1,
    });
  }
});

test.each(wires)('on %s, a damaged field name does not pass for a line to skip', async (wire) => {
  const turn = { text: ['One ', 'piece ', 'missing'] };
  const body = framesFor(wire, turn, 0).join('');
  const corruptAt = body.lastIndexOf('data:', body.indexOf('piece'));
  const { result } = await play(wire, [{ ...turn, corruptAt }], ['--max-retries', '0']);
  expect(result).toMatchObject({ terminalReason: 'stream_incomplete', text: '' });
});
