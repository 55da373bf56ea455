import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fitContent } from '../../src/core/capture.ts';
import { Secrets } from '../../src/core/secrets.ts';

const KEY = 'sk-0123456789abcdefghijklmnop';
const secrets = new Secrets();
secrets.add(KEY);

const text = fc
  .array(fc.constantFrom('a', '"', '\\', '\n', '\u0000', '\u2028', '😀', KEY), { maxLength: 300, size: 'max' })
  .map((pieces) => pieces.join(''));
const limits = fc.integer({ min: 2, max: 3000 });

test('any value becomes JSON within the limit, with no part of a key', () => {
  const value = fc.dictionary(text, fc.oneof(text, fc.array(text), fc.jsonValue()), { maxKeys: 4 });
  const property = fc.property(value, limits, (content, limit) => {
    const fitted = fitContent('arguments', content, secrets, limit).text;
    expect(JSON.parse(fitted)).toBeTypeOf('object');
    expect(fitted.length).toBeLessThanOrEqual(limit);
    expect(fitted).not.toContain(KEY.slice(0, 6));
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});

test('the messages that are kept are the newest, in order, and only the oldest of them is shortened', () => {
  const property = fc.property(fc.array(text, { minLength: 1 }), limits, (contents, limit) => {
    const messages = contents.map((content, id) => ({ id, parts: [{ type: 'text', content }] }));
    const masked = secrets.serialize(messages).value;
    const fitted = fitContent('input', messages, secrets, limit + 500);
    const kept = JSON.parse(fitted.text);
    expect(fitted.text.length).toBeLessThanOrEqual(limit + 500);
    expect(kept[0].id).toBe(messages.length - kept.length);
    expect(kept.slice(1)).toEqual(masked.slice(kept[0].id + 1));
    expect(fitted.isCut).toBe(JSON.stringify(kept) !== JSON.stringify(masked));
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});

test('a very long list and a very deep value keep their beginnings', () => {
  const deep = JSON.parse(`${'['.repeat(2000)}${']'.repeat(2000)}`);
  const content = { deep, numbers: Array.from({ length: 200_000 }, (_, n) => n) };
  const { numbers } = JSON.parse(fitContent('arguments', content, secrets).text);
  expect(numbers.slice(0, 5000)).toEqual(content.numbers.slice(0, 5000));
});
