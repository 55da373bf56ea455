import { z } from 'zod';
import { MASK } from '../core/secrets.ts';
import { accessTo } from '../permissions/access.ts';
import { Failure } from '../protocol/failure.ts';
import { sharedEnds } from './diff.ts';
import { EDIT_AROUND_KEY, hiddenFileFailure, MAX_CHANGED_FILE_BYTES, prepareChange, resultTooLarge } from './files.ts';
import { countBreaks } from './output.ts';
import { defineTool, type Tool } from './tool.ts';

/** Large texts are handled in blocks, so that memory grows with their size and not with their lines or matches. */
const BLOCK_CHARACTERS = 64 * 1024;
const BLOCK_PIECES = 4096;
const MAX_MATCHES_NAMED = 10;
const NOT_FOUND = 'oldString is not in the file.';

/** The new text, and the number of replacements. */
interface Spliced {
  text: string;
  count: number;
}

export const edit: Tool = defineTool({
  name: 'edit',
  description:
    'Replace text in a file. oldString must match exactly, indentation included, and only once unless replaceAll is set.',
  input: z.object({
    filePath: z.string(),
    oldString: z.string().refine(Boolean, 'It is empty. To create a file, use write.'),
    newString: z.string(),
    replaceAll: z.boolean().optional(),
  }),
  permission: 'edit',
  kind: 'edit',
  subject: 'filePath',
  sideEffects: true,
  parallel: false,
  access: ({ filePath }, dir) => accessTo('edit', dir, filePath),
  async run({ filePath, oldString, newString, replaceAll }, context) {
    if (oldString === newString)
      throw new Failure('tool_error', 'oldString and newString are the same, so nothing would change.');
    let count = 0;
    let isHidden = false;
    let note = '';
    let original = '';
    try {
      const changed = prepareChange(filePath, context, ({ text, isReadable }) => {
        if (text === null) throw new Failure('tool_error', `${filePath} does not exist. To create it, use write.`);
        isHidden = !isReadable;
        original = text;
        const spliced = replace(text, oldString, newString, replaceAll);
        if (isReadable && hasMixedEndings(spliced.text) && !hasMixedEndings(text))
          note = ' It now has mixed line endings.';
        count = spliced.count;
        return spliced.text;
      })();
      return { output: `Edited ${filePath}${count > 1 && !isHidden ? ` in ${count} places` : ''}.${note}`, ...changed };
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      if (isHidden) throw hiddenFileFailure(filePath);
      if (error.message !== NOT_FOUND) throw error;
      const { explainMismatch } = await import('./mismatch.ts');
      throw new Failure('tool_error', `${NOT_FOUND} ${explainMismatch(original, oldString, context.secrets)}`);
    }
  },
});

/**
 * Models usually write LF whatever the file has, so line endings are ignored in matching and kept in the result. Strings
 * that hold a CR are taken exactly if they match that way, which is how a model changes line endings.
 */
function replace(text: string, oldString: string, newString: string, all = false): Spliced {
  if ((oldString + newString).includes('\r') && indexOfWhole(text, oldString) >= 0) {
    return splice(text, find(text, oldString, all, indexOfWhole), oldString, newString, true);
  }
  const [from, to] = [withLf(oldString), withLf(newString)];
  if (from === to) throw new Failure('tool_error', 'oldString is not in the file with these line endings.');
  const places = find(withLf(text), from, all, (whole, part, start) => whole.indexOf(part, start));
  return splice(text, places, from, to, false);
}

/** As `indexOf`, but a match never starts in the middle of a CRLF. */
function indexOfWhole(text: string, part: string, start = 0): number {
  let at = text.indexOf(part, start);
  while (text[at] === '\n' && text[at - 1] === '\r') at = text.indexOf(part, at + 1);
  return at;
}

function hasMixedEndings(text: string): boolean {
  return text.includes('\r\n') && indexOfWhole(text, '\n') >= 0;
}

function withLf(text: string): string {
  if (!text.includes('\r\n')) return text;
  const blocks = [];
  for (let at = 0, end; at < text.length; at = end) {
    end = text.indexOf('\n', at + BLOCK_CHARACTERS) + 1 || text.length;
    blocks.push(text.slice(at, end).split('\r\n').join('\n'));
  }
  return blocks.join('');
}

function* find(text: string, part: string, all: boolean, indexOf: typeof indexOfWhole): Generator<number> {
  const first = indexOf(text, part);
  if (first < 0 && part.includes(MASK)) throw new Failure('tool_error', `${MASK} stands for a key. ${EDIT_AROUND_KEY}`);
  if (first < 0) throw new Failure('tool_error', NOT_FOUND);
  if (!all && indexOf(text, part, first + 1) >= 0) {
    const lines = new Set<number>();
    let line = 1;
    for (
      let at = first, last = 0, count = 0;
      at >= 0 && count++ < MAX_MATCHES_NAMED;
      at = indexOf(text, part, at + 1)
    ) {
      lines.add((line += countBreaks(text.slice(last, at))));
      last = at;
    }
    const problem = `oldString matches more than once, first on ${lines.size > 1 ? 'lines' : 'line'} ${[...lines].join(', ')}.`;
    throw new Failure('tool_error', `${problem} Add the lines around it, or set replaceAll.`);
  }
  for (let at = first; at >= 0; at = indexOf(text, part, at + part.length)) yield at;
}

/**
 * Replaces only what differs, so the lines around it keep their endings. Unless `exact`, the places count a CRLF as one
 * character.
 */
function splice(text: string, places: Iterable<number>, from: string, to: string, exact: boolean): Spliced {
  const [start, end] = sharedEnds(from, to);
  const added = to.slice(start, to.length - end);
  const addedWithCrlf = exact ? added : added.replaceAll('\n', '\r\n');
  let returns = 0;
  let nextCrlf = exact ? -1 : text.indexOf('\r\n');
  const locate = (place: number): number => {
    for (; nextCrlf >= 0 && nextCrlf < place + returns; returns++) nextCrlf = text.indexOf('\r\n', nextCrlf + 2);
    return place + returns;
  };
  const lastBreak = text.lastIndexOf('\n');
  let lineEnd = -1;
  let copied = 0;
  let count = 0;
  let length = 0;
  const blocks: string[] = [];
  const pieces: string[] = [];
  for (const place of places) {
    const at = locate(place + start);
    // New lines end as the line that they are put into does.
    if (lineEnd < at) lineEnd = at > lastBreak ? lastBreak : text.indexOf('\n', at);
    const piece = text.slice(copied, at) + (text[lineEnd - 1] === '\r' ? addedWithCrlf : added);
    if ((length += piece.length) > MAX_CHANGED_FILE_BYTES) throw resultTooLarge();
    if (pieces.push(piece) === BLOCK_PIECES) blocks.push(pieces.splice(0).join(''));
    count++;
    copied = locate(place + from.length - end);
  }
  return { text: [...blocks, ...pieces, text.slice(copied)].join(''), count };
}
