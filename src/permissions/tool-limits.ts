// Turns an agent's `tools` and `disallowedTools` into permission rules that can only narrow.
// Entries may be in our own spelling or in Claude Code's.
import { legalToolName } from './mcp-names.ts';
import { SANDBOX_ONLY_PERMISSIONS } from './patterns.ts';
import { type ExplainedRule, normalizeRule, PATH_PERMISSIONS, type Rule } from './rules.ts';
import { wildcard } from './wildcard.ts';

const MAX_TOOLS = 200;
const DENY_ALL: Rule = { permission: '*', pattern: '*', action: 'deny' };
/** These are permissions, but not tools that a list could name. The run's own rules decide them. */
export const NOT_TOOLS: Rule[] = ['external_directory', ...SANDBOX_ONLY_PERMISSIONS].map((permission) => ({
  permission,
  pattern: '*',
  action: 'allow',
}));

/** The permission behind each tool's name, in lower case. */
const PERMISSIONS = new Map(
  Object.entries({
    read: ['read', 'notebookread'],
    edit: ['edit', 'write', 'multiedit', 'notebookedit', 'patch', 'apply_patch'],
    glob: ['glob', 'ls', 'list'],
    grep: ['grep'],
    bash: ['bash', 'shell'],
    task: ['task', 'agent'],
    skill: ['skill'],
    webfetch: ['webfetch'],
  }).flatMap(([permission, names]) => names.map((name) => [name, permission])),
);

/** Tools that other agents have and truerun does not. Naming one is no mistake. */
const ABSENT =
  /^(todo(read|write)|(web|code|tool)search|bashoutput|kill(bash|shell)|task\w+|(enter|exit)(planmode|worktree)|sendmessage|team(create|delete)|cron(create|delete|list)|monitor|powershell|(list|read)mcpresources?tool|(askuser)?question|slashcommand|lsp)$/;

/** A longer MCP name keeps this many characters, and ends in a hash. */
const HASHED_NAME = { over: 64, keeps: 55 };

interface ToolFields {
  tools?: string | string[] | Record<string, boolean> | undefined;
  disallowedTools?: string | string[] | undefined;
}

/** The rules that hold an agent to these fields. It throws for an entry that cannot be enforced. */
export function parseToolLimits(
  fields: ToolFields,
  warn: (problem: string) => void,
  owner = "the agent's",
): ExplainedRule[] {
  const { tools = {}, disallowedTools = [] } = fields;
  const isList = typeof tools === 'string' || Array.isArray(tools);
  const switches = isList ? splitToolList(tools).map((entry) => [entry, true] as const) : Object.entries(tools);
  const disallowed = splitToolList(disallowedTools);
  const entries = [...switches.map(([entry]) => entry), ...disallowed];
  if (entries.length > MAX_TOOLS) throw new Error(`it names over ${MAX_TOOLS} tools; join some with *`);
  const unknown = entries.filter(isUnknownTool);
  if (unknown.length > 0) warn(`names tools that are not built in: ${unknown.join(', ')}. Check the spelling`);

  const explain =
    (field: string) =>
    (rule: Rule): ExplainedRule =>
      normalizeRule({ ...rule, because: `${owner} "${field}" ${field === 'tools' ? 'leaves it out' : 'names it'}` });
  const listed = switches.flatMap(([entry, on]) => parseTool(entry, on ? 'allow' : 'deny'));
  const rules = isList ? [DENY_ALL, ...listed] : listed;
  // Only a wildcard can have exceptions. Any other tool that is turned off stays off, as `write: false` beside `edit: true`.
  const hasException = ({ permission }: Rule, index: number): boolean =>
    permission.includes('*') &&
    rules.slice(index).some((later) => later.action === 'allow' && covers(permission, later.permission));
  const staysOff = rules.filter((rule, index) => rule.action === 'deny' && !hasException(rule, index));
  const withExceptions = rules.some((rule, index) => rule.action === 'deny' && hasException(rule, index));
  return [
    ...[...(withExceptions ? [...rules, ...NOT_TOOLS] : []), ...staysOff].map(explain('tools')),
    ...disallowed.flatMap((entry) => parseTool(entry, 'deny')).map(explain('disallowedTools')),
  ];
}

