// Turns the entries of Claude Code's `allow`, `ask` and `deny` lists, such as `Read(./secrets/**)`, into our rules.
import { orUndefined } from '../util/errors.ts';
import { findHostMistake } from './hosts.ts';
import { findMistake, type PatternBase } from './patterns.ts';
import {
  checkPattern,
  checkRuleLength,
  type ExplainedRule,
  normalizeRule,
  PATH_PERMISSIONS,
  type Rule,
} from './rules.ts';
import { findPermission, isUnknownTool, parseTool } from './tool-limits.ts';

const ENTRY = /^([\w.*:-]+)\s*(?:\((.*)\))?$/s;

/** Where the paths of a settings file start. */
export interface RuleOrigin extends PatternBase {
  /** The folder that the file was written for, from `dir`. It is empty if that is `dir`. */
  anchor: string;
}

/**
 * The rules that enforce a `deny` or `ask` entry. It gives undefined for an entry that names no tool, which Claude Code
 * ignores too, and throws for one that names a tool and cannot be enforced.
 */
export function parseRestriction(entry: string, action: 'ask' | 'deny', origin: RuleOrigin): Rule[] | undefined {
  const [, name, given] = ENTRY.exec(entry.trim()) ?? [];
  if (!name) {
    if (findPermission(/^\s*(\w+)\s*\(/.exec(entry)?.[1] ?? '')) throw new Error('must end in ), as Read(./.env) does');
    return undefined;
  }
  if (isUnknownTool(name) || (/^[.*]./.test(name) && !name.includes('_'))) return undefined;
  const permission = findPermission(name);
  const specifier = given?.trim() || '*';
  checkRuleLength(specifier);
  // An entry on some arguments of another tool covers every call of it.
  const rules =
    permission && specifier !== '*' ? restrict(name, permission, specifier, origin) : parseTool(name, 'deny');
  return rules.map((rule) => {
    const checked = normalizeRule({ ...rule, action });
    checkPattern(checked, origin);
    return checked;
  });
}

function restrict(name: string, permission: string, specifier: string, origin: RuleOrigin): Rule[] {
  const deny = (on: string, pattern: string): Rule => ({ permission: on, pattern, action: 'deny' });
  if (PATH_PERMISSIONS.has(permission)) {
    const rules = listPathReadings(specifier, origin).map((path) => ({
      ...deny(permission, path),
      written: specifier,
    }));
    // What may not be read may not be edited either. A build must still be able to write a folder such as dist.
    const edits =
      permission === 'read' ? rules.map((rule) => ({ ...rule, permission: 'edit', isForFileTools: true })) : [];
    return [...rules, ...edits];
  }
  if (permission === 'webfetch' && !/^(domain:|https?:|\*)/.test(specifier)) specifier = `domain:${specifier}`;
  const rules = parseTool(`${name}(${specifier})`, 'deny');
  if (permission === 'bash') return rules.map((rule) => markWholeLine(rule, origin));
  const host = permission === 'webfetch' && /^domain:\s*(.+)/.exec(specifier)?.[1];
  return host && !findHostMistake(host, true) ? [...rules, deny('net', host)] : rules;
}

/** Our own config refuses a pattern such as `curl * | sh`. In another agent's, it is looked for in the whole line. */
export function markWholeLine(rule: Rule, base: PatternBase): Rule {
  return findMistake('bash', rule.pattern, base) ? { ...rule, isForWholeLine: true } : rule;
}

/** Every place that a path in .gitignore's syntax may mean. `//` starts an absolute path, and `/` one in the project. */
function listPathReadings(specifier: string, origin: RuleOrigin): string[] {
  // An exception is left out, which only restricts more.
  if (specifier.startsWith('!')) return [];
  const expanded = specifier.replace(/^\$(HOME\b|\{HOME\})/, '~').replace(/^\$\{?CLAUDE_PROJECT_DIR\b\}?/, '.');
  // An odd character in a name is matched by `?`.
  const written = findMistake('read', expanded, origin)
    ? expanded.split(/\s*[,;|]\s*/).map((path) => path.replaceAll('\\', '/').replace(/[^\p{L}\p{N}_./*~-]/gu, '?'))
    : [expanded];
  return written.filter(Boolean).flatMap((path) => {
    if (path.startsWith('//')) return [path.slice(1)];
    if (/^~(\/|$)/.test(path)) return [path];
    const inFolder = path.replace(/^\.?\//, '');
    const forms = /^(\.{0,2}|\*\*)\//.test(path) ? [inFolder] : [path, `**/${path}`];
    const folders = origin.anchor ? ['.', origin.anchor] : ['.'];
    return [
      ...folders.flatMap((folder) => forms.map((form) => `${folder}/${form}`)),
      ...(path[0] === '/' ? [path] : []),
    ];
  });
}

/** The rules for an `allow` entry, or undefined if no rule grants exactly that. */
export function parseGrant(entry: string): ExplainedRule[] | undefined {
  const [, name = '', specifier = ''] = ENTRY.exec(entry.trim()) ?? [];
  // MCP tools are allowed by default.
  if (name.startsWith('mcp__')) return [];
  const permission = findPermission(name);
  if (!permission) return name === '' || isUnknownTool(name) || /[_*]/.test(name) ? undefined : [];
  // The rule that opens a folder outside the workspace would open it to edits too.
  if (PATH_PERMISSIONS.has(permission) && /^(\/\/|~|\.\.\/)/.test(specifier)) return undefined;
  return orUndefined(() => parseTool(entry.trim(), 'allow').map(normalizeRule));
}
