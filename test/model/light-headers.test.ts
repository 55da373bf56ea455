import fc from 'fast-check';
import { expect, test } from 'vitest';
import { LightHeaders } from '../../src/model/light-headers.ts';

const name = fc.constantFrom('user-agent', 'User-Agent', 'x-api-key', 'X-API-KEY', 'accept');
const value = fc.string();
const change = fc.tuple(fc.constantFrom('set', 'append', 'delete'), name, value);
const init = fc.oneof(fc.array(fc.tuple(name, value)), fc.dictionary(name, value));

test('it holds what the real Headers holds after the same changes', () => {
  const property = fc.property(init, fc.array(change), name, (initial, changes, asked) => {
    const [light, real] = [new LightHeaders(initial), new Headers(initial)].map((headers) => {
      for (const [method, ...pair] of changes) headers[method](...pair);
      const visited: Record<string, string> = {};
      headers.forEach((text, key) => (visited[key] = text));
      return { visited, all: Object.fromEntries(headers), got: headers.get(asked), has: headers.has(asked) };
    });
    expect(light).toEqual(real);
  });
  fc.assert(property, { seed: 1 });
});

test('it recognises a real Headers, and each can be made from the other', () => {
  const light = new LightHeaders(new Headers({ Accept: 'text/plain' }));
  expect([light, new Headers(), {}, [], null].map((each) => each instanceof LightHeaders)).toEqual([
    true,
    true,
    false,
    false,
    false,
  ]);
  expect(new Headers(light as never).get('accept')).toBe('text/plain');
});
