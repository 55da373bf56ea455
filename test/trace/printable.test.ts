import fc from 'fast-check';
import { expect, test } from 'vitest';
import { oneLine, printable } from '../../src/util/text.ts';

test.each([
  ['plain\ttext,\n日本語 👩‍💻 שלום', 'plain\ttext,\n日本語 👩‍💻 שלום'],
  ['one\r\ntwo\rthree', 'one\ntwo\\x0dthree'],
  ['\x1b[1;31mred\x1b[0m', 'red'],
  ['\x1b]0;title\x07\x1b[2J\x9b', '\\x1b]0;title\\x07\\x1b[2J\\x9b'],
  ['a\u202eb\u2066c', 'a\\u202eb\\u2066c'],
  ['::error::x\n  ::set-output name=a::b', ':\\:error::x\n  :\\:set-output name=a::b'],
  [':\x1b[0m:stop-commands::x', ':\\:stop-commands::x'],
  ['##[error]x ##vso[task.complete]', '##\\[error]x ##vso\\[task.complete]'],
  ['std::error::Error\n::std::move\n## Title', 'std::error::Error\n::std::move\n## Title'],
])('%j is shown as %j', (text, shown) => {
  expect(printable(text)).toBe(shown);
});

test('one line is trimmed, joined and cut between characters', () => {
  expect(oneLine('  a\r\n\tb  ', 10)).toBe('a b');
  expect(oneLine('abc😀def', 5)).toBe('abc…');
});

test('no text leaves a control behind, or outgrows its line', () => {
  const pieces = fc.constantFrom('\x1b', '[', '0m', '\r', '\n', '\u202e', '\x9b', '😀', '::', 'error');
  const text = fc.string({ unit: fc.oneof(pieces, fc.string({ unit: 'binary', maxLength: 1 })) });
  const property = fc.property(text, fc.nat(30), (any, max) => {
    expect(printable(any).replace(/[\n\t]/g, '')).not.toMatch(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/u);
    expect(printable(printable(any))).toBe(printable(any));
    const line = oneLine(any, max);
    expect(line.length).toBeLessThanOrEqual(max);
    expect(line).not.toMatch(/[\p{Cc}\p{Cs}]/u);
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});
