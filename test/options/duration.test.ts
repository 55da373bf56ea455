import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseDuration } from '../../src/options/duration.ts';
import { Failure } from '../../src/protocol/failure.ts';

test.each([
  ['500ms', 500],
  ['90s', 90_000],
  ['1.1s', 1100],
  [' 10m ', 600_000],
  ['1h', 3_600_000],
  ['0', 0],
  ['0.1ms', 1],
  [250, 250],
])('%j is %i ms', (value, ms) => expect(parseDuration(value, '--timeout')).toBe(ms));

test.each([
  ['30', '--timeout needs a unit: write 30s or 30ms.'],
  ['25d', 'too long'],
  [Infinity, 'too long'],
  ...['', 'soon', '-5', '-5s', '1h30m', '1,5s', NaN, -1].map((value) => [value, 'such as 500ms']),
])('%j is refused', (value, message) => expect(() => parseDuration(value, '--timeout')).toThrow(message));

test('any input gives a wait that a timer can hold, or invalid_input', () => {
  const nearly = fc.stringMatching(/^[-+ ]?[0-9.e]{0,12} ?(ms|s|m|h|d|y|)$/);
  fc.assert(
    fc.property(fc.oneof(fc.string(), nearly, fc.double()), (value) => {
      try {
        const ms = parseDuration(value, 'it');
        return Number.isInteger(ms) && ms >= 0 && ms < 2 ** 31;
      } catch (error) {
        return error instanceof Failure && error.reason === 'invalid_input';
      }
    }),
    { seed: 1, numRuns: 3000 },
  );
});
