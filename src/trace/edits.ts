// What a tool call changed in a file, as far as its event says. A wrapped agent's calls have only their arguments.
import type { EventOf } from '../protocol/events.ts';
import { isObject } from '../util/json.ts';

/** One replacement in a file. */
export interface Edit {
  path: string;
  /** Null if the whole file was written. */
  oldText: string | null;
  newText: string;
  /** The line on which both texts start, if that is known. */
  line?: number | undefined;
}

const EDIT_TOOL = /^(edit|multiedit|replace|write|write_file|apply_patch)$/i;
const PATCH_FILE_HEADER = /^\*\*\* (Add|Update|Delete) File: (.+)$/m;

const findString = (...values: unknown[]): string | undefined => values.find((value) => typeof value === 'string');

export function extractEdits({ part: { tool, state } }: EventOf<'tool_use'>): Edit[] {
  if (state.status !== 'completed' || !EDIT_TOOL.test(tool)) return [];
  const input = isObject(state.input) ? state.input : { input: state.input };
  const path = findString(input.filePath, input.file_path, input.path);
  const { path: editedPath, diff } = state.metadata;
  if (typeof editedPath === 'string' && isObject(diff) && typeof diff.newText === 'string') {
    const line = typeof diff.line === 'number' ? diff.line : undefined;
    // The metadata's path is absolute, and the model's is usually shorter.
    const shownPath = path && editedPath.endsWith(`/${path}`) ? path : editedPath;
    return [{ path: shownPath, oldText: findString(diff.oldText) ?? null, newText: diff.newText, line }];
  }
  if (path === undefined) return parsePatchArgument(findString(input.input, input.patchText) ?? '');
  return (Array.isArray(input.edits) ? input.edits : [input]).filter(isObject).flatMap((edit) => {
    const oldText = findString(edit.oldString, edit.old_string, edit.oldText) ?? null;
    const newText = findString(edit.newString, edit.new_string, edit.newText, edit.content);
    return newText === undefined ? [] : [{ path, oldText, newText }];
  });
}

/** Reads the argument of `apply_patch`. Unlike the tool's parser it refuses nothing, since the patch has been applied. */
function parsePatchArgument(patch: string): Edit[] {
  const [, ...parts] = patch.split(PATCH_FILE_HEADER);
  const edits: Edit[] = [];
  for (let at = 0; at < parts.length; at += 3) {
    const [action, path, body] = parts.slice(at, at + 3) as [string, string, string];
    for (const hunk of body.split(/^@@.*$/m)) {
      const side = (marks: RegExp): string => (hunk.match(marks) ?? []).map((line) => `${line.slice(1)}\n`).join('');
      const [oldText, newText] = [side(/^[ -].*/gm), side(/^[ +].*/gm)];
      if (oldText !== newText) edits.push({ path, oldText: action === 'Add' ? null : oldText, newText });
    }
  }
  return edits;
}
