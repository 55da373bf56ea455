import { expect, test } from 'vitest';
import { proxyFor } from '../../src/net/proxy.ts';

const remote = 'http://proxy.example.com:3128';

test.for(['localhost', 'models.localhost', '127.0.0.1', '127.1.2.3', '[::1]', '0.0.0.0'])(
  'a request for %s never goes to a proxy on another machine',
  (host) => {
    const url = new URL(`http://${host}:11434/api/chat`);
    expect(proxyFor(url, { HTTP_PROXY: remote })).toBe('');
    expect(proxyFor(url, { HTTP_PROXY: 'localhost:8080' })).toBe('http://localhost:8080');
  },
);

test.for(['127.0.0.1.example.com', 'localhost.example.com', '10.0.0.1'])('a request for %s is proxied', (host) => {
  expect(proxyFor(new URL(`http://${host}`), { HTTP_PROXY: remote })).toBe(remote);
});
