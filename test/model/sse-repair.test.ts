import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseRetryDelay } from '../../src/model/errors.ts';
import { dialects } from '../../src/model/providers/index.ts';
import { SseRepair } from '../../src/model/transport.ts';

const field = fc.constantFrom('type', 'usage', 'message', 'response', 'choices', 'finish_reason', 'error');
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom(null, '', 0, 'message_start', 'message_delta', 'Grüße 🌍'),
    fc.array(tie('value'), { maxLength: 2 }),
    fc.dictionary(field, tie('value')),
  ),
}));
const line = fc.oneof(
  value.map((event) => `data: ${JSON.stringify(event)}`),
  fc.string({ unit: 'grapheme' }),
);

test('any events are repaired the same way wherever the stream is split, and none is lost', () => {
  const property = fc.property(fc.array(line), fc.integer({ min: 1, max: 40 }), (lines, size) => {
    const bytes = Buffer.from(lines.map((text) => `${text}\n`).join(''));
    const repair = new SseRepair(dialects);
    const pieces = [];
    for (let at = 0; at < bytes.length; at += size) pieces.push(repair.push(bytes.subarray(at, at + size)));
    const whole = new SseRepair(dialects).push(bytes).toString();
    expect(Buffer.concat(pieces).toString()).toBe(whole);
    expect(whole.split('\n')).toHaveLength(lines.length + 1);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test('any hint to wait gives a wait that a timer can take, or none', () => {
  const hint = fc.oneof(fc.string(), fc.double().map(String), fc.date().map(String));
  const headers = fc.dictionary(fc.constantFrom('retry-after', 'retry-after-ms', 'date'), hint);
  fc.assert(
    fc.property(headers, hint, (given, text) => (parseRetryDelay(given, `try again in ${text}s`) ?? 0) >= 0),
    { seed: 1, numRuns: 500 },
  );
});
