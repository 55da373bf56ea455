// A config with tenants, a client for each of them, and a receiver for their callbacks.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer, type OutgoingHttpHeaders } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { Webhook } from 'standardwebhooks';
import { onTestFinished } from 'vitest';
import type { Sandbox } from './sandbox.ts';
import { clientOf } from './service.ts';

export const tokenOf = (name: string) => `${name}-5f1d7c09a3e8b642`;
export const secretOf = (name: string) =>
  `whsec_${Buffer.from(`${name} signs with this`.padEnd(32)).toString('base64')}`;

/** Writes the config beside the workspace, and gives the flag that names it. Each tenant gets its own token. */
export function writeTenants(box: Pick<Sandbox, 'root'>, tenants: Record<string, object>, rest = {}) {
  const entries = Object.entries(tenants).map(([name, tenant]) => [name, { token: tokenOf(name), ...tenant }]);
  const file = join(box.root, 'service.json');
  writeFileSync(file, JSON.stringify({ tenants: Object.fromEntries(entries), ...rest }));
  return ['--config', file];
}

/** A client with a tenant's token, or with no name the operator's. */
export function clientFor({ url }: { url: string }, name?: string) {
  const client = clientOf(url, name && tokenOf(name));
  const json = async (path: string): Promise<any> => (await client.api(path)).json();
  const send = (path: string, body?: object) =>
    client.api(path, { method: 'POST', body: JSON.stringify(body), headers: { 'content-type': 'application/json' } });
  const listIds = async (query = '') => (await json(`/v1/runs?${query}`)).runs.map(({ id }) => id);
  /** The message of a 400. Any other status comes back as a number. */
  const refusal = async (request: object) => {
    const response = await client.post({ message: 'Hello', ...request });
    return response.status === 400 ? ((await response.json()) as any).detail : response.status;
  };
  return { ...client, json, send, listIds, refusal };
}

/** A server that records what is posted to it. `reply` gives the status and headers for each request. */
export async function receiver(reply = (_path: string): [number, OutgoingHttpHeaders?] => [204]) {
  const received: { path: string; id: string; status: number; verify: (secret: string) => any }[] = [];
  const server = createServer(async (request, response) => {
    const body = Buffer.concat(await request.toArray());
    const headers = request.headers as Record<string, string>;
    const [status, extra] = reply(request.url!);
    const verify = (secret: string) => new Webhook(secret).verify(body, headers);
    received.push({ path: request.url!, id: headers['webhook-id'], status, verify });
    response.writeHead(status, extra).end();
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, received };
}
