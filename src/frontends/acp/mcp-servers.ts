import { isSecretName, type Secrets } from '../../core/secrets.ts';
import type { McpConfig } from '../../options/config/schema.ts';
import { Failure } from '../../protocol/failure.ts';

type Pairs = { name: string; value: string }[];

/** One of the client's MCP servers, as either version gives it. In v1 a stdio server has no type. */
interface Server {
  type?: string;
  name: string;
  command: string;
  args?: string[];
  env?: Pairs;
  url: string;
  headers?: Pairs;
}

const toRecord = (pairs: Pairs): Record<string, string> =>
  Object.fromEntries(pairs.map(({ name, value }) => [name, value]));

/** The client's servers as config. The keys that come with them are masked from now on. */
export function parseMcpServers(servers: unknown[], secrets: Secrets): Record<string, McpConfig> {
  const configs = new Map<string, McpConfig>();
  for (const { type = 'stdio', name, command, args = [], env = [], url, headers = [] } of servers as Server[]) {
    for (const variable of env) secrets.addVariable(variable.name, variable.value);
    for (const header of headers) if (isSecretName(header.name)) secrets.add(header.value);
    const refusal = (problem: string): Failure => new Failure('invalid_input', `The MCP server "${name}" ${problem}.`);
    if (configs.has(name)) throw refusal('is named twice. Give each server a name of its own');
    if (type === 'stdio') configs.set(name, { type: 'local', command: [command, ...args], environment: toRecord(env) });
    else if (type !== 'http') throw refusal(`has the transport ${type}. Use stdio or http`);
    else if (!/^https?:$/.test(URL.parse(url)?.protocol ?? '')) throw refusal('needs an http(s):// URL');
    else configs.set(name, { type: 'remote', url, headers: toRecord(headers) });
  }
  return Object.fromEntries(configs);
}
