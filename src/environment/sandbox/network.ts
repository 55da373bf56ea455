// Joins a sandbox's own loopback to the proxy, and to the services of the host that it may use.
import { basename, join } from 'node:path';
import type { Policy } from '../../permissions/policy.ts';
import { allowsHost, allowsPrivateHost, explainRefusedHost, listLocalPorts } from '../../permissions/sandbox-access.ts';
import type { Env } from '../../util/env.ts';
import type { NetworkRefusals } from '../refusals.ts';
import type { Bubblewrap } from './bubblewrap.ts';
import { forward } from './forward.ts';
import { SOCKETS_FOLDER } from './messages.ts';
import { type ProxyOptions, startProxy } from './proxy.ts';

/** The proxy's port on the sandbox's loopback. It lies above the range from which the kernel picks ports. */
export const PROXY_PORT = 61080;

export interface NetworkRules extends Pick<ProxyOptions, 'allows' | 'allowsPrivate' | 'onRefused'> {
  /** Ports of the sandbox's loopback, each of which leads to a port or a Unix socket of the host. */
  services: { port: number; target: { host: string; port: number } | { path: string } }[];
}

/** What the policy's `net` rules open. */
export function deriveNetworkRules(policy: Policy, refusals: NetworkRefusals): NetworkRules {
  return {
    allows: (host, port) => allowsHost(policy, host, port),
    allowsPrivate: (host, port) => allowsPrivateHost(policy, host, port),
    onRefused: (host, port) => refusals.add({ host, port, fix: explainRefusedHost(policy, host, port) }),
    services: listLocalPorts(policy).map((port) => ({ port, target: { host: 'localhost', port } })),
  };
}

export async function openNetwork(
  bubblewrap: Bubblewrap,
  socketsFolder: string,
  { services, ...rules }: NetworkRules,
  env: Env,
): Promise<{ close(): Promise<void> }> {
  const closers: (() => void | Promise<void>)[] = [];
  const close = async (): Promise<void> => {
    for (const each of closers) await each();
  };
  const expose = (port: number, path: string): Promise<void> =>
    bubblewrap.forward(port, join(SOCKETS_FOLDER, basename(path)));
  try {
    const socketPath = join(socketsFolder, 'proxy');
    // This waits for the supervisor, so the proxy loads after the first request to the model has left.
    await expose(PROXY_PORT, socketPath);
    const proxy = await startProxy({ socketPath, ...rules, env });
    closers.push(() => proxy.close());
    for (const { port, target } of services) {
      const path = join(socketsFolder, String(port));
      closers.push(await forward({ path }, target));
      await expose(port, path);
    }
    return { close };
  } catch (error) {
    await close();
    throw error;
  }
}
