import fc from 'fast-check';
import { expect, test } from 'vitest';
import { proxyFor } from '../../src/net/proxy.ts';

const HTTPS_PROXY = 'http://proxy.test:3128';

test.for([
  ['*', 'a.test', true],
  ['a.test', 'llm.a.test', true],
  ['b.test, .A.test', 'a.test', true],
  ['*.a.test', 'llm.a.test', true],
  ['a.test', 'extra.test', false],
  ['a.test:443', 'a.test', true],
  ['a.test:443', 'a.test:8443', false],
  ['::1', '[::1]:8443', true],
  ['127.0.0.0/8', '127.1.2.3', true],
  ['127.0.0.0/24', '127.1.2.3', false],
  ['127.0.0.0/8', 'a.test', false],
  [',', 'a.test.', false],
] as const)('NO_PROXY=%s exempts %s: %s', ([NO_PROXY, host, exempt]) => {
  expect(proxyFor(new URL(`https://${host}`), { HTTPS_PROXY, NO_PROXY })).toBe(exempt ? '' : HTTPS_PROXY);
});

test('each scheme has its own variable, and ALL_PROXY stands in for both', () => {
  expect(proxyFor(new URL('http://a.test'), { HTTPS_PROXY })).toBe('');
  expect(proxyFor(new URL('http://a.test'), { HTTPS_PROXY, all_proxy: 'other.test:1' })).toBe('http://other.test:1');
});

test('no NO_PROXY is an error', () => {
  const lists = fc.string({ unit: fc.constantFrom(...'0 1 33 999 . / : , * [ a 127.0.0.1'.split(' ')) });
  const answers = (NO_PROXY: string) => proxyFor(new URL('https://127.0.0.1'), { HTTPS_PROXY, NO_PROXY });
  fc.assert(
    fc.property(lists, (list) => ['', HTTPS_PROXY].includes(answers(list))),
    { seed: 1, numRuns: 1000 },
  );
});
