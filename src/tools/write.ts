import { z } from 'zod';
import { accessTo } from '../permissions/access.ts';
import { Failure } from '../protocol/failure.ts';
import { BOM, isNotebook, type OldFile, prepareChange } from './files.ts';
import { defineTool, type Tool } from './tool.ts';

export const write: Tool = defineTool({
  name: 'write',
  description:
    'Create a file and its folders, or replace all of a file that you have read whole. To change a part, use edit.',
  input: z.object({ filePath: z.string(), content: z.string() }),
  permission: 'edit',
  kind: 'edit',
  subject: 'filePath',
  sideEffects: true,
  parallel: false,
  access: ({ filePath }, dir) => accessTo('edit', dir, filePath),
  async run({ filePath, content }, context) {
    let text = content;
    const changed = prepareChange(filePath, context, (old) => (text = replaceContent(filePath, old, content)))();
    const note = text === content || text === BOM + content ? '' : ', with the line endings that it had';
    return { output: `Wrote ${filePath}${note}.`, ...changed };
  },
});

/** The text that a file gets when all of its content is replaced. It throws unless the model has seen what is lost. */
export function replaceContent(filePath: string, old: OldFile, content: string): string {
  if (old.seen !== 'all') throw new Failure('tool_error', `${filePath} exists, and ${whyNotReplaced(filePath, old)}`);
  const text = keepLineEndings(old.text ?? '', content);
  // `read` does not show a BOM, so the model cannot know to keep one.
  return old.text?.startsWith(BOM) && !text.startsWith(BOM) ? BOM + text : text;
}

function whyNotReplaced(filePath: string, { isReadable, seen }: OldFile): string {
  if (!isReadable) return 'write replaces only what you have read, which the rules restrict. Use edit or another path.';
  if (isNotebook(filePath)) return 'read does not show all of a notebook. Change it with edit, or delete it first.';
  return `you have not read ${seen === 'part' ? 'all of ' : ''}it. Read it whole first, or change a part with edit.`;
}

/** Gives the content the old text's line endings. Where those are mixed, each line that stays keeps its own. */
function keepLineEndings(old: string, content: string): string {
  const [hasCrlf, hasLf] = [old.includes('\r\n'), /(?<!\r)\n/.test(old)];
  if (hasCrlf !== hasLf) return content.replace(/\r?\n/g, hasCrlf ? '\r\n' : '\n');
  if (!hasCrlf || content.includes('\r\n')) return content;

  const lines = content.split('\n');
  const last = lines.pop()!;
  const endings = new Map(lines.map((line): [string, string[]] => [line, []]));
  let crlfLead = 0;
  for (let at = Number(old.startsWith(BOM)), end; (end = old.indexOf('\n', at) + 1) > 0; at = end) {
    const ending = old[end - 2] === '\r' ? '\r\n' : '\n';
    endings.get(old.slice(at, end - ending.length))?.push(ending);
    crlfLead += ending === '\n' ? -1 : 1;
  }
  for (const list of endings.values()) list.reverse();
  return lines.map((line) => line + (endings.get(line)!.pop() ?? (crlfLead > 0 ? '\r\n' : '\n'))).join('') + last;
}
