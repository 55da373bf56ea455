import fc from 'fast-check';
import { expect, test } from 'vitest';
import { buildHistory } from '../../src/session/history.ts';
import type { SessionEntry, Message, MessageEntry } from '../../src/session/session.ts';

const entry = (id: string, message: Message): MessageEntry => ({ type: 'message', id, message });
const user = (text: string, synthetic = false) => ({
  ...entry(text, { role: 'user', content: [{ type: 'text', text }] }),
  synthetic,
});
const calls = (...ids: string[]) =>
  entry(ids.join(''), {
    role: 'assistant',
    content: ids.map((id) => ({ type: 'tool-call', toolCallId: id, toolName: 't', input: {} })),
  });
const result = (id: string, value = id) =>
  entry(`result ${id}`, {
    role: 'tool',
    content: [{ type: 'tool-result', toolCallId: id, toolName: 't', output: { type: 'text', value } }],
  });
const summary = (text: string, keepFrom: string | null): SessionEntry => ({
  type: 'summary',
  id: text,
  text,
  keepFrom,
});

test("results follow their calls in the calls' order, and a missing one is called interrupted", () => {
  const turn = calls('a', 'b', 'c');
  const history = buildHistory([turn, result('c'), user('news', true), result('a'), calls('a'), result('a', 'again')]);
  expect(history.map(({ role }) => role)).toEqual(['assistant', 'tool', 'user', 'assistant', 'tool']);
  expect(history[0]).toBe(turn.message);
  expect(history[1]!.content).toMatchObject([
    { output: { value: 'a' } },
    { toolCallId: 'b', output: { type: 'error-text', value: expect.stringContaining('interrupted, outcome unknown') } },
    { output: { value: 'c' } },
  ]);
  expect(history[4]!.content).toMatchObject([{ output: { value: 'again' } }]);
});

test("the last summary stands for what it covers, with the user's first and latest words", () => {
  const covered = [user('TASK'), summary('OLD', null), user('MIDDLE'), user('LATEST'), user('NUDGE', true)];
  const [recap, ...rest] = buildHistory([...covered, calls('a'), result('a'), summary('NEW', 'a'), user('NEXT')]);
  expect(JSON.stringify(recap).match(/[A-Z]{3,}/g)).toEqual(['TASK', 'LATEST', 'NEW']);
  expect(rest).toEqual([calls('a'), result('a'), user('NEXT')].map(({ message }) => message));
  expect(
    JSON.stringify(buildHistory([user('TASK'), calls('a'), summary('ALL', null)])).match(/[A-Z]{3,}|assistant/g),
  ).toEqual(['TASK', 'ALL']);
});

test('whatever was stored, calls and results pair up, no message is empty, and the entries are untouched', () => {
  const id = fc.constantFrom('a', 'b', 'c');
  const anyEntry = fc.oneof(
    id.map((text) => user(text)),
    fc.uniqueArray(id).map((ids) => calls(...ids)),
    id.map((name) => result(name)),
    fc.constantFrom(null, 'a', 'ab', 'result a', 'nowhere').map((from) => summary('s', from)),
  );
  const idsIn = (message: Message | undefined, type: string) =>
    message?.content.flatMap((part) => (part.type === type && 'toolCallId' in part ? part.toolCallId : [])) ?? [];
  fc.assert(
    fc.property(fc.array(anyEntry, { maxLength: 20, size: 'max' }), (entries) => {
      const before = structuredClone(entries);
      const history = buildHistory(entries);
      for (let at = 0; at <= history.length; at++) {
        expect(idsIn(history[at], 'tool-result')).toEqual(idsIn(history[at - 1], 'tool-call'));
        expect(history[at]?.content).not.toEqual([]);
      }
      expect(entries).toEqual(before);
    }),
    { seed: 1, numRuns: 300 },
  );
});
