// Finds the placeholders in a command's template, and tells them from prices and awk programs.
import { splitFences } from './fences.ts';

/** Text, or the number of an argument. 0 stands for $ARGUMENTS. */
export type Token = string | number;

const UNITS = 'mo|month|yr|year|wk|week|day|hr?|hour|min|minute|seat|user|unit|[kmgt]b|mtok';
/** What follows the digit in an amount such as $5k, $3/month, $4 per seat or $2 million. */
const UNIT = new RegExp(
  String.raw`^(?:(?:[kmb]|mm|bn)\b|(?: ?/ ?| per )(?:${UNITS})\b(?![/-]|\.\w)| (?:[mb]illion|usd)\b)`,
  'i',
);
const LONGEST_UNIT = 20;

const AWK_OPTIONS = String.raw`(?: +(?:-\S{1,40}|\w{1,40}=\S{1,40}|'.{1,3}')){0,8}`;
const AWK_PROGRAM = String.raw`\b[gmn]?awk${AWK_OPTIONS} +(?:'[^']{1,2000}'|"[^"{]{0,200}\{[^"]{1,2000}")`;
const IN_TEXT = new RegExp(String.raw`(${AWK_PROGRAM})|(\\{0,2})\$(ARGUMENTS\b|[1-9]|\{[1-9]\})?`, 'g');
const IN_AWK = /(\\?)\$(ARGUMENTS\b|[1-9])/g;

/** Text that looks like a placeholder, and is taken for a price or for code. */
interface Lookalike {
  text: string;
  inAwk?: boolean;
}

/** `given` is the number of arguments. `unfilled` lists what the template's writer may have meant as placeholders. */
export function parseTemplate(template: string, given: number): { tokens: Token[]; unfilled: string[] } {
  const found = splitFences(template).flatMap(({ text, fenced }) => tokenize(text, fenced));
  const used = new Set(found.filter((token) => typeof token === 'number'));
  // With no fifth argument and no $4, "$5" is a price.
  const isPrice = (position: number): boolean =>
    position > Math.max(given, 1) && (!used.has(position - 1) || isPrice(position - 1));
  const pieces = found.map((token) => (typeof token === 'number' && isPrice(token) ? { text: `$${token}` } : token));
  // In a template that takes its arguments elsewhere, awk's fields are surely awk's own.
  const lookalikes = pieces
    .filter((piece) => typeof piece === 'object')
    .filter(({ inAwk }) => !inAwk || used.size === 0);
  return {
    tokens: pieces.map((piece) => (typeof piece === 'object' ? piece.text : piece)),
    unfilled: given > 0 ? [...new Set(lookalikes.map(({ text }) => text))] : [],
  };
}

/** In fenced code a backslash has meanings of its own, so it is dropped only where it escapes a placeholder. */
function tokenize(text: string, fenced: boolean): (Token | Lookalike)[] {
  return splitAt(text, IN_TEXT, ([whole, awk, backslashes = '', name], after) => {
    if (awk) return tokenizeAwk(awk);
    if (backslashes === '\\') return [fenced && !name ? whole : whole.slice(1)];
    if (!name) return [whole];
    const before = fenced ? backslashes : backslashes.slice(1);
    if (name === 'ARGUMENTS') return [before, 0];
    if (/^[.,]?\d/.test(after)) return [whole];
    return name.startsWith('{') || UNIT.test(after) ? [backslashes, { text: `$${name}` }] : [before, Number(name)];
  });
}

function tokenizeAwk(program: string): (Token | Lookalike)[] {
  return splitAt<Token | Lookalike>(program, IN_AWK, ([whole, backslash, name]) => {
    if (name === 'ARGUMENTS') return [backslash ? whole.slice(1) : 0];
    return [backslash ? whole : { text: whole, inAwk: true }];
  });
}

/** Cuts the text at each match, and puts what `convert` gives in its place. */
function splitAt<T>(
  text: string,
  pattern: RegExp,
  convert: (match: RegExpExecArray, after: string) => T[],
): (T | string)[] {
  const pieces: (T | string)[] = [];
  let end = 0;
  for (const match of text.matchAll(pattern)) {
    pieces.push(text.slice(end, match.index));
    end = match.index + match[0].length;
    pieces.push(...convert(match, text.slice(end, end + LONGEST_UNIT)));
  }
  return [...pieces, text.slice(end)];
}

/** Claude Code counts from 0 in `$ARGUMENTS[0]`, and in a template that has a `$0`. Its older templates start at `$1`. */
export function countArgumentsFromOne(template: string): string {
  const bare = /(?<!\\)\$([0-8])(?![.,]?\d|\w)/g;
  const prose = splitFences(template).flatMap(({ text, fenced }) => (fenced ? [] : text));
  const startsAtZero = !/awk /.test(template) && [...prose.join('').matchAll(bare)].some(([, digit]) => digit === '0');
  const next = (_whole: string, digit: string): string => `$${Number(digit) + 1}`;
  return (startsAtZero ? template.replace(bare, next) : template).replace(/\$ARGUMENTS\[([0-8])\]/g, next);
}
