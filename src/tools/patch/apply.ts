// Applies a patch through the same checks as `edit`, `write`, `move` and `delete`. Every file is checked before any changes.
import { type Access, accessTo } from '../../permissions/access.ts';
import { Failure } from '../../protocol/failure.ts';
import { MIB } from '../../util/bytes.ts';
import { errorMessage } from '../../util/errors.ts';
import { realPath } from '../../util/paths.ts';
import { edit } from '../edit.ts';
import { hiddenFileFailure, type OldFile, prepareChange, type PreparedChange } from '../files.ts';
import { accessToDelete, accessToMove, asWrite, prepareDelete, prepareMove } from '../move-delete.ts';
import type { EquivalentEdit, ToolContext, ToolResult } from '../tool.ts';
import { replaceContent } from '../write.ts';
import { applyHunks, listSide } from './hunks.ts';
import { type FilePatch, parsePatch } from './parse.ts';

/** The files that one patch changes are all held in memory, line by line. */
const MAX_TOTAL_CHARACTERS = 16 * MIB;

interface PreparedFile {
  steps: PreparedChange[];
  summary: string;
}

export function listPatchAccess(patch: string, dir: string): Access[] {
  return parsePatch(patch).flatMap((file) => {
    if (file.action === 'delete') return accessToDelete(dir, file.path);
    const moved = file.action === 'update' && file.moveTo ? accessToMove(dir, file.path, file.moveTo) : [];
    return [...accessTo('edit', dir, file.path), ...moved];
  });
}

/** All the hunks of a file make one edit, so that a hook runs once for each file. */
export function listPatchEdits(patch: string): EquivalentEdit[] {
  return parsePatch(patch).flatMap((file) => {
    if (file.action !== 'update') return asWrite(file.path, file.action === 'add' ? file.content : '');
    const join = (side: '-' | '+'): string => file.hunks.flatMap((hunk) => listSide(hunk, side)).join('\n');
    if (file.moveTo) return [asWrite(file.path), asWrite(file.moveTo, join('+'))];
    return { tool: edit, input: { filePath: file.path, oldString: join('-'), newString: join('+') } };
  });
}

export function runPatch(patch: string, context: ToolContext): ToolResult {
  const files = parsePatch(patch);
  refuseRepeats(files, context.dir);
  let total = 0;
  const count = ({ text }: OldFile): void => {
    if ((total += text?.length ?? 0) <= MAX_TOTAL_CHARACTERS) return;
    throw new Failure('tool_error', `The files are over ${MAX_TOTAL_CHARACTERS / MIB} MiB in all. Use edit.`);
  };
  const prepared = files.map((file) => {
    try {
      return prepareFile(file, context, count);
    } catch (error) {
      throw new Failure('tool_error', `No file was changed. ${file.path}: ${errorMessage(error)}`);
    }
  });

  const done: string[] = [];
  const results = prepared.map(({ steps, summary }, at) => {
    try {
      const result = steps.map((step) => step()).at(-1)!;
      done.push(summary);
      return result;
    } catch (error) {
      const problem = `The patch stopped at ${files[at]!.path}: ${errorMessage(error)}`;
      throw new Failure('tool_error', [...done, problem].join('\n'));
    }
  });
  return {
    output: done.join('\n'),
    views: results.flatMap(({ views }) => views ?? []),
    metadata: {
      ...(results.length === 1 && results[0]!.metadata),
      paths: results.map(({ metadata }) => metadata?.path),
    },
  };
}

/** A second change of a file would be checked against content that the first has replaced. */
function refuseRepeats(files: FilePatch[], dir: string): void {
  const seen = new Set<string>();
  for (const name of files.flatMap((file) => [file.path, ...('moveTo' in file && file.moveTo ? [file.moveTo] : [])])) {
    const path = realPath(dir, name);
    if (seen.has(path))
      throw new Failure('tool_error', `The patch names ${name} twice. Put its hunks under one header.`);
    seen.add(path);
  }
}

function prepareFile(file: FilePatch, context: ToolContext, count: (old: OldFile) => void): PreparedFile {
  const { path } = file;
  if (file.action === 'delete') return { steps: [prepareDelete(path, context)], summary: `Deleted ${path}.` };
  if (file.action === 'add') {
    const add = (old: OldFile): string => {
      count(old);
      return replaceContent(path, old, file.content);
    };
    return { steps: [prepareChange(path, context, add)], summary: `Added ${path}.` };
  }
  const { moveTo, hunks } = file;
  const steps = moveTo ? [prepareMove(path, moveTo, context)] : [];
  if (hunks.length === 0) return { steps, summary: `Moved ${path} to ${moveTo}.` };
  let where = '';
  let isHidden = false;
  const update = (old: OldFile): string => {
    if (old.text === null) throw new Failure('tool_error', 'It does not exist. To create it, use "*** Add File:".');
    isHidden = !old.isReadable;
    count(old);
    const { text, places } = applyHunks(old.text, hunks, context.secrets);
    if (!isHidden && places.length > 0) where = ` at ${places.length > 1 ? 'lines' : 'line'} ${places.join(', ')}`;
    return text;
  };
  try {
    steps.push(prepareChange(path, context, update, moveTo && context.resolvePath(moveTo)));
  } catch (error) {
    throw isHidden && error instanceof Failure ? hiddenFileFailure(path) : error;
  }
  return { steps, summary: `Updated ${path}${where}${moveTo ? `, and moved it to ${moveTo}` : ''}.` };
}
