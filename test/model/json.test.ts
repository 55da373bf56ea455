import fc from 'fast-check';
import { expect, test } from 'vitest';
import { splitObjects } from '../../src/model/response.ts';

const tricky = fc.string({ unit: fc.constantFrom('{', '}', '}{', '"', '\\', ' ', 'a') });
const object = fc.dictionary(tricky, fc.oneof(tricky, fc.jsonValue())).map((value) => JSON.stringify(value));

test('joined objects come apart as they were', () => {
  const property = fc.property(fc.array(object, { minLength: 1 }), (objects) => {
    expect(splitObjects(objects.join(''))).toEqual(objects);
  });
  fc.assert(property, { seed: 1 });
});

test('no text is lost, and text that is more than objects stays whole', () => {
  fc.assert(
    fc.property(tricky, (text) => splitObjects(text).join('').trim() === text.trim()),
    { seed: 1, numRuns: 1000 },
  );
  for (const text of ['{}{"a":', '{}{a}', '[{},{} {}]']) expect(splitObjects(text)).toEqual([text]);
});
