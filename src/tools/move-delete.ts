// Moves and deletes one file at a time, so that every rule and guard on a path judges it as it would an edit.
import * as fs from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { z } from 'zod';
import { type Access, accessTo } from '../permissions/access.ts';
import { Failure } from '../protocol/failure.ts';
import type { FileView } from '../session/file-view.ts';
import { linkNames, realPath, shownPath } from '../util/paths.ts';
import { inRealFolder, makeRealFolder, readRealFile } from '../util/real-files.ts';
import { checkViews, MAX_CHANGED_FILE_BYTES, mayRead, type PreparedChange } from './files.ts';
import { defineTool, type EquivalentEdit, type Tool, type ToolContext } from './tool.ts';
import { write } from './write.ts';

export const move: Tool = defineTool({
  name: 'move',
  description: 'Move or rename a file. The new path must not exist; its folders are created.',
  input: z.object({ from: z.string(), to: z.string() }),
  permission: 'edit',
  kind: 'edit',
  subject: 'from',
  sideEffects: true,
  parallel: false,
  access: ({ from, to }, dir) => accessToMove(dir, from, to),
  asEdits: ({ from, to }) => [asWrite(from), asWrite(to)],
  run: async ({ from, to }, context) => ({ output: `Moved ${from} to ${to}.`, ...prepareMove(from, to, context)() }),
});

export const deleteFile: Tool = defineTool({
  name: 'delete',
  description: 'Delete a file or an empty folder.',
  input: z.object({ filePath: z.string() }),
  permission: 'edit',
  kind: 'edit',
  subject: 'filePath',
  sideEffects: true,
  parallel: false,
  access: ({ filePath }, dir) => accessToDelete(dir, filePath),
  asEdits: ({ filePath }) => [asWrite(filePath)],
  run: async ({ filePath }, context) => ({ output: `Deleted ${filePath}.`, ...prepareDelete(filePath, context)() }),
});

/** The call of `write` that would have the same effect, for the hooks that match edits. */
export function asWrite(filePath: string, content = ''): EquivalentEdit {
  return { tool: write, input: { filePath, content } };
}

/** The real path of a folder's entry itself: a link at the end is not followed. */
function locateEntry(dir: string, path: string): string {
  return join(realPath(dir, dirname(path)), basename(path));
}

/** `likeCommand` is given the path as rules see it. */
function accessToEntry(dir: string, path: string, likeCommand: (shown: string) => string): Access[] {
  const shown = shownPath(dir, locateEntry(dir, path));
  const aliases = linkNames(dir, dirname(path)).map((folder) => join(folder, basename(path)));
  return [{ permission: 'edit', patterns: [shown], aliases, likeCommand: likeCommand(shown) }];
}

export function accessToDelete(dir: string, path: string): Access[] {
  return accessToEntry(dir, path, (shown) => `rm ${shown}`);
}

export function accessToMove(dir: string, from: string, to: string): Access[] {
  const target = shownPath(dir, realPath(dir, to));
  return [...accessToEntry(dir, from, (shown) => `mv ${shown} ${target}`), ...accessTo('edit', dir, to)];
}

export function prepareDelete(filePath: string, context: ToolContext): PreparedChange {
  const { path, stats } = checkRemoval(filePath, context);
  if (stats.isDirectory() && fs.readdirSync(path).length > 0) {
    throw new Failure('tool_error', `${filePath} is a folder that is not empty. Delete each file in it first.`);
  }
  return () => {
    inRealFolder(dirname(path), (folder) =>
      (stats.isDirectory() ? fs.rmdirSync : fs.unlinkSync)(join(folder, basename(path))),
    );
    return { metadata: { path } };
  };
}

export function prepareMove(from: string, to: string, context: ToolContext): PreparedChange {
  const { path: source, stats, views } = checkRemoval(from, context);
  if (stats.isDirectory())
    throw new Failure('tool_error', `${from} is a folder. Move each file in it, all in one turn.`);
  // A link under a new name could put any content at a guarded path beneath that name.
  if (!stats.isFile()) throw new Failure('tool_error', `${from} is a link or a special file. Move it with the shell.`);
  if (!mayRead(from, source, context)) {
    throw new Failure('tool_error', `The rules hide ${from}, and would not under another name, so it cannot be moved.`);
  }
  const path = context.resolvePath(to);
  if (fs.existsSync(path) || to.endsWith('/')) {
    throw new Failure(
      'tool_error',
      `${to} exists or is a folder. Give the file's whole new path, and delete what is there first.`,
    );
  }
  context.environment.announceEdit(path);
  return () => {
    makeRealFolder(dirname(path));
    inRealFolder(dirname(source), (oldFolder) =>
      inRealFolder(dirname(path), (newFolder) =>
        fs.renameSync(join(oldFolder, basename(source)), join(newFolder, basename(path))),
      ),
    );
    return { metadata: { path }, views: views.map((view) => ({ ...view, path: shownPath(context.dir, path) })) };
  };
}

/** Refuses to take away a file that an edit could not change: one that is stale, read-only or hidden by the sandbox. */
function checkRemoval(filePath: string, context: ToolContext): { path: string; stats: fs.Stats; views: FileView[] } {
  const path = context.resolvePath(filePath, locateEntry);
  if (path === context.dir) throw new Failure('tool_error', `${filePath} is the workspace itself. Name a file.`);
  const stats = fs.lstatSync(path, { throwIfNoEntry: false });
  if (!stats) throw new Failure('tool_error', `${filePath} does not exist. Check the path, or look for it with glob.`);
  const views = stats.isFile() ? context.fileViews(shownPath(context.dir, path)) : [];
  if (stats.isFile()) fs.accessSync(path, fs.constants.W_OK);
  if (views.length > 0) checkViews(filePath, readRealFile(path, MAX_CHANGED_FILE_BYTES), views);
  context.environment.announceEdit(path);
  return { path, stats, views };
}
