// What a rule's pattern means. A restriction (`deny` or `ask`) covers every likely reading of its pattern, and is refused
// if it cannot match what its writer meant. An allow is read narrowly, since one that misses opens nothing.
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { isAbsolute, join, normalize, resolve } from 'node:path';
import { Failure } from '../protocol/failure.ts';
import { isInside, linkNames, realPath } from '../util/paths.ts';
import { findHostMistake } from './hosts.ts';
import { wildcard } from './wildcard.ts';

/** The folders that relative patterns and `~` start from. */
export interface PatternBase {
  dir: string;
  home: string | undefined;
}

const MAX_ALTERNATIVES = 256;
const INNERMOST_BRACES = /(?<!\$)\{([^{}]+)\}/;

/** Each pattern that shows a mistake, with the advice to give for it. */
type Mistakes = [sign: RegExp, fix: string][];

const NEGATION = 'Patterns cannot be negated. In config, deny "*" and then allow the exceptions';
const REGEX = 'It is not read as a regular expression. Use * for any text, and {a,b} for alternatives';
const LIST = 'Give each pattern a rule of its own, or write {a,b}';
const SPACED_LIST = `${LIST}. For a space in a name, write ?`;

/** These are tried on each alternative, once braces are expanded. */
const NAME_MISTAKES: Mistakes = [
  [/^\s*$/, 'Its pattern is empty. Write * for everything'],
  [/^!/, NEGATION],
  [/^\^|\$$|\||(?<!\/)\.\+|[!@+]\(|\\[.dsw]\W|\\\./, REGEX],
  [/\\/, 'Write / between folders. Nothing needs an escape'],
  [/[,;\n]/, LIST],
  [/^\s|\s$|^["']/, 'Leave out the quotes or spaces around the pattern'],
];
const PATH_MISTAKES: Mistakes = [
  ...NAME_MISTAKES,
  // The part before the space is a whole pattern already, since it ends in an extension, a slash or a slash and stars.
  [/(\.[a-z]\w*|\.\*|\/\**|\w\*)\s+\S*[*./]/i, SPACED_LIST],
  [/^\$\{?[A-Z_]{2}|^~\w+\//, 'Variables are not expanded. Write the path out, or start it with ~/'],
  [/^[^{]*\}|\{[^}]*$/, 'Its braces do not pair up. Quote the rule, and write {a,b}'],
  [/\[[^\]]*$|\[:\w+:\]/, 'Write a set of characters as [abc] or [a-z]'],
];
const MISTAKES: Record<string, Mistakes> = {
  external_directory: [...PATH_MISTAKES, [/^[^/~.*]/, 'Write an absolute path, or use read or edit for the workspace']],
  read: PATH_MISTAKES,
  edit: PATH_MISTAKES,
  glob: PATH_MISTAKES,
  grep: PATH_MISTAKES,
  task: NAME_MISTAKES,
  skill: NAME_MISTAKES,
  webfetch: [
    [/^!/, NEGATION],
    [/^(?!\*|https?[:*])/i, 'It is tried on the whole URL. Write it as https://example.com/*'],
    [/\\|\||\$$/, REGEX],
    [/[,\s]\s*(\*|http)/i, LIST],
  ],
  bash: [
    [/^\s*$/, 'Its pattern is empty. Write * for everything'],
    [/^!/, NEGATION],
    [/^\^|\\[sb]|\w\|\w|\.[*+]\$$| \.\+|^\w+\.\*|^\.\*/, REGEX],
    [/^(?!\[\[|\(\(|\$).*(\||&&|[\w*]; )/, 'Each command of a line is judged alone. Name one, as in "sh *"'],
    [/^[^[($].*[ *]>>?[ *]/, 'A redirection is judged as an edit of its file. Deny that, as in edit:PATH'],
    [/^\S*,|\*\s?,/, LIST],
  ],
};

/** These open the sandbox to hosts and to variables. No tool has them. */
export const SANDBOX_ONLY_PERMISSIONS: string[] = ['net', 'env'];
/** The permissions that take a pattern. */
export const PATTERN_PERMISSIONS: string[] = [...Object.keys(MISTAKES), ...SANDBOX_ONLY_PERMISSIONS];

/** How to correct the pattern of a `net` or `env` rule. These have a strict form, so an allow is checked too. */
export function findSandboxMistake(permission: string, pattern: string, restricts: boolean): string | undefined {
  const fixes = expandBraces(pattern).map((each) => {
    if (permission === 'net') return findHostMistake(each, restricts);
    return /^[^\s=$,]+$/.test(each) ? undefined : "Write one variable's name, with no $ and no value, as in NPM_TOKEN";
  });
  return fixes.find(Boolean);
}

/** How to correct a restriction's pattern, if it would not match what it seems to mean. */
export function findMistake(permission: string, pattern: string, { dir }: PatternBase): string | undefined {
  const mistakes = MISTAKES[permission] ?? [];
  const isPath = mistakes.includes(PATH_MISTAKES.at(-1)!);
  const written = /\{\w+\.\.\w+\}/.test(pattern) ? 'Ranges are not expanded. Write {1,2,3} or [1-3]' : undefined;
  const alternatives = expandBraces(pattern).filter((each) => each !== '' || pattern === '');
  const fix = written ?? mistakes.find(([sign]) => alternatives.some((each) => sign.test(each)))?.[1];
  if (!isPath) return fix;
  const exists = (path: string): boolean => path !== '' && existsSync(resolve(dir, path.replace(/\/\*+$/, '')));
  const words = pattern.split(/\s+/);
  const pathFix = fix ?? (words.length > 1 && words.every(exists) ? SPACED_LIST : undefined);
  // A file may really have such a name.
  return pathFix && exists(pattern) ? undefined : pathFix;
}

/** The patterns that a rule on paths stands for. The text as written is always one, for names such as `{a,b}`. */
export function pathReadings(pattern: string, restricts: boolean, base: PatternBase): string[] {
  const readings = [...new Set([pattern, ...expandBraces(pattern)])].flatMap((written) => {
    const path = normalizePath(written, base);
    // In .gitignore and in Claude Code's rules, a leading slash stands for the project's root.
    const anchored = restricts && /^\/[^/]/.test(written) && !isInside(base.dir, path);
    return anchored ? [path, normalizePath(written.slice(1), base)] : [path];
  });
  return [...new Set(readings)];
}

/** A rule on a folder covers all that is in it, and each `**` may stand for no folder at all. */
export function withContents(path: string): string[] {
  const forms = expand(path, /(?<=^|\/)\*\*\//, () => ['*/', '']);
  return forms.flatMap((form) => [form, `${form.replace(/\/$/, '')}/*`]);
}

/** The patterns that a rule on a command, a URL or a name stands for. */
export function textReadings(permission: string, pattern: string, restricts: boolean): string[] {
  const written = singleSpaced(pattern);
  // Braces are part of many commands, so an allow keeps them as they are.
  const readings = [written, ...(restricts || permission !== 'bash' ? expandBraces(written) : [])];
  const others = restricts ? readings.flatMap((each) => otherReadings(permission, each)) : [];
  return [...new Set([...readings, ...others].flatMap((each) => [each, each.replace(/ \*$/, '')]))];
}

function otherReadings(permission: string, pattern: string): string[] {
  // Claude Code writes `npm test:*` for `npm test *`, and a command is judged without its quotes.
  if (permission === 'bash') return [pattern.replace(/ ?:\*$/, ' *'), pattern.replace(/["']/g, '')];
  if (permission !== 'webfetch') return [];
  // A URL is judged with its host in lower case, and always has a path.
  const url = pattern.replace(/^[^/]*\/\/[^/]*/, (origin) => origin.toLowerCase());
  return [url, url.replace(/^((?:[^/]*\/\/)?[^/]+)\/?$/, '$1/*')];
}

/** Whether a pattern such as `curl * | sh` occurs in a shell line as whole words, however either is spaced and quoted. */
export function matchesInLine(pattern: string, line: string): boolean {
  const toWords = (text: string): string => singleSpaced(text.replace(/["']/g, ' ').replace(/[|&;<>()]/g, ' $& '));
  const words = toWords(pattern).replace(/^\* | \*$/g, '');
  return wildcard(`* ${words} *`)(` ${toWords(line)} `);
}

/** Collapses whitespace, which is ignored in both rules and commands. */
export function singleSpaced(text: string): string {
  return text.trim().replace(/\s+/g, ' ');
}

/** The patterns that one with alternatives, such as `*.{js,ts}`, expands to. */
export function expandBraces(pattern: string): string[] {
  return expand(pattern, INNERMOST_BRACES, ([, list]) => list!.split(/, ?/));
}

/** Replaces each match of `group` with each of its choices, in every combination. */
function expand(pattern: string, group: RegExp, choices: (match: RegExpExecArray) => string[]): string[] {
  const done: string[] = [];
  const pending = [pattern];
  for (let next = pending.pop(); next !== undefined; next = pending.pop()) {
    const match = group.exec(next);
    if (!match) done.push(next);
    else for (const choice of choices(match)) pending.push(next.replace(group, () => choice));
    if (done.length + pending.length > MAX_ALTERNATIVES) {
      throw new Failure('invalid_input', `A permission rule has over ${MAX_ALTERNATIVES} alternatives. Use * instead.`);
    }
  }
  return done;
}

/** One spelling for the many that people use, such as `./src/`, `src/**`, `a//b` and `~/src`. */
function normalizePath(pattern: string, { dir, home }: PatternBase): string {
  const written = pattern.replace(/^~(?=\/|$)/, () => home ?? homedir()).replace(/(?<=.)\/\*{0,2}$/, '');
  const tidy = written && normalize(written);
  const path = /^\.\.?(\/|$)/.test(written) || /^\.\.?(\/|$)/.test(tidy) ? resolve(dir, tidy) : tidy;
  if (!isAbsolute(path) || isInside(dir, path)) return path;
  // Links are followed only outside the workspace, where no stranger could have laid them.
  return linkNames(dir, path).find((name) => isInside(dir, name)) ?? realPath(dir, path);
}

/** The absolute path that a path pattern spells out before its first wildcard. */
export function literalStart(pattern: string, dir: string): string {
  const start = pattern.replace(/[^/]*[*?].*/s, '');
  return resolve(isAbsolute(pattern) ? start : join(dir, start));
}
