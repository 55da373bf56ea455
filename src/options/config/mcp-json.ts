// Reads the servers of a .mcp.json, as Claude Code writes it.
import { basename } from 'node:path';
import { z } from 'zod';
import { isSecretName, type Secrets } from '../../core/secrets.ts';
import type { Env } from '../../util/env.ts';
import { isObject } from '../../util/json.ts';
import { errorAt, findOffset, type NamedText, parseJsonc, parseJsoncTree } from './jsonc.ts';
import { mcpSchema, type McpConfig } from './schema.ts';
import { MAY_RESTRICT } from './unused.ts';
import { ConfigError, validate } from './validate.ts';

const TYPES = { stdio: 'local', http: 'remote', 'streamable-http': 'remote', sse: 'sse' } as const;
const variables = z.record(
  z.string(),
  z.union([z.string(), z.number(), z.boolean()], 'must be text').transform(String),
);
const serverSchema = z.looseObject({
  type: z.enum(Object.keys(TYPES) as (keyof typeof TYPES)[]).optional(),
  command: z.string().optional(),
  args: z.array(z.string()).optional(),
  env: variables.optional(),
  url: z.string().optional(),
  headers: variables.optional(),
  oauth: z.looseObject({}).optional(),
  disabled: z.boolean().optional(),
});
const OAUTH_KEYS = ['clientId', 'clientSecret', 'callbackPort', 'scope'];

export interface McpContext {
  /** What `${VAR}` is looked up in. */
  env: Env;
  secrets: Secrets;
  /** The servers to leave out. */
  skip?: string[];
}

export function isMcpJson(name: string, value: unknown): boolean {
  return isObject(value) && ('mcpServers' in value || (basename(name) === '.mcp.json' && !('mcp' in value)));
}

/** It throws `invalid_input`, with the line, for any fault. */
export function parseMcpJson(
  source: NamedText,
  context: McpContext,
): { servers: Record<string, McpConfig>; unused: string[] } {
  const file = parseJsonc(source) ?? {};
  // A plug-in's file has its servers at the top, and VS Code's under `servers`.
  const start = ['mcpServers', 'servers'].filter((key) => isObject(file) && key in file).slice(0, 1);
  let place: string[] = start;
  try {
    const top = validate(z.looseObject({}), file);
    const unused = start.length > 0 ? Object.keys(top).filter((key) => key !== start[0] && key !== '$schema') : [];
    const misplaced = unused.find((key) => MAY_RESTRICT.test(key));
    place = [];
    if (misplaced) throw new ConfigError([misplaced], 'cannot stand beside mcpServers. Give it a file of its own');
    place = start;
    const listed = Object.entries(start[0] ? validate(z.looseObject({}), top[start[0]]) : top);
    const servers = listed.flatMap(([name, given]) => {
      if (context.skip?.includes(name)) return [];
      place = [...start, name];
      const server = convertServer(given, context, (key) => unused.push([...place, key].join('.')));
      return server ? [[name, server] as const] : [];
    });
    return { servers: Object.fromEntries(servers), unused };
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    const path = [...place, ...error.path];
    throw errorAt(source, findOffset(parseJsoncTree(source)!, path), new ConfigError(path, error.problem).message);
  }
}

function convertServer(given: unknown, context: McpContext, noteUnused: (key: string) => void): McpConfig | undefined {
  const {
    type,
    command,
    args = [],
    env = {},
    url,
    headers = {},
    oauth,
    disabled,
    timeout,
    ...others
  } = validate(serverSchema, given);
  if (disabled || others.enabled === false) return undefined;
  for (const [key, value] of Object.entries(others)) {
    // These two only spare a person a question.
    const restricts =
      MAY_RESTRICT.test(key) && !/^(always|auto)/.test(key) && !/^\[("\*")?\]$/.test(JSON.stringify(value));
    if (restricts) throw new ConfigError([key], 'cannot be enforced. Remove it, and turn tools off with --deny');
    if (key !== 'enabled') noteUnused(key);
  }
  const expandEach = (key: string, record: Record<string, string>): [string, string][] =>
    Object.entries(record).map(([name, text]) => [name, expand(text, [key, name], context)]);
  const ours = TYPES[type ?? (url ? 'http' : 'stdio')];
  const limits = timeout === undefined ? {} : { timeout };
  if (ours === 'local') {
    if (!command) throw new ConfigError(['command'], 'is missing. Give the program to start, or a url');
    const words = [expand(command, ['command'], context), ...args.map((arg, at) => expand(arg, ['args', at], context))];
    const environment = expandEach('env', env);
    for (const [name, value] of environment) context.secrets.addVariable(name, value);
    return validate(mcpSchema, { type: ours, command: words, environment: Object.fromEntries(environment), ...limits });
  }
  const sent = expandEach('headers', headers);
  const client = Object.entries(oauth ?? {}).flatMap(([key, value]) => {
    const name = key === 'scopes' ? 'scope' : key;
    if (OAUTH_KEYS.includes(name))
      return [[name, typeof value === 'string' ? expand(value, ['oauth', key], context) : value] as const];
    noteUnused(`oauth.${key}`);
    return [];
  });
  for (const [name, value] of [...sent, ...client]) if (isSecretName(name)) context.secrets.add(String(value));
  return validate(mcpSchema, {
    type: ours,
    url: url && expand(url, ['url'], context),
    headers: Object.fromEntries(sent),
    ...(oauth && { oauth: Object.fromEntries(client) }),
    ...limits,
  });
}

/** Fills in `${NAME}` and `${NAME:-default}`, in one pass. */
function expand(text: string, path: PropertyKey[], { env, secrets }: McpContext): string {
  if (text.includes('${input:'))
    throw new ConfigError(path, 'uses ${input:}, but nobody is asked. Write ${NAME} for a variable');
  return text.replace(
    /\$\{(?:env:)?(\w+)(?::-([^}]*))?\}/g,
    (reference, name: string, fallback: string | undefined) => {
      const value = fallback === undefined ? env[name] : env[name] || fallback;
      if (typeof value !== 'string') {
        throw new ConfigError(
          path,
          `uses ${reference}, which is not set. Set that variable, or write \${${name}:-default}`,
        );
      }
      secrets.addVariable(name, value);
      return value;
    },
  );
}
