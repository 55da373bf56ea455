import { Failure } from '../protocol/failure.ts';
import type { Env } from '../util/env.ts';

const THIS_MACHINE = /^((.+\.)?localhost\.?|127(\.\d+){3}|0\.0\.0\.0|\[::1?\])$/;

/** The proxy for a URL, or '' for none. The variables are read as curl reads them. */
export function findProxy(url: URL, env: Env): string {
  const variable = (name: string): string | undefined => (env[name.toLowerCase()] || env[name])?.trim();
  const name = [url.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY', 'ALL_PROXY'].find(variable);
  if (!name || (variable('NO_PROXY') ?? '').split(/[\s,]+/).some((entry) => matchesNoProxyEntry(entry, url))) return '';
  const proxy = variable(name)!.replace(/^(?!\w+:\/\/)/, 'http://');
  const proxyHost = URL.canParse(proxy) ? new URL(proxy).hostname : '';
  // A proxy on another machine cannot reach a server on this one, and must not see what was meant for it.
  if (THIS_MACHINE.test(url.hostname) && !THIS_MACHINE.test(proxyHost)) return '';
  if (/^https?:/i.test(proxy) && proxyHost) return proxy;
  throw new Failure('invalid_input', `${name} is not an HTTP proxy. Write it like http://proxy.example.com:3128.`);
}

/** An entry is `*`, a host with its subdomains, or a range of addresses. A host may have a port. */
function matchesNoProxyEntry(entry: string, { protocol, hostname, port }: URL): boolean {
  const [, network, bits] = /^([\d.]+)\/(\d|[12]\d|3[0-2])$/.exec(entry) ?? [];
  if (network) {
    const { BlockList, isIPv4 } = process.getBuiltinModule('node:net');
    const range = new BlockList();
    if (isIPv4(network)) range.addSubnet(network, Number(bits));
    return range.check(hostname);
  }
  const host = `.${entry.toLowerCase().replace(/^\*?\./, '')}`;
  const forms = [
    hostname,
    hostname.replace(/^\[|\]$/g, ''),
    `${hostname}:${port || (protocol === 'https:' ? 443 : 80)}`,
  ];
  return entry === '*' || (entry !== '' && forms.some((form) => `.${form}`.endsWith(host)));
}
