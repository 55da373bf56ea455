import { BlockList, isIPv6 } from 'node:net';
import { networkInterfaces } from 'node:os';
import { orUndefined } from '../util/errors.ts';

/** The ranges that do not lead to the public internet. An IPv4 range also covers its IPv4-mapped IPv6 form. */
const NOT_PUBLIC = [
  '0.0.0.0/8',
  '10.0.0.0/8',
  '100.64.0.0/10',
  '127.0.0.0/8',
  // Azure serves a machine's own settings at this public address.
  '168.63.129.16/32',
  '169.254.0.0/16',
  '172.16.0.0/12',
  '192.0.0.0/24',
  '192.168.0.0/16',
  '198.18.0.0/15',
  '224.0.0.0/3',
  '::/96',
  '64:ff9b:1::/48',
  'fc00::/7',
  'fe80::/9',
  'ff00::/8',
];

/** False for a loopback, link-local or private address, and for any address of this machine. */
export function isPublicAddress(address: string): boolean {
  const blocked = new BlockList();
  for (const range of NOT_PUBLIC) {
    const [network = '', bits] = range.split('/');
    blocked.addSubnet(network, Number(bits), family(network));
    // A NAT64 gateway leads to the IPv4 address in the last 32 bits.
    if (!isIPv6(network)) blocked.addSubnet(`64:ff9b::${network}`, 96 + Number(bits), 'ipv6');
  }
  for (const own of Object.values(orUndefined(networkInterfaces) ?? {}).flatMap((each) => each ?? [])) {
    blocked.addAddress(own.address, family(own.address));
  }
  return !blocked.check(address, family(address));
}

function family(address: string): 'ipv4' | 'ipv6' {
  return isIPv6(address) ? 'ipv6' : 'ipv4';
}
