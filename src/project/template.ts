// Finds the placeholders in a command's template, and tells them from prices and code.
import { splitFences } from './fences.ts';

/** Text, or the number of an argument. 0 stands for $ARGUMENTS. */
export type Token = string | number;

const UNITS = 'mo|month|yr|year|wk|week|day|hr?|hour|min|minute|seat|user|unit|[kmgt]b|mtok';
/** What follows the first digit of an amount: $20, $1,500, $2.5M, $5k, $3/month, $4 per seat, $2 million. */
const AMOUNT = new RegExp(
  String.raw`^(?:[.,]?\d|(?:[kmb]|mm|bn)\b|(?: ?/ ?| per )(?:${UNITS})\b(?![/-]|\.\w)| (?:[mb]illion|usd)\b)`,
  'i',
);
const LONGEST_UNIT = 20;

const AWK_PROGRAM = String.raw`\b[gmn]?awk(?: +(?:-\S{1,40}|\w{1,40}=\S{1,40}|'.{1,3}')){0,8} +'[^']{1,2000}'`;
const IN_PROSE = new RegExp(String.raw`(${AWK_PROGRAM})|(\\{0,2})\$(ARGUMENTS\b|[1-9])?`, 'g');
/** In code, $1 and a backslash have meanings of their own. */
const IN_CODE = /()(\\?)\$(ARGUMENTS\b)/g;

/** `given` is the number of arguments. */
export function parseTemplate(template: string, given: number): Token[] {
  const tokens = splitFences(template).flatMap(({ text, fenced }) => tokenize(text, fenced ? IN_CODE : IN_PROSE));
  const used = new Set(tokens.filter((token) => typeof token === 'number'));
  // With no fifth argument and no $4, "$5" is a price.
  const isPrice = (position: number): boolean =>
    position > Math.max(given, 1) && (!used.has(position - 1) || isPrice(position - 1));
  return tokens.map((token) => (typeof token === 'number' && isPrice(token) ? `$${token}` : token));
}

function tokenize(text: string, pattern: RegExp): Token[] {
  const tokens: Token[] = [];
  let end = 0;
  for (const { 0: whole, 1: awk, 2: backslashes, 3: name, index } of text.matchAll(pattern)) {
    tokens.push(text.slice(end, index));
    end = index + whole.length;
    if (awk) tokens.push(...tokenize(awk, IN_CODE));
    else if (backslashes === '\\') tokens.push(whole.slice(1));
    else if (!name || (name !== 'ARGUMENTS' && AMOUNT.test(text.slice(end, end + LONGEST_UNIT)))) tokens.push(whole);
    else tokens.push(backslashes ? '\\' : '', name === 'ARGUMENTS' ? 0 : Number(name));
  }
  return [...tokens, text.slice(end)];
}
