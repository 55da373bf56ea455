import { Failure } from '../protocol/failure.ts';
import { quoteForShell } from '../util/text.ts';
import { matchHosts } from './hosts.ts';
import {
  expandBraces,
  findMistake,
  findSandboxMistake,
  pathReadings,
  PATTERN_PERMISSIONS,
  type PatternBase,
  SANDBOX_ONLY_PERMISSIONS,
  textReadings,
  withContents,
} from './patterns.ts';
import { glob, type Matcher, wildcard } from './wildcard.ts';

export type Action = 'allow' | 'ask' | 'deny';
/** Rules as config writes them: by permission, and then by pattern. */
export type PermissionConfig = Action | Record<string, Action | Record<string, Action>>;

export interface Rule {
  permission: string;
  pattern: string;
  action: Action;
  /** The MCP server whose tool it names, if it was written as `mcp__SERVER__TOOL`. */
  server?: string;
  /** It names several commands or a redirection, so it is tried on a whole shell line. */
  isForWholeLine?: boolean;
  /** The sandbox ignores it. */
  isForFileTools?: boolean;
  /** The text that the user wrote, if `pattern` is one of several readings of it. */
  written?: string;
}

/** What the rules say. `because` is set when no `--allow` can change it, and gives the reason. */
export interface RuleOutcome {
  action: Action;
  because?: string;
}

/** A rule, with the reason to give when it refuses a call. */
export type ExplainedRule = Rule & RuleOutcome;

/** Rules from another agent's settings, or from a command. */
export interface AddedRules {
  /** They come after the defaults, so config and flags outrank them. */
  grants?: ExplainedRule[] | undefined;
  /** Lists of rules that only narrow, and that no flag lifts. They may name tools that the run does not have. */
  restrictions?: ExplainedRule[][] | undefined;
}

/** One reading of a rule's pattern, compiled for one permission. */
export interface CompiledRule extends ExplainedRule {
  written: string;
  matches: Matcher;
}

const MAX_RULES = 2000;
const MAX_PATTERN_LENGTH = 4096;

export const STRICTNESS: Record<Action, number> = { allow: 0, ask: 1, deny: 2 };
/** The permissions that decide which paths a sandbox shows. */
export const SANDBOX_PATH_PERMISSIONS: string[] = ['read', 'edit', 'external_directory'];
/** The permissions that a sandbox enforces. Every other one is about our own tools. */
export const SANDBOX_PERMISSIONS: string[] = [...SANDBOX_PATH_PERMISSIONS, ...SANDBOX_ONLY_PERMISSIONS];
/** The permissions whose patterns are paths. */
export const PATH_PERMISSIONS: ReadonlySet<string> = new Set(['read', 'edit', 'glob', 'grep', 'external_directory']);

/** The stricter of the two, or the first if they are equal. */
export function stricter<T extends RuleOutcome>(a: T, b: T): T {
  return STRICTNESS[b.action] > STRICTNESS[a.action] ? b : a;
}

/** Flattens config into a list of rules, in order. It throws `invalid_input` for a bad one. */
export function parseRules(config: PermissionConfig = {}, because?: string): ExplainedRule[] {
  const rules = listEntries(config).flatMap(([permission, patterns]) =>
    listEntries(patterns).map(([pattern, action]) => ({ permission, pattern, action, because })),
  );
  if (rules.length > MAX_RULES) refuse(`There are over ${MAX_RULES} permission rules. Merge some with *.`);
  return rules.map(normalizeRule);
}

function listEntries<T>(value: Action | Record<string, T>): [string, T | Action][] {
  return typeof value === 'object' && value !== null ? Object.entries(value) : [['*', value]];
}

/** Parses the value of `--allow` or `--deny`. It throws `invalid_input` for a bad one. */
export function parseRuleFlag(action: 'allow' | 'deny', value: string): ExplainedRule {
  const [, permission, pattern = '*'] = /^([\w.*-]+)(?::\s*(\S.*))?$/s.exec(value.trim()) ?? [];
  const flag = formatFlag(action, value);
  if (!permission) refuse(`${flag} is not a rule. Write PERMISSION or PERMISSION:PATTERN, as in 'bash:npm test *'.`);
  if (pattern !== '*' && ![...PATTERN_PERMISSIONS, 'write'].some(wildcard(permission.toLowerCase()))) {
    refuse(`${flag} would never match. Only these take a pattern: ${PATTERN_PERMISSIONS.join(', ')}.`);
  }
  return normalizeRule({ permission, pattern, action, because: action === 'deny' ? `${flag} forbids it` : undefined });
}

