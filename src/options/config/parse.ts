import { basename, dirname, relative } from 'node:path';
import { findNodeAtLocation, type Node } from 'jsonc-parser';
import { isSecretName, type Secrets } from '../../core/secrets.ts';
import type { AddedRules } from '../../permissions/rules.ts';
import { MIB } from '../../util/bytes.ts';
import { type Env, homeFolder, resolveFrom } from '../../util/env.ts';
import { orUndefined } from '../../util/errors.ts';
import { describeFileError, readText } from '../../util/files.ts';
import { shownPath } from '../../util/paths.ts';
import { isClaudeSettings, parseClaudeSettings, type ClaudeSettings } from './claude-settings.ts';
import { joinHooks } from './hooks.ts';
import { type NamedText, errorAt, findOffset, parseJsonc, parseJsoncTree } from './jsonc.ts';
import { isMcpJson, parseMcpJson } from './mcp-json.ts';
import { mergeConfig } from './merge.ts';
import { convertKeys, dropUndefinedServers, isHarmless, takeLineRules } from './opencode.ts';
import { type Config, configSchema } from './schema.ts';
import { anchorCommand } from './server-command.ts';
import type { Unused } from './unused.ts';
import { validate, ConfigError } from './validate.ts';

const MAX_INCLUDED_BYTES = MIB;

/** Where keys are kept: a provider's settings and headers, and a server's headers and OAuth client. */
const HOLDS_KEYS = /^provider\0[^\0]*\0options\0|^mcp\0[^\0]*\0(headers|oauth)\0/;
const HOLDS_VARIABLES = /^mcp\0[^\0]*\0environment\0/;
const CALLER_KEYS = ['tenants', 'operator'];
const CALLER_SECRETS = ['token', 'callbackSecret'];
const REFERENCE = /\{(env|file):([^{}]+)\}/g;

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
  /** The workspace. */
  dir: string;
  env: Env;
  secrets: Secrets;
  /** Takes what other agents' files hold that config has no key for. */
  extras?: ConfigExtras;
  /** Only a server reads `tenants` and `operator`. Elsewhere their variables need not be set. */
  withTenants?: boolean;
}

export interface ConfigExtras {
  /** The settings of Claude Code that `--config` names. */
  settings?: ClaudeSettings;
  /** The servers of a .mcp.json that `--config` names. */
  namedServers?: string[];
  restrictions: NonNullable<AddedRules['restrictions']>;
  unused: Unused[];
}

type Path = (string | number)[];

/** Lays one JSONC source over the config so far. A source may give only a part of an entry, so the result is checked. */
export function applySource(config: Config, source: ConfigSource, context: SourceContext): Config {
  const { dir, env, secrets, extras = { restrictions: [], unused: [] } } = context;
  const [shown, base] = [shownPath(dir, source.name), { dir, home: homeFolder(env) }];
  const noteUnused = (what: string): number => extras.unused.push({ file: shown, what });
  const written = source.key ? undefined : parseJsonc(source);
  if (isClaudeSettings(source.name, written)) {
    const anchor = basename(source.folder) === '.claude' ? dirname(source.folder) : dir;
    const settings = parseClaudeSettings(source, {
      ...base,
      shown,
      anchor: anchor === base.home ? '' : relative(dir, anchor),
    });
    extras.settings = settings;
    settings.unused.forEach(noteUnused);
    return { ...config, hooks: joinHooks(config.hooks, settings.hooks) };
  }
  if (isMcpJson(source.name, written)) {
    const { servers, unused } = parseMcpJson(source, { env: { CLAUDE_PROJECT_DIR: dir, ...env }, secrets });
    unused.forEach(noteUnused);
    extras.namedServers = Object.keys(servers);
    for (const server of source.isOutsideWorkspace ? Object.values(servers) : []) {
      if (server.type === 'local') server.command = anchorCommand(server.command, source.folder);
    }
    return { ...config, mcp: { ...config.mcp, ...servers } };
  }
  const tree = parseJsoncTree(source);
  if (!tree) return config;
  const skips = (path: Path, node: Node): boolean => {
    if (path.length === 1 && CALLER_KEYS.includes(String(path[0]))) {
      addCallerSecrets(node, source.folder, context);
      return !context.withTenants;
    }
    const isSkipped = isHarmless(path, node.value);
    if (isSkipped) noteUnused(path.join('.'));
    return isSkipped;
  };
  const fill = (text: string, path: Path): string => {
    const filled = substitute(text, path, source.folder, env);
    const [place, name] = [path.join('\0'), String(path.at(-1))];
    if (HOLDS_KEYS.test(place) && isSecretName(name)) secrets.add(filled);
    if (HOLDS_VARIABLES.test(place)) secrets.addVariable(name, filled);
    return filled;
  };
  const start = source.key ? [source.key] : [];
  try {
    const value = readValue(tree, start, { fill, skips });
    const layer = source.key ? { [source.key]: value } : convertKeys(value);
    dropUndefinedServers(layer, config.mcp);
    extras.restrictions.push(takeLineRules(layer, source.name, base));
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

/** The paths of the files that a source includes with `{file:}`. */
export function listIncludedFiles({ text, folder }: ConfigSource, env: Env): string[] {
  return [...text.matchAll(REFERENCE)].flatMap(([, kind, name]) =>
    kind === 'file' ? resolveFrom(folder, name!, env) : [],
  );
}

/** Makes a run mask and withhold each token and callback secret beneath this node that this process can read. */
function addCallerSecrets(node: Node, folder: string, context: SourceContext): void {
  for (const { children: [key, value] = [] } of node.type === 'object' ? node.children! : []) {
    if (value!.type === 'string' && CALLER_SECRETS.includes(key!.value as string)) {
      const secret = orUndefined(() => substitute(value!.value as string, [], folder, context.env));
      // A callback secret works without its prefix too.
      context.secrets.add(secret?.replace(/^whsec_/, ''));
    } else addCallerSecrets(value!, folder, context);
  }
}

interface ValueReader {
  fill: (text: string, path: Path) => string;
  /** Whether a key is left out. */
  skips: (path: Path, value: Node) => boolean;
}

function readValue(node: Node, path: Path, reader: ValueReader): unknown {
  if (node.type === 'string') return reader.fill(node.value as string, path);
  if (node.type === 'array') return node.children!.map((item, index) => readValue(item, [...path, index], reader));
  if (node.type !== 'object') return node.value;
  const entries = new Map<string, unknown>();
  for (const { children } of node.children!) {
    const key = children![0]!.value as string;
    if (entries.has(key)) throw new ConfigError([...path, key], 'is given twice. Join the two, or remove one');
    if (key === '__proto__') throw new ConfigError([...path, key], 'cannot be a name. Choose another');
    const [value, place] = [children![1]!, [...path, key]];
    if (!reader.skips(place, value)) entries.set(key, readValue(value, place, reader));
  }
  return Object.fromEntries(entries);
}

/** One pass over a parsed value, so that what is put in is neither read as JSON nor expanded again. */
function substitute(text: string, path: Path, folder: string, env: Env): string {
  return text.replace(REFERENCE, (reference, kind: string, name: string) => {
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
