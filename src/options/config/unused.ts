// What a run finds in other agents' files and does not act on. All of it is named in one warning.
import { oneLine } from '../../util/text.ts';

const MAX_FILES_NAMED = 5;
const MAX_CHARACTERS = 4000;

export interface Unused {
  file: string;
  /** A key, or a few words that say why the file is not used. */
  what: string;
}

/** The name of a key that may hold a restriction. One that we do not know is an error, and never merely unused. */
export const MAY_RESTRICT = /tool|permi|deny|denied|allow|restrict|forbid|block|read.?only|sandbox|isolat/i;

/** One warning, or none. Files of which the same is unused are named together. */
export function describeUnused(unused: Unused[]): string[] {
  if (unused.length === 0) return [];
  const byFile = group(unused.map(({ file, what }) => [file, what]));
  const alike = group([...byFile].map(([file, parts]) => [parts.join(', '), file]));
  const clauses = [...alike].map(([what, files]) => {
    const more = files.length > MAX_FILES_NAMED ? ` and ${files.length - MAX_FILES_NAMED} more` : '';
    return `${files.slice(0, MAX_FILES_NAMED).join(', ')}${more}: ${what}`;
  });
  return [`Found but not used. ${oneLine(clauses.join('; '), MAX_CHARACTERS)}.`];
}

/** The distinct values of each key, in order. */
function group(pairs: [string, string][]): Map<string, string[]> {
  const groups = new Map<string, Set<string>>();
  for (const [key, value] of pairs) groups.set(key, (groups.get(key) ?? new Set<string>()).add(value));
  return new Map([...groups].map(([key, values]) => [key, [...values]]));
}
