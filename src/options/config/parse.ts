import { findNodeAtLocation, type Node } from 'jsonc-parser';
import { isSecretName, type Secrets } from '../../core/secrets.ts';
import { MIB } from '../../util/bytes.ts';
import { type Env, resolveFrom } from '../../util/env.ts';
import { describeFileError, readText } from '../../util/files.ts';
import { describeUnused, isClaudeSettings, parseClaudeSettings } from './claude-settings.ts';
import { joinHooks } from './hooks.ts';
import { type NamedText, errorAt, findOffset, parseJsoncTree } from './jsonc.ts';
import { mergeConfig } from './merge.ts';
import { type Config, configSchema } from './schema.ts';
import { anchorCommand } from './server-command.ts';
import { validate, ConfigError } from './validate.ts';

const MAX_INCLUDED_BYTES = MIB;

/** Where keys are kept: a provider's settings and headers, and a server's headers and OAuth client. */
const HOLDS_KEYS = /^provider\0[^\0]*\0options\0|^mcp\0[^\0]*\0(headers|oauth)\0/;
const HOLDS_VARIABLES = /^mcp\0[^\0]*\0environment\0/;

/** One file or variable that holds config. */
export interface ConfigSource extends NamedText {
  /** What `{file:}` starts from. */
  folder: string;
  /** The source holds only the value of this key. */
  key?: keyof Config;
  /** It is the user's own file, so the programs that it names must not come from the workspace. */
  isOutsideWorkspace?: boolean;
}

export interface SourceContext {
  env: Env;
  secrets: Secrets;
  /** Takes what the user should hear of settings that have no effect. */
  warnings?: string[];
}

type Path = (string | number)[];

/** Lays one JSONC source over the config so far. A source may give only a part of an entry, so the result is checked. */
export function applySource(config: Config, source: ConfigSource, { env, secrets, warnings }: SourceContext): Config {
  if (isClaudeSettings(source)) {
    const settings = parseClaudeSettings(source);
    warnings?.push(...describeUnused(source.name, settings));
    return { ...config, hooks: joinHooks(config.hooks, settings.hooks) };
  }
  const tree = parseJsoncTree(source);
  if (!tree) return config;
  const fill = (text: string, path: Path): string => {
    const filled = substitute(text, path, source.folder, env);
    const [place, name] = [path.join('\0'), String(path.at(-1))];
    if (HOLDS_KEYS.test(place) && isSecretName(name)) secrets.add(filled);
    if (HOLDS_VARIABLES.test(place)) secrets.addVariable(name, filled);
    return filled;
  };
  const start = source.key ? [source.key] : [];
  try {
    const value = readValue(tree, start, fill);
    const layer = source.key ? { [source.key]: value } : value;
    const merged = mergeConfig(config, layer, (sum) => validate(configSchema, sum));
    for (const [name, server] of Object.entries(source.isOutsideWorkspace ? (merged.mcp ?? {}) : {})) {
      const isGivenHere = findNodeAtLocation(tree, ['mcp', name, 'command']);
      if (server.type === 'local' && isGivenHere) server.command = anchorCommand(server.command, source.folder);
    }
    return merged;
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    throw errorAt(source, findOffset(tree, error.path.slice(start.length)), error.message);
  }
}

function readValue(node: Node, path: Path, fill: (text: string, path: Path) => string): unknown {
  if (node.type === 'string') return fill(node.value as string, path);
  if (node.type === 'array') return node.children!.map((item, index) => readValue(item, [...path, index], fill));
  if (node.type !== 'object') return node.value;
  const entries = new Map<string, unknown>();
  for (const { children } of node.children!) {
    const key = children![0]!.value as string;
    if (entries.has(key)) throw new ConfigError([...path, key], 'is given twice. Join the two, or remove one');
    if (key === '__proto__') throw new ConfigError([...path, key], 'cannot be a name. Choose another');
    entries.set(key, readValue(children![1]!, [...path, key], fill));
  }
  return Object.fromEntries(entries);
}

/** One pass over a parsed value, so that what is put in is neither read as JSON nor expanded again. */
function substitute(text: string, path: Path, folder: string, env: Env): string {
  return text.replace(/\{(env|file):([^{}]+)\}/g, (reference, kind: string, name: string) => {
    if (kind === 'env') {
      if (typeof env[name] === 'string') return env[name];
      throw new ConfigError(path, `uses ${reference}, which is not set. Set that variable, or remove the reference`);
    }
    try {
      return readText(resolveFrom(folder, name, env), MAX_INCLUDED_BYTES).trim();
    } catch (error) {
      throw new ConfigError(path, `uses ${reference}, but ${describeFileError(error)}`);
    }
  });
}
