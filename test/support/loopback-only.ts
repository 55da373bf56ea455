// Other makers' agents call home, so they run only in a network namespace that has nothing but loopback.
import { networkInterfaces } from 'node:os';

export const hasOnlyLoopback = () => Object.keys(networkInterfaces()).every((name) => name === 'lo');

/** The arguments of `unshare` that run a command there. It needs `ip` too. */
export function unshareArguments(command: string[]): string[] {
  const asRoot = process.getuid?.() === 0 ? [] : ['-r'];
  return [...asRoot, '-n', 'sh', '-c', 'ip link set lo up && exec "$@"', 'sh', ...command];
}
