// Joins what a run says that it changed with the best diff at hand: its patch, or else its edit calls.
import { parsePatch, structuredPatch } from 'diff';
import type { Change } from '../../protocol/events.ts';
import type { Edit } from '../../trace/edits.ts';
import type { TraceSpan } from '../../trace/tree.ts';
import { orUndefined } from '../../util/errors.ts';

/** Texts that differ by more lines than this are shown as replaced whole, since comparing them takes quadratic time. */
const MAX_EDIT_LENGTH = 1000;

export interface DiffHunk {
  /** The numbers of its first line before and after, if they are known. */
  start: [before: number, after: number] | undefined;
  /** Each begins with `+`, `-`, a space, or `\` for a remark. */
  lines: string[];
}

export interface ChangedFile {
  path: string;
  /** Absent if the run does not list this file among its changes. */
  change?: Change;
  /** Absent if there is no diff. */
  readHunks?: () => DiffHunk[];
}

export function diffEdit({ oldText, newText, line }: Edit): DiffHunk[] {
  // An edit is an excerpt, so whether it ends in a newline says nothing of the file.
  const whole = (text: string): string => (text === '' || text.endsWith('\n') ? text : `${text}\n`);
  const [before, after] = [whole(oldText ?? ''), whole(newText)];
  const first = line ?? (oldText === null ? 1 : undefined);
  const mark = (sign: string, text: string): string[] =>
    text
      .split('\n')
      .slice(0, -1)
      .map((each) => sign + each);
  const hunks = structuredPatch('', '', before, after, '', '', { context: 3, maxEditLength: MAX_EDIT_LENGTH })
    ?.hunks ?? [{ oldStart: 1, newStart: 1, lines: [...mark('-', before), ...mark('+', after)] }];
  return hunks.map(({ oldStart, newStart, lines }) => ({
    start: first === undefined ? undefined : [first + oldStart - 1, first + newStart - 1],
    lines,
  }));
}

/** Undefined if the text is no patch. An empty one is the patch of a run that changed nothing. */
export function parsePatchFiles(patch: string): ChangedFile[] | undefined {
  const parsed = orUndefined(() => parsePatch(patch)) ?? [];
  const files = parsed.flatMap(({ oldFileName, newFileName, hunks }): ChangedFile[] => {
    const path = (newFileName === '/dev/null' ? oldFileName : newFileName)?.replace(/^[ab]\//, '');
    const readHunks = (): DiffHunk[] =>
      hunks.map(({ oldStart, newStart, lines }) => ({ start: [oldStart, newStart], lines }));
    return path ? [{ path, readHunks }] : [];
  });
  return files.length > 0 || patch.trim() === '' ? files : undefined;
}

export function findEditedFiles(spans: TraceSpan[]): ChangedFile[] {
  const calls = new Map<string, TraceSpan[]>();
  for (const span of spans) {
    for (const path of span.editedPaths ?? []) {
      if (!calls.has(path)) calls.set(path, []);
      calls.get(path)!.push(span);
    }
  }
  return [...calls].map(([path, editors]) => ({
    path,
    readHunks: () =>
      editors.flatMap(({ content }) => content.edits!.filter((edit) => edit.path === path)).flatMap(diffEdit),
  }));
}

/** Gives each change its diffs. A call may name a file by a longer path, such as an absolute one. */
export function matchChanges(
  changes: Change[],
  diffs: ChangedFile[],
): { files: ChangedFile[]; unlisted: ChangedFile[] } {
  const found = new Map(changes.map(({ path }) => [path, [] as ChangedFile[]]));
  const unlisted: ChangedFile[] = [];
  for (const diff of diffs) {
    const parts = diff.path.split('/');
    const path = parts.map((_, at) => parts.slice(at).join('/')).find((ending) => found.has(ending));
    (path === undefined ? unlisted : found.get(path)!).push(diff);
  }
  const files = changes.map((change): ChangedFile => {
    const own = found.get(change.path)!;
    return {
      path: change.path,
      change,
      ...(own.length > 0 && { readHunks: () => own.flatMap((diff) => diff.readHunks!()) }),
    };
  });
  return { files, unlisted };
}
