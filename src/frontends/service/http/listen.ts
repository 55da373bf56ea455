import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { getRequestListener } from '@hono/node-server';
import { Failure } from '../../../protocol/failure.ts';
import { errorMessage } from '../../../util/errors.ts';
import type { App } from './context.ts';
import { problem } from './problem.ts';

/** Longer than a load balancer's usual minute, so that it never reuses a connection just as we close it. */
const KEEP_ALIVE_MS = 75_000;
/** At shutdown, how long readers get to take the last lines. */
const LAST_READ_MS = 1000;

export interface ListenAddress {
  host: string;
  port: number;
}

export interface Listener {
  url: string;
  close(): Promise<void>;
}

/**
 * Takes the port and then calls `start`, so that no run starts in a process that then cannot listen. Requests wait until
 * `start` has finished.
 */
export async function listen(
  app: App,
  { host, port }: ListenAddress,
  start?: () => Promise<unknown>,
): Promise<Listener> {
  const listener = getRequestListener((request) => started.then(() => app.fetch(request)), {
    errorHandler: () => problem(400, 'The request is not valid HTTP.'),
  });
  const server = createServer({ keepAliveTimeout: KEEP_ALIVE_MS, keepAlive: true }, listener).listen(port, host);
  const started = once(server, 'listening').then(start, (error: unknown) => {
    throw new Failure('setup_failed', `Cannot listen: ${errorMessage(error)}. Give another --port or --host.`);
  });
  await started;
  return {
    url: `http://${host.includes(':') ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`,
    async close() {
      const idle = setInterval(() => server.closeIdleConnections(), 10);
      const late = setTimeout(() => server.closeAllConnections(), LAST_READ_MS);
      await once(server.close(), 'close');
      clearInterval(idle);
      clearTimeout(late);
    },
  };
}
