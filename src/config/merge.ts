import type { PermissionConfig } from '../permissions/policy.ts';
import type { Config } from './schema.ts';

type Rules = Exclude<PermissionConfig[string], string>;

/** Objects merge key by key and other values replace, except that instructions, skill folders and rules add up. */
export function mergeConfig(earlier: Config, layer: unknown, check: (sum: unknown) => Config): Config {
  const config = check(overlay(earlier, layer));
  // All that the layer says is in the sum, which has just passed.
  const later = layer as Config;
  if (earlier.instructions && later.instructions) config.instructions = union(earlier.instructions, later.instructions);
  if (earlier.skills?.paths && later.skills?.paths) {
    config.skills!.paths = union(earlier.skills.paths, later.skills.paths);
  }
  if (later.permission) config.permission = mergePermissions(earlier.permission, later.permission);
  for (const [name, { permission }] of Object.entries(later.agent ?? {})) {
    if (permission) config.agent![name]!.permission = mergePermissions(earlier.agent?.[name]?.permission, permission);
  }
  return config;
}

/**
 * Rules that decide as the earlier ones followed by the later ones would. An object holds a key only once, so a
 * permission that both name moves to the end, and takes along every rule so far that applies to it.
 */
export function mergePermissions(earlier: PermissionConfig | undefined, later: PermissionConfig): PermissionConfig {
  const merged = new Map(Object.entries(earlier ?? {}));
  for (const [name, rules] of Object.entries(later)) {
    let key = name;
    // A wildcard cannot move past the names that it covers, but `**` means the same as `*`.
    while (merged.has(key) && key.includes('*')) key = key.replace('*', '**');
    const before = merged.has(key) ? [...merged].filter(([other]) => covers(other, key)).map(([, kept]) => kept) : [];
    merged.delete(key);
    merged.set(key, before.length > 0 && typeof rules !== 'string' ? inOrder([...before, rules]) : rules);
  }
  return Object.fromEntries(merged);
}

function inOrder(groups: PermissionConfig[string][]): Rules {
  const rules = new Map<string, Rules[string]>();
  for (const group of groups) {
    for (const [pattern, action] of Object.entries(typeof group === 'string' ? { '*': group } : group)) {
      rules.delete(pattern);
      rules.set(pattern, action);
    }
  }
  return Object.fromEntries(rules);
}

function covers(wildcard: string, name: string): boolean {
  return new RegExp(`^${wildcard.replace(/[^\w*]/g, '\\$&').replace(/\*+/g, '.*')}$`).test(name);
}

function overlay(earlier: unknown, later: unknown): unknown {
  if (!isObject(earlier) || !isObject(later)) return later;
  // An MCP server of another type shares no settings with the one that it replaces.
  if (typeof earlier.type === 'string' && later.type !== undefined && later.type !== earlier.type) return later;
  const changed = Object.entries(later).map(([key, value]) => [key, overlay(earlier[key], value)] as const);
  return { ...earlier, ...Object.fromEntries(changed) };
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

function union(earlier: string[], later: string[]): string[] {
  return [...new Set([...earlier, ...later])];
}
