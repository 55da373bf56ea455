// The patterns of `net` rules: `HOST`, `*.DOMAIN` or `*`, each with an optional `:PORT`.
import type { Matcher } from './wildcard.ts';

const PATTERN = /^(?:\*|(\*\.)?([\p{L}\p{N}_][\p{L}\p{N}_.-]*|\[[\da-fA-F:.]+\]))(?::(\d{1,5}|\*))?$/u;
const MAX_PORT = 65_535;
/** The sandbox listens on a service's port of its own loopback, and has no right to a lower one. */
const MIN_LOCAL_PORT = 1024;
export const LOCALHOST = 'localhost';

export interface HostPattern {
  /** Undefined for any host. */
  host: string | undefined;
  /** Whether the pattern stands for the names beneath `host`. */
  subdomains: boolean;
  /** Undefined for any port. */
  port: number | undefined;
}

/** Undefined for text that is no such pattern. */
export function parseHostPattern(pattern: string): HostPattern | undefined {
  const match = PATTERN.exec(pattern);
  if (!match) return undefined;
  const [, subdomains, name, digits = '*'] = match;
  const host = name && normalizeHost(name);
  const port = digits === '*' ? undefined : Number(digits);
  if ((name && !host) || port === 0 || (port ?? 0) > MAX_PORT) return undefined;
  return { host, subdomains: !!subdomains, port };
}

/** One spelling for a host, whatever its letter case and script, and however an address is written. */
function normalizeHost(name: string): string | undefined {
  const host = URL.parse(`http://${name}`)?.hostname.replace(/\.$/, '');
  return host === '127.0.0.1' || host === '[::1]' ? LOCALHOST : host;
}

/** Matches `HOST:PORT`. A restriction on `*.DOMAIN` covers the domain itself too. */
export function matchHosts(pattern: string, restricts: boolean): Matcher {
  const rule = parseHostPattern(pattern);
  return (text) => {
    const target = parseHostPattern(text);
    if (pattern === '*') return true;
    if (!rule || !target?.host || (rule.port !== undefined && rule.port !== target.port)) return false;
    if (rule.host === target.host) return restricts || !rule.subdomains;
    return rule.host === undefined || (rule.subdomains && target.host.endsWith(`.${rule.host}`));
  };
}

/** How to correct a pattern that would not match what it seems to mean. */
export function findHostMistake(pattern: string, restricts: boolean): string | undefined {
  const rule = parseHostPattern(pattern);
  if (!rule) return 'Write one host with no scheme or path, as in example.com, *.example.com or example.com:443';
  if (restricts || rule.host !== LOCALHOST || rule.subdomains || (rule.port ?? 0) >= MIN_LOCAL_PORT) return undefined;
  return `Name the port of the host's service, from ${MIN_LOCAL_PORT} up, as in localhost:5432`;
}
