// Reads a settings.json of Claude Code. Unlike in our own config, {env:} and {file:} mean nothing there.
import { basename, dirname } from 'node:path';
import { z } from 'zod';
import { parseGrant, parseRestriction, type RuleOrigin } from '../../permissions/claude-rules.ts';
import type { ExplainedRule } from '../../permissions/rules.ts';
import { NOT_TOOLS } from '../../permissions/tool-limits.ts';
import { errorMessage } from '../../util/errors.ts';
import { isObject } from '../../util/json.ts';
import { oneLine } from '../../util/text.ts';
import { HOOK_EVENTS, type HooksConfig, hooksSchema, MAX_TIMEOUT_SECONDS } from './hooks.ts';
import { errorAt, findOffset, type NamedText, parseJsonc, parseJsoncTree } from './jsonc.ts';
import { configSchema } from './schema.ts';
import { ConfigError, validate } from './validate.ts';

const MAX_ENTRIES = 2000;
/** Both programs have these keys. */
const SHARED_KEYS = ['$schema', 'model', 'agent', 'sandbox', 'hooks'];
/** At these events a hook is a guard, so one that we cannot run is an error and not a warning. */
const GUARDING_EVENTS = ['UserPromptSubmit', 'PreToolUse', 'Stop', 'SubagentStop'];

const entries = z.array(z.string()).max(MAX_ENTRIES, `has over ${MAX_ENTRIES} rules. Merge some with *`).optional();
const settingsSchema = z.looseObject({
  permissions: z
    .looseObject({ allow: entries, ask: entries, deny: entries, additionalDirectories: entries })
    .optional(),
  sandbox: z
    .looseObject({
      filesystem: z.looseObject({ denyRead: entries, denyWrite: entries }).optional(),
      network: z.looseObject({ deniedDomains: entries }).optional(),
    })
    .optional(),
  disabledMcpjsonServers: entries,
  deniedMcpServers: z.array(z.looseObject({ serverName: z.string() })).optional(),
  ignorePatterns: entries,
  agent: z.string().optional(),
});
type Settings = z.output<typeof settingsSchema>;

/** Whether a file is Claude Code's settings, and not a truerun config that happens to have such a name. */
export function isClaudeSettings(name: string, settings: unknown): boolean {
  if (!isObject(settings)) return false;
  if (Object.keys(settings).some((key) => key in configSchema.shape && !SHARED_KEYS.includes(key))) return false;
  const { permissions, hooks, $schema } = settings;
  if (isObject(permissions) && ['allow', 'ask', 'deny', 'defaultMode'].some((key) => key in permissions)) return true;
  if (String($schema).includes('claude-code-settings')) return true;
  if (!/settings(\.\w+)?\.json$/.test(basename(name)) || !(hooks || basename(dirname(name)) === '.claude'))
    return false;
  return !configSchema.safeParse(settings, { jitless: true }).success;
}

export interface ClaudeSettings {
  restrictions: ExplainedRule[];
  /** These and the hooks are empty unless the file is trusted. */
  grants: ExplainedRule[];
  hooks: HooksConfig;
  disableAllHooks: boolean;
  /** The servers of .mcp.json that are turned off. */
  disabledServers: string[];
  /** From `agent`, or `plan` if it starts in plan mode. */
  firstAgent: string | undefined;
  /** The keys, rules and hooks that have no effect. */
  unused: string[];
}

export interface ClaudeSettingsOptions extends RuleOrigin {
  /** The file's name in a refusal. */
  shown: string;
  /** What would make the file trusted, such as `--trust-workspace`, if it is not. */
  needs?: string | undefined;
}

/** It throws `invalid_input`, with the line, for a fault in any part that is used. */
export function parseClaudeSettings(source: NamedText, options: ClaudeSettingsOptions): ClaudeSettings {
  try {
    refuseRepeatedKeys(source);
    const settings = validate(settingsSchema, parseJsonc(source) ?? {});
    const { permissions = {}, hooks, disableAllHooks, disabledMcpjsonServers = [], deniedMcpServers = [] } = settings;
    const { allow = [], additionalDirectories = [], defaultMode } = permissions;
    const unused = listUnusedKeys(settings);
    const restrictions = readRestrictions(settings, options, unused);
    const common = {
      restrictions,
      disableAllHooks: disableAllHooks === true,
      disabledServers: [...disabledMcpjsonServers, ...deniedMcpServers.map(({ serverName }) => serverName)],
      firstAgent: defaultMode === 'plan' ? 'plan' : settings.agent,
      unused,
    };
    const given = common.disableAllHooks ? {} : (hooks ?? {});
    if (!options.needs) return { ...common, grants: readGrants(permissions, unused), hooks: readHooks(given, unused) };
    // An allow rule is not quoted, since one that Claude Code has saved may hold a token.
    const held = [
      ...(allow.length > 0 ? ['permissions.allow'] : []),
      ...(additionalDirectories.length > 0 ? ['permissions.additionalDirectories'] : []),
      ...(isObject(given) ? Object.keys(given).map((event) => `hooks.${event}`) : ['hooks']),
    ];
    if (held.length > 0) unused.unshift(`${held.join(', ')} (only with ${options.needs})`);
    return { ...common, grants: [], hooks: {} };
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    throw errorAt(source, findOffset(parseJsoncTree(source)!, error.path), error.message);
  }
}

/** Of two lists of denials, a JSON parser would keep only the last. */
function refuseRepeatedKeys(source: NamedText): void {
  const root = parseJsoncTree(source);
  const permissions = root?.children?.find(({ children }) => children?.[0]?.value === 'permissions')?.children?.[1];
  for (const object of [root, permissions]) {
    const seen = new Set<unknown>();
    for (const { children: [key] = [] } of object?.type === 'object' ? object.children! : []) {
      if (seen.has(key!.value) && /^(permissions|deny|ask|sandbox)$/.test(key!.value as string)) {
        throw errorAt(source, key!.offset, `${key!.value} is given twice. Join the two, or remove one`);
      }
      seen.add(key!.value);
    }
  }
}

