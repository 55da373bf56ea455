// An uncaught error ends the whole process, so the requests are made in a process of their own.
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { request } from '../../src/net/http.ts';

async function serve() {
  const server = createServer(({ url }, response) => {
    if (url === '/whole') response.end('all of it');
    if (url === '/half') response.write('half of it');
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return { server, url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
}

const CLIENT = `
const { request } = await import(${JSON.stringify(new URL('../../src/net/http.ts', import.meta.url).href)});
for (let ticks = 0; ticks < 4; ticks++) {
  const controller = new AbortController();
  const { body } = await request(process.argv[1], { signal: controller.signal });
  await new Promise((resolve) => setTimeout(resolve, 20));
  await body.on('error', () => {})[Symbol.asyncIterator]().next();
  for (let tick = 0; tick < ticks; tick++) await new Promise(process.nextTick);
  controller.abort();
}
console.log(await (await import('node:stream/consumers')).text((await request(process.argv[1], {})).body));`;

test('an abort just after the last chunk of a body does no harm', async () => {
  const { url } = await serve();
  const args = ['--import', 'tsx', '--input-type=module', '-e', CLIENT, `${url}/whole`];
  expect((await promisify(execFile)(process.execPath, args)).stdout).toBe('all of it\n');
});

test('an abort fails the request or its body with the cause, and closes the connection', async () => {
  const { server, url } = await serve();
  const cause = new Error('Stopped');
  await expect(request(`${url}/whole`, { signal: AbortSignal.abort(cause) })).rejects.toBe(cause);
  for (const path of ['silent', 'half']) {
    const controller = new AbortController();
    const pending = request(`${url}/${path}`, { signal: controller.signal });
    const [, response] = await once(server, 'request');
    const reading = path === 'half' ? (await pending).body.toArray() : pending;
    const closed = once(response, 'close');
    controller.abort(cause);
    await expect(reading).rejects.toBe(cause);
    await closed;
  }
});
