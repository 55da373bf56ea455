import { type FileView, hashContent } from '../session/file-view.ts';
import { tryParseJSON } from '../util/json.ts';
import { realPath, shownPath } from '../util/paths.ts';
import type { MessagePart } from './types.ts';

/** A text file as `taggedPart` in attach.ts writes it. */
const ATTACHED_FILE = /^<file path=(".*")>\n([^]*)\n<\/file>$/;

/** The text files that a user's message shows to the model, if there are any. */
export function findAttachedFiles(dir: string, parts: MessagePart[]): FileView[] | undefined {
  const views = parts.flatMap((part) => {
    const [, quoted = '', text = ''] = (part.type === 'text' && ATTACHED_FILE.exec(part.text)) || [];
    const path = tryParseJSON(quoted);
    if (typeof path !== 'string') return [];
    return { path: shownPath(dir, realPath(dir, path)), hash: hashContent([Buffer.from(text)]) };
  });
  return views.length > 0 ? views : undefined;
}
