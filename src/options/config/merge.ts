import { type Action, type PermissionConfig, type Rule, parseRules } from '../../permissions/rules.ts';
import { wildcard } from '../../permissions/wildcard.ts';
import { isObject } from '../../util/json.ts';
import { joinHooks } from './hooks.ts';
import type { Config } from './schema.ts';

type Rules = Exclude<PermissionConfig, Action>;

/** Objects merge key by key and other values replace, except that instructions, skill folders, hooks and rules add up. */
export function mergeConfig(earlier: Config, layer: unknown, check: (sum: unknown) => Config): Config {
  const config = check(overlay(earlier, layer));
  // The merged config has just passed the check, and it holds everything in this layer.
  const later = layer as Config;
  if (earlier.instructions && later.instructions) config.instructions = union(earlier.instructions, later.instructions);
  if (earlier.skills?.paths && later.skills?.paths) {
    config.skills!.paths = union(earlier.skills.paths, later.skills.paths);
  }
  if (later.hooks) config.hooks = joinHooks(earlier.hooks, later.hooks);
  if (later.permission) config.permission = mergePermissions(earlier.permission, later.permission);
  for (const [name, { permission }] of Object.entries(later.agent ?? {})) {
    if (permission) config.agent![name]!.permission = mergePermissions(earlier.agent?.[name]?.permission, permission);
  }
  return config;
}

/**
 * Rules that decide as the earlier ones followed by the later ones would. An object holds a key only once, so a
 * permission that both name moves to the end, and takes along every rule that it passes and that applies to it.
 */
export function mergePermissions(earlier: PermissionConfig | undefined, later: PermissionConfig): Rules {
  const merged = new Map<string, Rules[string]>(Object.entries(toObjectForm(earlier ?? {})));
  for (const [name, given] of Object.entries(toObjectForm(later))) {
    const added = parseRules({ [name]: given });
    if (added.length === 0) continue;
    let key = name;
    // A wildcard cannot move past the names that it covers, but `**` means the same as `*`.
    while (merged.has(key) && key.includes('*')) key = key.replace('*', '**');
    const place = [...merged.keys()].indexOf(key);
    const rules = place < 0 ? given : joinRules(parseRules(Object.fromEntries([...merged].slice(place))), added);
    merged.delete(key);
    merged.set(key, rules);
  }
  return Object.fromEntries(merged);
}

function toObjectForm(config: PermissionConfig): Rules {
  return typeof config === 'string' ? { '*': config } : config;
}

/** One permission's new rules, after those that already apply to it. */
function joinRules(before: Rule[], added: Rule[]): Record<string, Action> {
  const name = added[0]!.permission.toLowerCase();
  const actions = new Map<string, Action>();
  for (const { permission, pattern, action } of [...before, ...added]) {
    if (!wildcard(permission.toLowerCase())(name)) continue;
    actions.delete(pattern);
    actions.set(pattern, action);
  }
  return Object.fromEntries(actions);
}

function overlay(earlier: unknown, later: unknown): unknown {
  if (!isObject(earlier) || !isObject(later)) return later;
  // An MCP server of another type shares no settings with the one that it replaces.
  if (typeof earlier.type === 'string' && later.type !== undefined && later.type !== earlier.type) return later;
  const changed = Object.entries(later).map(([key, value]) => [key, overlay(earlier[key], value)] as const);
  return { ...earlier, ...Object.fromEntries(changed) };
}

function union(earlier: string[], later: string[]): string[] {
  return [...new Set([...earlier, ...later])];
}