function covers(general: string, particular: string): boolean {
  return wildcard(general.toLowerCase())(particular.toLowerCase());
}

/** Splits `Read, Bash(git add, git commit)` at the commas and spaces outside parentheses. */
export function splitToolList(list: string | string[]): string[] {
  return [list].flat().flatMap((text) => text.match(/[^\s,(]*\((?:[^()]|\([^()]*\))*\)?[^\s,]*|[^\s,]+/g) ?? []);
}

/** The permission behind a built-in tool's name, in either spelling. */
export function findPermission(tool: string): string | undefined {
  return PERMISSIONS.get(tool.toLowerCase());
}

/** Whether this entry looks like a mistake. It may still name a tool that a program adds through the library. */
export function isUnknownTool(entry: string): boolean {
  const name = entry.split('(')[0]!.toLowerCase();
  return !PERMISSIONS.has(name) && !ABSENT.test(name) && !/[_*]/.test(name);
}

/** The rules that allow or deny what one entry names. It throws for an entry that no rule can express. */
export function parseTool(entry: string, action: 'allow' | 'deny'): Rule[] {
  const [, name, specifier] = /^([\w.*:-]+)(?:\((.+)\))?$/s.exec(entry) ?? [];
  const unreadable = new Error(`"${entry}" is not a tool; write a name such as Read, or a pattern such as Bash(git *)`);
  if (!name) throw unreadable;
  const known = findPermission(name);
  if (!known) {
    if (specifier && specifier !== '*') throw unreadable;
    const server = /^mcp__(.+?)(?:__|$)/.exec(name)?.[1];
    return [{ permission: externalName(name), pattern: '*', action, ...(server && { server }) }];
  }
  const whole = /^notebook/i.test(name) ? '*.ipynb' : '*';
  const patterns = specifier ? parseSpecifier(known, specifier.trim(), action) : [whole];
  return patterns.map((pattern) => ({ permission: known, pattern, action }));
}

/** `mcp__server__tool` is our `server_tool`, and `mcp__server` stands for all the tools of that server. */
function externalName(name: string): string {
  const [, server, tool = '*'] = /^mcp__(.+?)(?:__(.+))?$/.exec(name) ?? [];
  if (!server) return name.replaceAll(':', '_');
  if (server === '*') return `*_${tool}`;
  const [first = '', ...rest] = tool.split('*');
  const ours = [legalToolName([server, first]), ...rest].join('*');
  return ours.length > HASHED_NAME.over ? `${ours.slice(0, HASHED_NAME.keeps)}_*` : ours;
}

function parseSpecifier(permission: string, specifier: string, action: 'allow' | 'deny'): string[] {
  // Claude Code starts an absolute path with two slashes, and a path in the project with one.
  if (PATH_PERMISSIONS.has(permission)) {
    const path = specifier.replace(/^\//, '');
    return action === 'deny' ? [...new Set([path, specifier.replace(/^\/\//, '/')])] : [path];
  }
  if (permission === 'webfetch' && specifier.startsWith('domain:')) {
    const host = specifier.slice('domain:'.length).trim().toLowerCase();
    if (action === 'deny') return [`*://${host}/*`, `*://${host}:*`];
    // A * in a rule also matches a slash, so it would let any host through.
    if (host.includes('*')) throw new Error(`WebFetch(${specifier}) cannot be enforced; list each domain in full`);
    return [`https://${host}/*`, `http://${host}/*`];
  }
  // One entry may hold several patterns, as in Task(a, b) or Bash(git add:*, git commit:*).
  const patterns = specifier.split(permission === 'bash' ? /(?<=\*),/ : ',');
  return patterns.map((pattern) => pattern.trim().replace(/:\*$/, ' *')).filter(Boolean);
}
