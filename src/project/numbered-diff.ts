// Numbers the lines of a diff, since a model that counts them from a hunk's header often gets them wrong.

const FILE_HEADER = 'diff --git ';
const RENAME_HEADER = 'rename to ';
const HUNK_HEADER = /^@@ -\S+ \+(\d+)(?:,(\d+))? @@/;
const NUMBER_WIDTH = 5;
const ESCAPES: Record<string, string> = { a: '\x07', b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v' };

/** The lines of each file that a diff shows, by its path from the repository's root. A deleted file has none. */
export type ShownLines = Map<string, [first: number, last: number][]>;

/** Starts each line of a hunk with its number in the new file. A removed line has no number. */
export function numberDiff(diff: string): { text: string; shownLines: ShownLines } {
  const files: { path: string; ranges: [number, number][] }[] = [];
  /** The number of the next line. It is undefined among a file's headers. */
  let next: number | undefined;
  const numberLine = (line: string): string => {
    const hunk = HUNK_HEADER.exec(line);
    if (line.startsWith(FILE_HEADER)) {
      // Both names are the same and equally long, except in a rename, whose own header follows.
      const names = line.slice(FILE_HEADER.length);
      files.push({ path: unquote(names.slice((names.length + 1) / 2)).slice('b/'.length), ranges: [] });
      next = undefined;
    } else if (hunk) {
      next = Number(hunk[1]);
      const count = Number(hunk[2] ?? 1);
      if (count > 0) files.at(-1)!.ranges.push([next, next + count - 1]);
    } else if (next !== undefined) {
      return `${String(/^[-\\]/.test(line) ? '' : next++).padStart(NUMBER_WIDTH)} ${line}`;
    } else if (line.startsWith(RENAME_HEADER)) {
      files.at(-1)!.path = unquote(line.slice(RENAME_HEADER.length));
    }
    return line;
  };
  const text = diff.replace(/([^\n]*)\n/g, (_, line: string) => `${numberLine(line)}\n`);
  // A file that became a link is in the diff twice, and its new form comes last.
  return { text, shownLines: new Map(files.map(({ path, ranges }) => [path, ranges])) };
}

/** Undoes the quoting of a name with unusual characters, which is C's for a tracked file and JSON's for a new one. */
function unquote(name: string): string {
  if (!name.startsWith('"')) return name;
  return name.slice(1, -1).replace(/\\(?:([0-7]{3})|u(\w{4})|(.))/g, (_, octal?: string, hex?: string, letter = '') => {
    if (octal ?? hex) return String.fromCharCode(octal ? parseInt(octal, 8) : parseInt(hex!, 16));
    return ESCAPES[letter as string] ?? (letter as string);
  });
}
