import { basename, dirname, join } from 'node:path';
import { z } from 'zod';
import { MASK, type Secrets } from '../core/secrets.ts';
import { accessTo } from '../permissions/access.ts';
import { MIB } from '../util/bytes.ts';
import { shownPath } from '../util/paths.ts';
import { statFileOrFolder } from './files.ts';
import { decodeRawText, globArguments, type RawText, runSearch, type Search } from './search.ts';
import { defineTool, type Tool } from './tool.ts';

const MAX_SHOWN_COLUMNS = 500;
const SHOWN_PART = new RegExp(`^.{0,${MAX_SHOWN_COLUMNS}}`, 'su');
/** ripgrep hands over far more of a line than is shown, so that the keys in it are whole when they are masked. */
const MAX_LINE_BYTES = 16 * MIB;
const FORMAT = ['--with-filename', '--line-number', `--max-columns=${MAX_LINE_BYTES}`, '--max-columns-preview'];
/** This byte is never part of UTF-8 text, so `.` and character classes stop at it. */
const KEY_BYTE = '\xff';
const MAX_KEY_LINES_NAMED = 5;
const MAX_CONTEXT_LINES = 100;

/** A line that ripgrep gave, as a match or as context. */
interface Line {
  record: RawText;
  /** As the model sees it. */
  file: string;
  lineNumber: number;
  isMatch: boolean;
  /** The line, with its keys masked. */
  text: string;
  holdsKey: boolean;
}

export const grep: Tool = defineTool({
  name: 'grep',
  description:
    'Search the contents of files. Gives path:line:text. Skips what .gitignore lists, unless you name its path.',
  input: z.object({
    pattern: z.string().describe('ripgrep regular expression; (?i) ignores case'),
    path: z.string().optional().describe('File or folder; default: the workspace'),
    include: z.string().optional().describe('Glob of files, such as *.{ts,tsx}'),
    context: z.number().optional().describe('Lines to show around each match'),
    filesOnly: z.boolean().optional().describe('List only the paths'),
  }),
  permission: 'grep',
  kind: 'search',
  subject: 'pattern',
  sideEffects: false,
  parallel: true,
  access: ({ path = '.' }, dir) => accessTo('grep', dir, path),
  async run({ pattern, path = '.', include, context: around = 0, filesOnly }, context) {
    const { dir, secrets, environment } = context;
    const margin = filesOnly ? 0 : Math.min(Math.max(0, Math.trunc(around)), MAX_CONTEXT_LINES);
    const root = context.resolvePath(path);
    const [folder, target] = statFileOrFolder(root).isDirectory()
      ? [root, '.']
      : [dirname(root), `./${basename(root)}`];
    const args = [...FORMAT, '--crlf', target];
    // A file that is named is searched even if it looks binary, as a log with one NUL does.
    if (folder !== root) args.push('--text');
    // The sandbox does not show saved output, and no command in it can change that.
    const searcher = environment.savedOutputs.has(root) ? { ...context, environment: environment.host } : context;
    return runSearch(folder, searcher, async (search) => {
      const included = include && folder === root ? await search.matchFiles(include) : undefined;
      if (included?.names.size === 0) return;
      if (include) args.push(...(included?.args ?? globArguments(dir, folder, include)));
      const parse = (record: RawText): Line | [] => {
        const nameEnd = record.indexOf('\0');
        const name = record.slice('./'.length, nameEnd);
        // A record with no name is a remark about a binary file, or separates groups of lines.
        if (nameEnd < 0 || included?.names.has(name) === false) return [];
        const file = join(folder, decodeRawText(name));
        if (!context.mayShow(file, root)) return [];
        const [, digits, mark, rest] = /^(\d+)([:-])(.*)/s.exec(record.slice(nameEnd + 1))!;
        const line = decodeRawText(rest!).replace(/\r$/, '');
        const text = secrets.mask(line);
        const place = { file: shownPath(dir, file), lineNumber: Number(digits) };
        return { record, ...place, isMatch: mark === ':', text, holdsKey: text !== line };
      };
      const listed = new Set<string>();
      const show = filesOnly ? createFileLister(search) : createLineLister(search, margin);
      // Results are sorted, so that the search can stop as soon as the output is full.
      const query = ['--sort=path', `--context=${margin}`, `--regexp=${pattern}`, ...args];
      for await (const records of search.ripgrep(query, '\n')) {
        for (const line of await dropMatchesInKeys(search, pattern, records.flatMap(parse))) {
          if (line.isMatch) listed.add(locate(line));
          show(line);
        }
        if (search.full) return;
      }
      const unlisted = new Set<string>();
      for await (const records of searchForKeys(search, args, secrets)) {
        for (const place of records.flatMap(parse).map(locate)) if (!listed.has(place)) unlisted.add(place);
      }
      if (unlisted.size > 0) search.note(describeKeyLines([...unlisted].sort()));
    });
  },
});

