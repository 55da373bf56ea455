import { isAbsolute, resolve } from 'node:path';
import { Failure } from '../contract/failure.ts';
import { isInside, realPath } from './paths.ts';
import { anyOf, type Matcher, wildcard } from './wildcard.ts';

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

/** A rule made ready for one permission. */
export interface Matching extends SourcedRule {
  matches: Matcher;
}

export interface Place {
  dir: string;
  home: string | undefined;
}

const MAX_RULES = 2000;
const MAX_PATTERN_LENGTH = 4096;

export const STRICTNESS: Record<Action, number> = { allow: 0, ask: 1, deny: 2 };
export const ON_PATHS: ReadonlySet<string> = new Set(['read', 'edit', 'glob', 'grep', 'external_directory']);
const WITH_PATTERNS = [...ON_PATHS, 'write', 'bash', 'task', 'skill', 'webfetch'];

/** The first of the strictest. */
export function stricter<T extends Ruling>(a: T, b: T): T {
  return STRICTNESS[b.action] > STRICTNESS[a.action] ? b : a;
}

export function rulesOfConfig(config: PermissionConfig = {}, because?: string): SourcedRule[] {
  const rules = entriesOf(config).flatMap(([permission, patterns]) =>
    entriesOf(patterns).map(([pattern, action]) => ({ permission, pattern, action, because })),
  );
  if (rules.length > MAX_RULES) refuse(`There are over ${MAX_RULES} permission rules. Merge some with *.`);
  return rules.map(checked);
}

function entriesOf<T>(value: Action | Record<string, T>): [string, T | Action][] {
  return typeof value === 'object' && value !== null ? Object.entries(value) : [['*', value]];
}

export function ruleOfFlag(action: 'allow' | 'deny', value: string): SourcedRule {
  const [, permission, pattern = '*'] = /^([\w.*-]+)(?::\s*(\S.*))?$/s.exec(value.trim()) ?? [];
  const flag = flagFor(action, value);
  if (!permission) refuse(`${flag} is not a rule. Write PERMISSION or PERMISSION:PATTERN, as in 'bash:npm test *'.`);
  if (pattern !== '*' && !WITH_PATTERNS.some(wildcard(permission.toLowerCase()))) {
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

/** The rules on one permission, the last first, since the last that matches wins. */
export function rulesOn(permission: string, rules: SourcedRule[], place: Place): Matching[] {
  return rules
    .filter((rule) => wildcard(rule.permission.toLowerCase())(permission.toLowerCase()))
    .map((rule) => {
      const onPaths = ON_PATHS.has(permission);
      const pattern = onPaths ? plainPath(rule.pattern, place) : singleSpaced(rule.pattern);
      const forms = onPaths ? pathForms(pattern) : [pattern, pattern.replace(/ \*$/, '')];
      return { ...rule, pattern, matches: anyOf(forms) };
    })
    .toReversed();
}

/** Spacing counts for nothing, in a rule or in a command. */
export function singleSpaced(text: string): string {
  return text.trim().replace(/\s+/g, ' ');
}

/** One spelling for the many that people use, such as `./src/`, `src/**` and `~/src`. */
function plainPath(pattern: string, { dir, home }: Place): string {
  const written = pattern.replace(/^~(?=\/|$)/, () => home ?? '~').replace(/(?<=.)\/\*{0,2}$/, '');
  const path = /^\.\.?(\/|$)/.test(written) ? resolve(dir, written) : written;
  // Links are followed only outside the workspace, where no stranger could have laid them.
  return isAbsolute(path) && !isInside(dir, path) ? realPath(dir, path) : path;
}

/** A rule on a folder covers all that is in it, and `**` may stand for no folder at all. */
function pathForms(path: string): string[] {
  const forms = [path, path.replace(/(^|\/)\*\*\//g, '$1')];
  return forms.flatMap((form) => [form, `${form.replace(/\/$/, '')}/*`]);
}
