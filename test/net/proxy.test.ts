import fc from 'fast-check';
import { expect, test } from 'vitest';
import { findProxy } from '../../src/net/proxy.ts';

const HTTPS_PROXY = 'http://proxy.test:3128';

test.for([
  ['*', 'a.test', true],
  ['a.test', 'llm.a.test', true],
  ['b.test, .A.test', 'a.test', true],
  ['*.a.test', 'llm.a.test', true],
  ['a.test', 'extra.test', false],
  ['a.test:443', 'a.test', true],
  ['a.test:443', 'a.test:8443', false],
  ['fd00::1', '[fd00::1]:8443', true],
  ['10.0.0.0/8', '10.1.2.3', true],
  ['10.0.0.0/24', '10.1.2.3', false],
  ['10.0.0.0/8', 'a.test', false],
  [',', 'a.test.', false],
] as const)('NO_PROXY=%s exempts %s: %s', ([NO_PROXY, host, exempt]) => {
  expect(findProxy(new URL(`https://${host}`), { HTTPS_PROXY, NO_PROXY })).toBe(exempt ? '' : HTTPS_PROXY);
});

test('each scheme has its own variable, and ALL_PROXY stands in for both', () => {
  expect(findProxy(new URL('http://a.test'), { HTTPS_PROXY })).toBe('');
  expect(findProxy(new URL('http://a.test'), { HTTPS_PROXY, all_proxy: 'other.test:1' })).toBe('http://other.test:1');
});

test('no NO_PROXY is an error', () => {
  const lists = fc.string({ unit: fc.constantFrom(...'0 1 33 999 . / : , * [ a 10.0.0.1'.split(' ')) });
  const answers = (NO_PROXY: string) => findProxy(new URL('https://10.0.0.1'), { HTTPS_PROXY, NO_PROXY });
  fc.assert(
    fc.property(lists, (list) => ['', HTTPS_PROXY].includes(answers(list))),
    { seed: 1, numRuns: 1000 },
  );
});

test.for(['localhost', 'models.localhost', '127.0.0.1', '127.1.2.3', '[::1]', '0.0.0.0'])(
  'a request for %s never goes to a proxy on another machine',
  (host) => {
    const url = new URL(`http://${host}:11434/api/chat`);
    expect(findProxy(url, { HTTP_PROXY: HTTPS_PROXY })).toBe('');
    expect(findProxy(url, { HTTP_PROXY: 'localhost:8080' })).toBe('http://localhost:8080');
  },
);

test.for(['127.0.0.1.example.com', 'localhost.example.com', '10.0.0.1'])('a request for %s is proxied', (host) => {
  expect(findProxy(new URL(`http://${host}`), { HTTP_PROXY: HTTPS_PROXY })).toBe(HTTPS_PROXY);
});