function locate({ file, lineNumber }: Line): string {
  return `${file}:${lineNumber}`;
}

function createFileLister(search: Search): (line: Line) => void {
  let last: string | undefined;
  return ({ file, isMatch, record }) => {
    if (isMatch && file !== last) search.add((last = file), record.slice(0, record.indexOf('\0')));
  };
}

/** ripgrep also gives the lines around a match inside a key, which would betray it. So the context is chosen again here. */
function createLineLister(search: Search, margin: number): (line: Line) => void {
  const isWithin = (lines: number, earlier: Line | undefined, later: Line): boolean =>
    earlier?.file === later.file && later.lineNumber - earlier.lineNumber <= lines;
  let lastMatch: Line | undefined;
  let lastShown: Line | undefined;
  let waiting: Line[] = [];
  return (line) => {
    waiting = [...waiting.filter((earlier) => isWithin(margin, earlier, line)), line];
    if (line.isMatch) lastMatch = line;
    if (!isWithin(margin, lastMatch, line)) return;
    for (const each of waiting.splice(0)) {
      if (margin > 0 && lastShown && !isWithin(1, lastShown, each)) search.add('--', '');
      search.add([each.file, each.lineNumber, shorten(each.text)].join(each.isMatch ? ':' : '-'), each.record);
      lastShown = each;
    }
  };
}

/**
 * Finds every line that holds a key, whatever the model's pattern is. A note only for the keys that the pattern matched
 * would confirm a guess. The keys go through stdin, where no other process can see them.
 */
async function* searchForKeys(search: Search, args: string[], secrets: Secrets): AsyncGenerator<RawText[]> {
  const keys = Buffer.from(secrets.singleLineKeys.join('\n')).toString('latin1');
  if (keys) yield* search.ripgrep(['--fixed-strings', '--only-matching', '--file=-', ...args], '\n', keys);
}

function describeKeyLines(places: string[]): string {
  const named = places.slice(0, MAX_KEY_LINES_NAMED).join(', ');
  const more = places.length > MAX_KEY_LINES_NAMED ? ` and ${places.length - MAX_KEY_LINES_NAMED} more` : '';
  return `Keys are masked and not searched. A match could be inside the key at ${named}${more}.`;
}

function shorten(line: string): string {
  const shown = SHOWN_PART.exec(line)![0];
  return shown.length < line.length ? `${shown} [... omitted end of long line]` : line;
}

/**
 * Whether a line is listed must not depend on a key in it, or the model could find the key by guessing one character
 * after another. So such a line is searched again without its keys, and stays a match only if the rest of it matches.
 */
async function dropMatchesInKeys(search: Search, pattern: string, lines: Line[]): Promise<Line[]> {
  const withKeys = lines.filter(({ holdsKey, isMatch }) => holdsKey && isMatch);
  if (withKeys.length === 0) return lines;
  const input = withKeys
    .map(({ text }) => `${Buffer.from(text).toString('latin1').replaceAll(MASK, KEY_BYTE)}\n`)
    .join('');
  // A word boundary also depends on the character beside the match.
  const margin = /\\[bB<>]/.test(pattern) ? 1 : 0;
  const args = ['--text', '--crlf', '--line-number', '--byte-offset', '--only-matching', `--regexp=${pattern}`, '-'];
  const confirmed = new Set<Line | undefined>();
  for await (const records of search.ripgrep(args, '\n', input)) {
    for (const record of records) {
      const [, lineNumber, offset, matched] = /^(\d+):(\d+):(.*?)\r?$/s.exec(record)!;
      const [start, end] = [Number(offset), Number(offset) + matched!.length];
      const touchesKey = input.slice(Math.max(0, start - margin), end + margin).includes(KEY_BYTE);
      if (!touchesKey) confirmed.add(withKeys[Number(lineNumber) - 1]);
    }
  }
  return lines.map((line) => (!line.holdsKey || confirmed.has(line) ? line : { ...line, isMatch: false }));
}
