import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { createDeferred } from '../../../util/deferred.ts';

/** Where the browser returns to at the end of a login. */
export interface LoginCallback {
  url: string;
  /** The authorization server hands this back, which tells our login from any other. */
  state: string;
  /** The query of the address that the browser was sent back to. */
  answer: Promise<URLSearchParams>;
  /** Takes such an address, and says whether it belongs to this login. */
  accept: (address: string) => boolean;
  close: () => void;
}

/** Listens on loopback. Port 0 picks a free one. */
export async function listenForCallback(port: number): Promise<LoginCallback> {
  const state = randomUUID();
  const { promise: answer, resolve } = createDeferred<URLSearchParams>();
  const accept = (address: string): boolean => {
    const query = URL.parse(address, 'http://localhost')?.searchParams;
    if (query?.get('state') !== state) return false;
    resolve(query);
    return true;
  };
  const server = createServer((request, response) => {
    const isOurs = accept(request.url!);
    response.writeHead(isOurs ? 200 : 400, { 'content-type': 'text/plain; charset=utf-8', connection: 'close' });
    response.end(
      isOurs ? 'You can close this page and return to truerun.' : 'This is not the login that truerun started.',
    );
  });
  await once(server.listen(port, '127.0.0.1'), 'listening');
  const url = `http://localhost:${(server.address() as AddressInfo).port}/callback`;
  return { url, state, answer, accept, close: () => void server.close() };
}
