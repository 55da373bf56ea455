// Turns an agent's `tools` and `disallowedTools` into permission rules that can only narrow.
import { type ExplainedRule, normalizeRule, type Rule } from '../permissions/rules.ts';
import { wildcard } from '../permissions/wildcard.ts';
import { isUnknownTool, parseTool, splitToolList } from './tool-names.ts';

const MAX_TOOLS = 200;
const DENY_ALL: Rule = { permission: '*', pattern: '*', action: 'deny' };
/** Leaving the workspace is a permission, but not a tool that a list could name. */
const ALLOW_OUTSIDE: Rule = { permission: 'external_directory', pattern: '*', action: 'allow' };

interface ToolFields {
  tools?: string | string[] | Record<string, boolean> | undefined;
  disallowedTools?: string | string[] | undefined;
}

/** The rules that hold an agent to these fields. It throws for an entry that cannot be enforced. */
export function parseToolLimits(fields: ToolFields, warn: (problem: string) => void): ExplainedRule[] {
  const { tools = {}, disallowedTools = [] } = fields;
  const isList = typeof tools === 'string' || Array.isArray(tools);
  const switches = isList ? splitToolList(tools).map((entry) => [entry, true] as const) : Object.entries(tools);
  const disallowed = splitToolList(disallowedTools);
  const entries = [...switches.map(([entry]) => entry), ...disallowed];
  if (entries.length > MAX_TOOLS) throw new Error(`it names over ${MAX_TOOLS} tools; join some with *`);
  const unknown = entries.filter(isUnknownTool);
  if (unknown.length > 0) warn(`names tools that are not built in: ${unknown.join(', ')}. Check the spelling`);

  const explain = (field: string) => (rule: Rule) =>
    normalizeRule({ ...rule, because: `the agent's "${field}" ${field === 'tools' ? 'leaves it out' : 'names it'}` });
  const listed = switches.flatMap(([entry, on]) => parseTool(entry, on ? 'allow' : 'deny'));
  const rules = isList ? [DENY_ALL, ...listed] : listed;
  // Only a wildcard can have exceptions. Any other tool that is turned off stays off, as `write: false` beside `edit: true`.
  const hasException = ({ permission }: Rule, index: number): boolean =>
    permission.includes('*') &&
    rules.slice(index).some((later) => later.action === 'allow' && covers(permission, later.permission));
  const staysOff = rules.filter((rule, index) => rule.action === 'deny' && !hasException(rule, index));
  const withExceptions = rules.some((rule, index) => rule.action === 'deny' && hasException(rule, index));
  return [
    ...[...(withExceptions ? [...rules, ALLOW_OUTSIDE] : []), ...staysOff].map(explain('tools')),
    ...disallowed.flatMap((entry) => parseTool(entry, 'deny')).map(explain('disallowedTools')),
  ];
}

function covers(general: string, particular: string): boolean {
  return wildcard(general.toLowerCase())(particular.toLowerCase());
}
