import { Failure } from '../protocol/failure.ts';
import { findMistake, pathReadings, type Place, textReadings, WITH_PATTERNS, withContents } from './patterns.ts';
import { glob, type Matcher, wildcard } from './wildcard.ts';

export type Action = 'allow' | 'ask' | 'deny';
export type PermissionConfig = Action | Record<string, Action | Record<string, Action>>;

export interface Rule {
  permission: string;
  pattern: string;
  action: Action;
}

/** An answer, with the reason that no `--allow` can change it, if so. */
export interface Ruling {
  action: Action;
  because?: string;
}

export type SourcedRule = Rule & Ruling;

/** One reading of a rule's pattern, made ready for one permission. */
export interface Matching extends SourcedRule {
  matches: Matcher;
}

const MAX_RULES = 2000;
const MAX_PATTERN_LENGTH = 4096;

export const STRICTNESS: Record<Action, number> = { allow: 0, ask: 1, deny: 2 };
export const PATH_PERMISSIONS: ReadonlySet<string> = new Set(['read', 'edit', 'glob', 'grep', 'external_directory']);

/** The first of the strictest. */
export function stricter<T extends Ruling>(a: T, b: T): T {
  return STRICTNESS[b.action] > STRICTNESS[a.action] ? b : a;
}

export function parseRules(config: PermissionConfig = {}, because?: string): SourcedRule[] {
  const rules = entriesOf(config).flatMap(([permission, patterns]) =>
    entriesOf(patterns).map(([pattern, action]) => ({ permission, pattern, action, because })),
  );
  if (rules.length > MAX_RULES) refuse(`There are over ${MAX_RULES} permission rules. Merge some with *.`);
  return rules.map(checked);
}

function entriesOf<T>(value: Action | Record<string, T>): [string, T | Action][] {
  return typeof value === 'object' && value !== null ? Object.entries(value) : [['*', value]];
}

export function parseRuleFlag(action: 'allow' | 'deny', value: string): SourcedRule {
  const [, permission, pattern = '*'] = /^([\w.*-]+)(?::\s*(\S.*))?$/s.exec(value.trim()) ?? [];
  const flag = flagFor(action, value);
  if (!permission) refuse(`${flag} is not a rule. Write PERMISSION or PERMISSION:PATTERN, as in 'bash:npm test *'.`);
  if (pattern !== '*' && ![...WITH_PATTERNS, 'write'].some(wildcard(permission.toLowerCase()))) {
    refuse(`${flag} would never match. Only these take a pattern: ${WITH_PATTERNS.join(', ')}.`);
  }
  return checked({ permission, pattern, action, because: action === 'deny' ? `${flag} forbids it` : undefined });
}

/** Quoted, so that it can be pasted into a shell. */
export function flagFor(action: Action, rule: string): string {
  return `--${action} ${/^[\w:./-]+$/.test(rule) ? rule : `'${rule.replaceAll("'", "'\\''")}'`}`;
}

function checked(rule: SourcedRule): SourcedRule {
  if (rule.permission.length + rule.pattern.length > MAX_PATTERN_LENGTH) {
    refuse(`A permission rule is over ${MAX_PATTERN_LENGTH} characters. Shorten it with *.`);
  }
  if (!Object.hasOwn(STRICTNESS, rule.action)) refuse(`The rule for ${rule.permission} must be allow, ask or deny.`);
  return rule.permission.toLowerCase() === 'write' ? { ...rule, permission: 'edit' } : rule;
}

function refuse(message: string): never {
  throw new Failure('invalid_input', message);
}

/** Throws `invalid_input` for a `deny` or `ask` whose pattern would not restrict what it seems to. */
export function checkPattern({ permission, pattern, action }: Rule, place: Place): void {
  if (action === 'allow' || pattern === '*') return;
  const fixes = WITH_PATTERNS.filter(wildcard(permission.toLowerCase())).map((name) =>
    findMistake(name, pattern, place),
  );
  // A rule on several permissions, such as `*:secrets`, needs to suit only one of them.
  if (fixes.includes(undefined)) return;
  const fix = fixes[0] ?? `Only these take a pattern: ${WITH_PATTERNS.join(', ')}`;
  refuse(`The ${action} rule "${permission}:${pattern}" would not match as it is written. ${fix}.`);
}

/** The rules on one permission, the last first, since the last that matches wins. */
export function rulesOn(permission: string, rules: SourcedRule[], place: Place): Matching[] {
  return rules
    .filter((rule) => wildcard(rule.permission.toLowerCase())(permission.toLowerCase()))
    .flatMap((rule) => {
      const restricts = rule.action !== 'allow';
      const compile = restricts ? glob : wildcard;
      if (!PATH_PERMISSIONS.has(permission)) {
        const readings = textReadings(permission, rule.pattern, restricts).toReversed();
        return readings.map((pattern) => ({ ...rule, pattern, matches: compile(pattern) }));
      }
      return pathReadings(rule.pattern, restricts, place).map((pattern) => {
        const forms = withContents(pattern).map(compile);
        return { ...rule, pattern, matches: (path: string) => forms.some((matches) => matches(path)) };
      });
    })
    .toReversed();
}
