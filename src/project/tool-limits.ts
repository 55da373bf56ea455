// Turns an agent's `tools` and `disallowedTools` into permission rules that can only narrow.
import { mergePermissions } from '../options/config/merge.ts';
import { type PermissionConfig, type Rule, parseRules } from '../permissions/rules.ts';
import { wildcard } from '../permissions/wildcard.ts';
import { isUnknownTool, parseTool, splitToolList } from './tool-names.ts';
import type { Agent } from './types.ts';

const MAX_TOOLS = 200;
/** Each tool is combined with each of the agent's own rules. */
const MAX_COMBINED_RULES = 1000;

export interface ToolFields {
  tools?: string | string[] | Record<string, boolean> | undefined;
  disallowedTools?: string | string[] | undefined;
}

/** The agent, held to these fields as well. It throws for an entry that cannot be enforced. */
export function limitTools(agent: Agent, fields: ToolFields, warn: (problem: string) => void): Agent {
  const { tools = {}, disallowedTools = [] } = fields;
  const isList = typeof tools === 'string' || Array.isArray(tools);
  const switches = isList ? splitToolList(tools).map((entry) => [entry, true] as const) : Object.entries(tools);
  const disallowed = splitToolList(disallowedTools);
  const entries = [...switches.map(([entry]) => entry), ...disallowed];
  if (entries.length > MAX_TOOLS) throw new Error(`it names over ${MAX_TOOLS} tools; join some with *`);
  const unknown = entries.filter(isUnknownTool);
  if (unknown.length > 0) warn(`names tools that are not built in: ${unknown.join(', ')}. Check the spelling`);

  const listed = switches.flatMap(([entry, on]) => parseTool(entry, on ? 'allow' : 'deny'));
  const rules: Rule[] = isList ? [{ permission: '*', pattern: '*', action: 'deny' }, ...listed] : listed;
  // Only a wildcard can have exceptions. Any other tool that is turned off stays off, as `write: false` beside `edit: true`.
  const hasException = (rule: Rule, index: number): boolean =>
    rule.permission.includes('*') &&
    rules.slice(index).some(({ permission, action }) => action === 'allow' && covers(rule.permission, permission));
  const denied = [
    ...rules.filter((rule, index) => rule.action === 'deny' && !hasException(rule, index)),
    ...disallowed.flatMap((entry) => parseTool(entry, 'deny')),
  ];
  const isAllowList = rules.some((rule, index) => rule.action === 'deny' && hasException(rule, index));
  return withDenials(isAllowList ? withAllowList(agent, rules, warn) : agent, denied);
}

/** `deny` outranks any --allow. The copy in `permission` is what a server holds its other agents to. */
function withDenials(agent: Agent, denied: Rule[]): Agent {
  if (denied.length === 0) return agent;
  const deny = [...(agent.deny ?? []), ...denied.map(({ permission, pattern }) => `${permission}:${pattern}`)];
  return { ...agent, deny, permission: appendRules(agent.permission, denied) };
}

/** The policy lets trusted rules widen, and lets flags outrank them. A list must do neither, so it is not trusted. */
function withAllowList(agent: Agent, list: Rule[], warn: (problem: string) => void): Agent {
  const own = parseRules(agent.permission);
  if (agent.trusted && own.some(({ action, permission }) => action === 'allow' && isOffByDefault(permission))) {
    warn('has a list of tools, so its "permission" only narrows. Allow what it needs with --allow, or in config');
  }
  // Leaving the workspace is a permission, but no tool that a list could name.
  const outside: Rule = { permission: 'external_directory', pattern: '*', action: 'allow' };
  const everything: Rule = { permission: '*', pattern: '*', action: 'allow' };
  const combined = [everything, ...list, outside].flatMap((rule) =>
    rule.action === 'allow' ? [rule, ...own.flatMap((ownRule) => overlap(rule, ownRule))] : [rule],
  );
  if (combined.length > MAX_COMBINED_RULES) throw new Error('it has too many tools and rules; join some with *');
  return { ...agent, trusted: false, permission: appendRules(undefined, combined) };
}

function isOffByDefault(permission: string): boolean {
  return ['bash', 'webfetch', 'external_directory'].some((name) => covers(permission, name));
}

/** The agent's own rule, cut down to what `allowed` covers. Where no rule can say that, it errs towards denial. */
function overlap(allowed: Rule, own: Rule): Rule[] {
  // The pattern in a rule such as `*:secrets` may not suit this one permission, and the policy would refuse it.
  if (own.permission.includes('*') && own.pattern !== '*' && own.action !== 'allow')
    return [{ ...own, action: 'deny' }];
  const permission = narrower(allowed.permission.toLowerCase(), own.permission.toLowerCase());
  const pattern = narrower(allowed.pattern, own.pattern);
  if (permission && pattern) return [{ permission, pattern, action: own.action }];
  const mayOverlap = permission !== undefined || (allowed.permission.includes('*') && own.permission.includes('*'));
  if (own.action === 'allow' || !mayOverlap) return [];
  return [{ permission: permission ?? own.permission, pattern: own.pattern, action: 'deny' }];
}

function narrower(a: string, b: string): string | undefined {
  if (wildcard(a)(b)) return b;
  return wildcard(b)(a) ? a : undefined;
}

function covers(general: string, particular: string): boolean {
  return wildcard(general.toLowerCase())(particular.toLowerCase());
}

function appendRules(config: PermissionConfig | undefined, rules: Rule[]): PermissionConfig {
  return rules.reduce<PermissionConfig>(
    (sum, { permission, pattern, action }) => mergePermissions(sum, { [permission]: { [pattern]: action } }),
    config ?? {},
  );
}
