// Each request to a model holds the whole history, so a long run cannot afford to keep the bodies that it has sent.
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';

const CLIENT = `
const { request } = await import(${JSON.stringify(new URL('../../src/net/http.ts', import.meta.url).href)});
const sent = new WeakRef(Buffer.alloc(100_000));
const response = await request(process.argv[1], { method: 'POST', body: sent.deref() });
await new Promise(setImmediate);
gc();
console.log(response.status, sent.deref() ? 'kept' : 'freed');
response.body.destroy();`;

test('a response that is still being read does not keep the body of its request', async () => {
  const server = createServer((request, response) => request.resume().on('end', () => response.write('so far')));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const flags = ['--expose-gc', '--import', 'tsx', '--input-type=module'];
  expect((await promisify(execFile)(process.execPath, [...flags, '-e', CLIENT, url])).stdout).toBe('200 freed\n');
});
