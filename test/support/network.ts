// Loopback servers for what lies between a run and its model: proxies, redirects and TLS.
import { once } from 'node:events';
import http, { type RequestListener, type Server } from 'node:http';
import { type AddressInfo, connect } from 'node:net';
import { pipeline } from 'node:stream';
import { generate } from 'selfsigned';
import { onTestFinished } from 'vitest';

/** Gives the server's `127.0.0.1:PORT`, and closes it when the test ends. */
export async function listen(server: Server): Promise<string> {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `127.0.0.1:${(server.address() as AddressInfo).port}`;
}

export const serve = (listener: RequestListener) => listen(http.createServer(listener));

/** A private authority, and a certificate that it signed for 127.0.0.1. */
export async function certificates() {
  const options = { keyType: 'ec', algorithm: 'sha256' } as const;
  const ca = await generate([{ name: 'commonName', value: 'Test CA' }], {
    ...options,
    extensions: [{ name: 'basicConstraints', cA: true }],
  });
  const leaf = await generate([{ name: 'commonName', value: 'loopback' }], {
    ...options,
    ca: { key: ca.private, cert: ca.cert },
    extensions: [{ name: 'subjectAltName', altNames: [{ type: 7, ip: '127.0.0.1' }] }],
  });
  return { ca: ca.cert, tls: { key: leaf.private, cert: leaf.cert } };
}

/** A proxy that wants the login `me:secret`, and reaches nothing but 127.0.0.1. `seen` has each target's port. */
export async function proxy() {
  const seen: string[] = [];
  const admits = ({ headers }: http.IncomingMessage) => headers['proxy-authorization'] === `Basic ${btoa('me:secret')}`;
  const server = http.createServer((request, response) => {
    if (!admits(request)) return void response.writeHead(407).end();
    const { port, pathname, search } = new URL(request.url!);
    seen.push(port);
    const options = {
      host: '127.0.0.1',
      port,
      path: pathname + search,
      method: request.method,
      headers: request.headers,
    };
    const onward = http.request(options, (reply) => reply.pipe(response.writeHead(reply.statusCode!, reply.headers)));
    pipeline(request, onward, () => {});
  });
  server.on('connect', (request, socket) => {
    if (!admits(request)) return void socket.end('HTTP/1.1 407 Proxy Authentication Required\r\n\r\n');
    const port = request.url!.split(':')[1]!;
    seen.push(port);
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    pipeline(socket, connect(Number(port), '127.0.0.1'), socket, () => {});
  });
  return { address: await listen(server), seen };
}
