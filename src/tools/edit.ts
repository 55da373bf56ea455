import { z } from 'zod';
import { Failure } from '../contract/failure.ts';
import { MASK } from '../contract/secrets.ts';
import { sharedEnds } from './diff.ts';
import { accessTo } from '../permissions/access.ts';
import { AROUND_MASK, changeFile } from './files.ts';
import { defineTool, type Tool } from './tool.ts';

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
  sideEffects: true,
  parallel: false,
  access: ({ filePath }, dir) => accessTo('edit', dir, filePath),
  async run({ filePath, oldString, newString, replaceAll }, context) {
    const [from, to] = [withLf(oldString), withLf(newString)];
    if (from === to) throw new Failure('tool_error', 'oldString and newString are the same, so nothing would change.');
    let places: number[] = [];
    const metadata = changeFile(filePath, context, (text) => {
      if (text === null) throw new Failure('tool_error', `${filePath} does not exist. To create it, use write.`);
      places = find(withLf(text), from, replaceAll);
      return splice(text, places, from, to);
    });
    return { output: `Edited ${filePath}${places.length > 1 ? ` in ${places.length} places` : ''}.`, metadata };
  },
});

function withLf(text: string): string {
  // On a large file this takes a fraction of the time and memory of `replaceAll`.
  return text.split('\r\n').join('\n');
}

function find(text: string, part: string, all = false): number[] {
  const first = text.indexOf(part);
  if (first < 0 && part.includes(MASK)) throw new Failure('tool_error', `${MASK} stands for a key. ${AROUND_MASK}`);
  if (first < 0) throw new Failure('tool_error', 'oldString is not in the file. Read the file and copy it exactly.');
  if (!all && text.includes(part, first + 1)) {
    throw new Failure('tool_error', 'oldString matches more than once. Add the lines around it, or set replaceAll.');
  }
  const places = [];
  for (let at = first; at >= 0; at = text.indexOf(part, at + part.length)) places.push(at);
  return places;
}

/** The places count a CRLF as one character. Only what differs is replaced, so the lines around it keep their endings. */
function splice(text: string, places: number[], from: string, to: string): string {
  const [start, end] = sharedEnds(from, to);
  const added = to.slice(start, to.length - end);
  const addedWithCrlf = added.replaceAll('\n', '\r\n');
  let returns = 0;
  let nextCrlf = text.indexOf('\r\n');
  const locate = (place: number): number => {
    for (; nextCrlf >= 0 && nextCrlf < place + returns; returns++) nextCrlf = text.indexOf('\r\n', nextCrlf + 2);
    return place + returns;
  };
  const lastBreak = text.lastIndexOf('\n');
  let lineEnd = -1;
  let copied = 0;
  let result = '';
  for (const place of places) {
    const at = locate(place + start);
    // New lines end as the line that they are put into does.
    if (lineEnd < at) lineEnd = at > lastBreak ? lastBreak : text.indexOf('\n', at);
    result += text.slice(copied, at) + (text[lineEnd - 1] === '\r' ? addedWithCrlf : added);
    copied = locate(place + from.length - end);
  }
  return result + text.slice(copied);
}