/** A rule as a flag, quoted so that it can be pasted into a shell. */
export function formatFlag(action: Action, rule: string): string {
  return `--${action} ${quoteForShell(rule)}`;
}

/** Checks a rule's length and action, and turns `write` into `edit`. */
export function normalizeRule(rule: ExplainedRule): ExplainedRule {
  checkRuleLength(rule.permission + rule.pattern);
  if (!Object.hasOwn(STRICTNESS, rule.action)) refuse(`The rule for ${rule.permission} must be allow, ask or deny.`);
  const name = rule.permission.toLowerCase();
  const fix =
    SANDBOX_ONLY_PERMISSIONS.includes(name) && findSandboxMistake(name, rule.pattern, rule.action !== 'allow');
  // What follows an equals sign may be a credential.
  if (fix) refuse(`The rule "${name}:${rule.pattern.replace(/=.+/s, '=...')}" cannot be used. ${fix}.`);
  return name === 'write' ? { ...rule, permission: 'edit' } : rule;
}

/** Throws `invalid_input` for a rule that is too long to be looked at. */
export function checkRuleLength(rule: string): void {
  if (rule.length <= MAX_PATTERN_LENGTH) return;
  refuse(`A permission rule is over ${MAX_PATTERN_LENGTH} characters. Shorten it with *.`);
}

function refuse(message: string): never {
  throw new Failure('invalid_input', message);
}

/** Throws `invalid_input` for a `deny` or `ask` whose pattern would not restrict what it seems to. */
export function checkPattern({ permission, pattern, action, isForWholeLine }: Rule, base: PatternBase): void {
  if (isForWholeLine || action === 'allow' || pattern === '*') return;
  const fixes = PATTERN_PERMISSIONS.filter(wildcard(permission.toLowerCase())).map((name) =>
    SANDBOX_ONLY_PERMISSIONS.includes(name)
      ? findSandboxMistake(name, pattern, true)
      : findMistake(name, pattern, base),
  );
  // A rule on several permissions, such as `*:secrets`, needs to suit only one of them.
  if (fixes.includes(undefined)) return;
  const fix = fixes[0] ?? `Only these take a pattern: ${PATTERN_PERMISSIONS.join(', ')}`;
  refuse(`The ${action} rule "${permission}:${pattern}" would not match as it is written. ${fix}.`);
}

/** The rules on one permission, the last first, since the last that matches wins. */
export function compileRules(permission: string, rules: ExplainedRule[], base: PatternBase): CompiledRule[] {
  return rules
    .filter((rule) => wildcard(rule.permission.toLowerCase())(permission.toLowerCase()))
    .flatMap((given) => {
      const rule = { written: given.pattern, ...given };
      const restricts = rule.action !== 'allow';
      const compile = restricts ? glob : wildcard;
      if (SANDBOX_ONLY_PERMISSIONS.includes(permission)) {
        // `--allow '*'` means every tool. Only a rule that names the permission opens the sandbox.
        if (!restricts && rule.permission.toLowerCase() !== permission) return [];
        return expandBraces(rule.pattern).map((pattern) => {
          const matches = permission === 'net' ? matchHosts(pattern, restricts) : compile(pattern);
          return { ...rule, pattern, matches };
        });
      }
      if (!PATH_PERMISSIONS.has(permission)) {
        const readings = textReadings(permission, rule.pattern, restricts).toReversed();
        return readings.map((pattern) => ({ ...rule, pattern, matches: compile(pattern) }));
      }
      return pathReadings(rule.pattern, restricts, base).map((pattern) => {
        const forms = withContents(pattern).map(compile);
        return { ...rule, pattern, matches: (path: string) => forms.some((matches) => matches(path)) };
      });
    })
    .toReversed();
}
