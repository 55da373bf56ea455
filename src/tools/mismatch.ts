// Explains why a text is not in a file, so that the model can correct its edit without reading the file again.
import type { Secrets } from '../core/secrets.ts';
import { MIB } from '../util/bytes.ts';
import { clip } from '../util/text.ts';
import { sharedEnds } from './diff.ts';
import { numberLines, withoutLineNumbers } from './output.ts';

const MAX_SEARCHED_CHARACTERS = 4 * MIB;
/** The place is found by this many of the first lines. */
const MAX_COMPARED_LINES = 8;
const MAX_SHOWN_LINES = 12;
const MAX_SHOWN_COLUMNS = 300;
/** Below this average likeness of the lines, a place is not worth showing. */
const MIN_LIKENESS = 0.4;
const READ_AGAIN = 'Read the file and copy it exactly.';
const INVISIBLE = /[\s\p{Cf}]+/gu;
/** Models often write plain quotes and dashes for typographic ones. */
const OFTEN_MISCOPIED = /[\s\p{Cf}\p{Pi}\p{Pf}\p{Pd}"']+/gu;
const NAMES: Record<string, string> = { ' ': 'space', '\t': 'tab', '\u00a0': 'no-break space' };

/** Shows the lines that are most like `wanted`, and names the first difference. The model must be allowed to read the file. */
export function explainMismatch(content: string, wanted: string, secrets: Secrets): string {
  if (content.length > MAX_SEARCHED_CHARACTERS) return READ_AGAIN;
  // Keys are masked first, so that neither the place nor the difference can confirm a guess at one.
  const text = secrets
    .mask(content)
    .replace(/^\ufeff/, '')
    .replaceAll('\r\n', '\n');
  const target = wanted.replaceAll('\r\n', '\n');
  const unnumbered = withoutLineNumbers(target);
  if (unnumbered !== target && text.includes(unnumbered)) return 'Leave out the line numbers that read shows.';
  const lines = text.split('\n');
  const sought = target.replace(/^\n+/, '').replace(/\n$/, '').split('\n');
  const start = findNearest(lines, sought.slice(0, MAX_COMPARED_LINES));
  if (start === undefined) return `Nothing like it is there. ${READ_AGAIN}`;

  const found = lines.slice(start, start + sought.length);
  const differences = found.map((line, at) =>
    describeDifference(line, sought[at]!, at === 0, at === sought.length - 1),
  );
  const first = differences.findIndex((difference) => difference !== undefined);
  const from = Math.max(0, start + Math.max(-1, first - MAX_SHOWN_LINES / 2));
  const shown = lines.slice(from, Math.min(from + MAX_SHOWN_LINES, start + sought.length + 1));
  const excerpt = numberLines(
    shown.map((line) => `${clip(line, MAX_SHOWN_COLUMNS)}\n`),
    from + 1,
  );
  return `The nearest lines are:\n${excerpt}${first < 0 ? '' : `Line ${start + first + 1} ${differences[first]}.`}`;
}

/** The index of the line at which the most alike run of lines starts. White space, quotes and dashes are ignored. */
function findNearest(lines: string[], sought: string[]): number | undefined {
  const [have, want] = [lines, sought].map((each) => each.map((line) => line.replace(OFTEN_MISCOPIED, ''))) as [
    string[],
    string[],
  ];
  // Long lines count for more, since braces and empty lines match anywhere.
  let bestScore = MIN_LIKENESS * want.join('').length;
  let best: number | undefined;
  for (let start = 0; start < have.length; start++) {
    const score = want.reduce((sum, line, at) => sum + countShared(have[start + at] ?? '', line), 0);
    if (score > bestScore) [best, bestScore] = [start, score];
  }
  return best;
}

/** How many characters of `wanted` a line has at its two ends, or all of them if it holds the whole. */
function countShared(line: string, wanted: string): number {
  if (line.includes(wanted)) return wanted.length;
  const [start, end] = sharedEnds(line, wanted);
  return start + end;
}

/** Undefined if the line matches. The first and the last line of what is sought may be parts of a line. */
function describeDifference(line: string, wanted: string, isFirst: boolean, isLast: boolean): string | undefined {
  const matches =
    isFirst && isLast
      ? line.includes(wanted)
      : isFirst
        ? line.endsWith(wanted)
        : isLast
          ? line.startsWith(wanted)
          : line === wanted;
  if (matches) return undefined;
  const firstWord = /^\S+/.exec(wanted)?.[0];
  const rest = isFirst && firstWord ? line.slice(Math.max(0, line.indexOf(firstWord))) : line;
  const [same] = sharedEnds(rest, wanted);
  // A difference in white space is told from the start of its run, so that indentation is counted whole.
  const at = rest.slice(0, same).trimEnd().length;
  const isInSpace = [rest[same], wanted[same]].some((character) => character?.replace(INVISIBLE, '') === '');
  const [has, yours] = [rest, wanted].map((each) => describeStart(each.slice(isInSpace ? at : same), isInSpace));
  return `has ${has} where yours has ${yours}`;
}

function describeStart(text: string, isInSpace: boolean): string {
  if (text === '') return 'nothing';
  if (!isInSpace) return `${JSON.stringify(clip(text, 20).toWellFormed())}${describeCode(text)}`;
  const runs = /^[\s\p{Cf}]{0,200}/u.exec(text)![0].match(/(.)\1*/gsu) ?? [];
  const described = runs.map((run) => {
    const name = NAMES[run[0]!] ?? 'special white space character';
    return `${run.length === 1 ? `a ${name}` : `${run.length} ${name}s`}${describeCode(run)}`;
  });
  return described.join(' and ') || 'no white space';
}

/** The code of the first character, unless it is ASCII. */
function describeCode(text: string): string {
  const code = text.codePointAt(0)!;
  return code < 0x80 ? '' : ` (U+${code.toString(16).toUpperCase().padStart(4, '0')})`;
}