/** The keys that are acted on, and those that ask for what truerun does anyway. */
const USED =
  /^(\$schema|agent|hooks|disableAllHooks|ignorePatterns|(disabledMcpjson|deniedMcp|enableAllProjectMcp)Servers|permissions\.(allow|ask|deny|additionalDirectories|disable\w+Mode|block\w+OutsideWorkingDirectories)|sandbox\.(filesystem\.deny(Read|Write)|network\.deniedDomains))$/;

function listUnusedKeys(settings: Settings): string[] {
  const list = (object: object, prefix: string): string[] =>
    Object.entries(object).flatMap(([key, value]) => {
      const path = prefix + key;
      if (/^(permissions|sandbox(\.(filesystem|network))?)$/.test(path)) return list(value as object, `${path}.`);
      // Claude Code ignores a denial that is misspelt or misplaced too, but its writer relies on it.
      if (/^(permissions\.)?(den(y|ied|ies)|ask|permissions?)$/i.test(path) && !USED.test(path)) {
        throw new ConfigError(path.split('.'), 'would restrict nothing. Write "permissions": {"deny": [...]}');
      }
      return USED.test(path) || (path === 'permissions.defaultMode' && value === 'plan') ? [] : [path];
    });
  return list(settings, '');
}

function readRestrictions(settings: Settings, options: ClaudeSettingsOptions, unused: string[]): ExplainedRule[] {
  const { permissions = {}, sandbox: { filesystem, network } = {}, ignorePatterns } = settings;
  const read = (key: string, list: string[] = [], toEntry = (text: string): string => text): ExplainedRule[] =>
    list.flatMap((text, index) => {
      const action = key === 'permissions.ask' ? 'ask' : 'deny';
      const because = `${options.shown} has ${oneLine(text, 200)} in ${key}`;
      try {
        const rules = parseRestriction(toEntry(text), action, options);
        if (!rules) unused.push(`"${oneLine(text, 80)}" in ${key} (it names no tool)`);
        return (rules ?? []).map((rule) => ({ ...rule, because }));
      } catch (error) {
        throw new ConfigError([...key.split('.'), index], errorMessage(error).replace(/\.$/, ''));
      }
    });
  // The last match wins, so denials come after questions.
  const rules = [
    ...read('permissions.ask', permissions.ask),
    ...read('permissions.deny', permissions.deny),
    ...read('ignorePatterns', ignorePatterns, (path) => `Read(${path})`),
    ...read('sandbox.filesystem.denyRead', filesystem?.denyRead, (path) => `Read(${path})`),
    ...read('sandbox.filesystem.denyWrite', filesystem?.denyWrite, (path) => `Edit(${path})`),
    ...read('sandbox.network.deniedDomains', network?.deniedDomains, (host) => `WebFetch(domain:${host})`),
  ];
  const confining = Object.keys(permissions).find((key) => /^block\w+OutsideWorking/.test(key) && permissions[key]);
  const confined = { permission: 'external_directory', pattern: '*', action: 'deny' } as const;
  const wildcards = rules.filter(({ permission }) => permission.includes('*'));
  return [
    ...rules,
    // A wildcard such as `mcp__*` means tools alone.
    ...(wildcards.length > 0 ? [...NOT_TOOLS, ...rules.filter(({ permission }) => permission === 'net')] : []),
    ...(confining ? [{ ...confined, because: `${options.shown} sets ${confining}` }] : []),
  ];
}

function readGrants(permissions: NonNullable<Settings['permissions']>, unused: string[]): ExplainedRule[] {
  const { allow = [], additionalDirectories = [] } = permissions;
  const rules = allow.flatMap((entry) => {
    const granted = parseGrant(entry);
    if (!granted) unused.push(`"${oneLine(entry, 80)}" in permissions.allow`);
    return granted ?? [];
  });
  const open = (pattern: string): ExplainedRule => ({ permission: 'external_directory', pattern, action: 'allow' });
  return [...rules, ...additionalDirectories.map(open)];
}

function readHooks(given: unknown, unused: string[]): HooksConfig {
  const { hooks } = validate(z.object({ hooks: z.looseObject({}) }), { hooks: given });
  const usable: Record<string, unknown> = {};
  for (const [event, groups] of Object.entries(hooks)) {
    if (!HOOK_EVENTS.some((known) => known.toLowerCase() === event.toLowerCase())) unused.push(`hooks.${event}`);
    else usable[event] = adaptGroups(groups, event, unused);
  }
  return validate(z.object({ hooks: hooksSchema }), { hooks: usable }).hooks;
}

function adaptGroups(groups: unknown, event: string, unused: string[]): unknown {
  const adapt = (hook: unknown): unknown[] => {
    if (!isObject(hook)) return [hook];
    if (/^(prompt|agent|http|mcp_tool)$/.test(String(hook.type)) && !GUARDING_EVENTS.includes(event)) {
      unused.push(`the hooks of ${event} that are not commands`);
      return [];
    }
    // Many people write milliseconds here, and Claude Code has no upper limit.
    return [
      typeof hook.timeout === 'number' ? { ...hook, timeout: Math.min(hook.timeout, MAX_TIMEOUT_SECONDS) } : hook,
    ];
  };
  if (!Array.isArray(groups)) return groups;
  return groups.map((group: unknown) =>
    isObject(group) && Array.isArray(group.hooks) ? { ...group, hooks: group.hooks.flatMap(adapt) } : group,
  );
}
