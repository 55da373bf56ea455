// Joins a sandbox's own loopback to the proxy, and to the services of the host that it may use.
import { join } from 'node:path';
import type { Policy } from '../../permissions/policy.ts';
import { allowsHost, allowsPrivateHost, explainRefusedHost, listLocalPorts } from '../../permissions/sandbox-access.ts';
import type { Env } from '../../util/env.ts';
import type { NetworkRefusals } from '../refusals.ts';
import type { Bubblewrap } from './bubblewrap.ts';
import { forward, type ForwardTarget } from './forward.ts';
import { SOCKETS_FOLDER } from './messages.ts';
import { type ProxyOptions, type RunningProxy, startProxy } from './proxy.ts';

/** The proxy's port on the sandbox's loopback. It lies above the range from which the kernel picks ports. */
export const PROXY_PORT = 61080;

export interface NetworkRules extends Pick<ProxyOptions, 'allows' | 'allowsPrivate' | 'onRefused'> {
  /** Ports of the sandbox's loopback, each of which leads to a server on the host. */
  services: { port: number; target: ForwardTarget }[];
}

/** What the policy's `net` rules open, and the public hosts that `allowsMore` does. */
export function deriveNetworkRules(
  policy: Policy,
  refusals: NetworkRefusals,
  allowsMore?: NetworkRules['allows'],
): NetworkRules {
  return {
    allows: (host, port) => allowsHost(policy, host, port) || !!allowsMore?.(host, port),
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
  const socketPath = join(socketsFolder, 'proxy');
  let proxy: Promise<RunningProxy> | undefined;
  // Most runs never use the proxy, so it is loaded by the first connection.
  const findProxy = async (): Promise<{ path: string }> => {
    await (proxy ??= startProxy({ socketPath, ...rules, env }));
    return { path: socketPath };
  };
  const routes = [
    { port: PROXY_PORT, findTarget: findProxy },
    ...services.map(({ port, target }) => ({ port, findTarget: () => target })),
  ];
  const stops: (() => void)[] = [];
  const close = async (): Promise<void> => {
    for (const stop of stops) stop();
    await (await proxy?.catch(() => undefined))?.close();
  };
  try {
    for (const { port, findTarget } of routes) {
      stops.push(await forward({ path: join(socketsFolder, String(port)) }, findTarget));
      await bubblewrap.forward(port, join(SOCKETS_FOLDER, String(port)));
    }
    return { close };
  } catch (error) {
    await close();
    throw error;
  }
}
