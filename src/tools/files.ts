import { isUtf8 } from 'node:buffer';
import * as fs from 'node:fs';
import { resolve } from 'node:path';
import { MASK } from '../core/secrets.ts';
import { Failure } from '../protocol/failure.ts';
import { coversAll, type FileView, hashContent } from '../session/file-view.ts';
import { MIB } from '../util/bytes.ts';
import { shownPath } from '../util/paths.ts';
import { readRealFile } from '../util/real-files.ts';
import { createDiff } from './diff.ts';
import { replaceFile } from './replace.ts';
import type { ToolContext, ToolResult } from './tool.ts';

/** The advice for an edit that would touch a masked key. */
export const EDIT_AROUND_KEY = 'Leave the key where it is, and edit the text around it.';
export const MAX_CHANGED_FILE_BYTES = 64 * MIB;
export const BOM = '\ufeff';

/** A file as it is before a change. */
export interface OldFile {
  /** With its BOM. Null for a new file. */
  text: string | null;
  /** Whether the rules let the model read it. If not, nothing may be said of its content. */
  isReadable: boolean;
  /** How much of its present content the model has seen in this session. There is nothing to see in an empty file. */
  seen: 'all' | 'part' | 'nothing';
}

/** Refuses what is neither a file nor a folder, since opening a FIFO or a device may never return. */
export function statFileOrFolder(path: string): fs.Stats {
  const stats = fs.statSync(path, { throwIfNoEntry: false });
  if (!stats) throw new Failure('tool_error', `${path} does not exist. Check the path, or look for it with glob.`);
  if (stats.isFile() || stats.isDirectory()) return stats;
  throw new Failure('tool_error', `${path} is a device, a socket or a FIFO. Name an ordinary file or folder.`);
}

/** The bytes that a BOM takes up at the start of a file. */
export function bomLength(bytes: Buffer): number {
  return bytes.toString('utf8', 0, 3) === BOM ? 3 : 0;
}

export function resultTooLarge(): Failure {
  return new Failure('tool_error', `The file would be over ${MAX_CHANGED_FILE_BYTES / MIB} MiB. Use the shell.`);
}

export function isNotebook(path: string): boolean {
  return path.toLowerCase().endsWith('.ipynb');
}

/** A change that has passed every check. Nothing may yield before it is applied, so that parallel sessions take turns. */
export type PreparedChange = () => Omit<ToolResult, 'output'>;

/** Checks a change of a file's text. The new text goes to `destination`, a real path, if that is given. */
export function prepareChange(
  filePath: string,
  context: ToolContext,
  change: (old: OldFile) => string,
  destination?: string,
): PreparedChange {
  const { dir, editJournal, secrets } = context;
  const source = context.resolvePath(filePath);
  const isReadable = mayRead(filePath, source, context);
  const bytes = fs.existsSync(source) ? readForChange(source) : undefined;
  const before = bytes?.toString() ?? null;
  const seen = bytes ? checkViews(filePath, bytes, context.fileViews(shownPath(dir, source))) : 'all';

  const after = change({ text: before, isReadable, seen });
  if (Buffer.byteLength(after) > MAX_CHANGED_FILE_BYTES) throw resultTooLarge();
  if (!after.isWellFormed()) throw new Failure('tool_error', 'The text holds half of a character. Send it whole.');
  const old = before ?? '';
  if (countMasks(after) > countMasks(old) && (secrets.hasMasked || !isReadable || secrets.mask(old) !== old)) {
    throw new Failure('tool_error', `${MASK} stands for a key, and saving it would lose the key. ${EDIT_AROUND_KEY}`);
  }
  const path = destination ?? source;
  context.environment.announceEdit(path);

  return () => {
    replaceFile(path, after, editJournal);
    const hash = hashContent([withoutBom(Buffer.from(after))]);
    const views: FileView[] = [{ path: shownPath(dir, path), hash, range: seen === 'all' ? undefined : [0, 0] }];
    if (isReadable) return { metadata: { path, diff: createDiff(before, after, secrets) }, views };
    // Even a hash would tell something of content that the model did not write itself.
    return { metadata: { path }, views: seen === 'nothing' ? undefined : views };
  };
}

/** Whether the rules let the model read a file, both by the name that it gave and by the real path. */
export function mayRead(filePath: string, path: string, context: ToolContext): boolean {
  return [path, resolve(context.dir, filePath)].every((each) => context.mayShow(each, each));
}

/** Refuses a file that has changed since the model last saw it. */
export function checkViews(filePath: string, bytes: Buffer, views: FileView[]): OldFile['seen'] {
  const content = withoutBom(bytes);
  if (views[0] && views[0].hash !== hashContent([content])) {
    throw new Failure('tool_error', `${filePath} has changed since you read it. Read it again first.`);
  }
  if (coversAll(views, content.length)) return 'all';
  return views.length > 0 ? 'part' : 'nothing';
}

/** The one answer for every cause, so that no guess at a hidden file's content is confirmed without changing the file. */
export function hiddenFileFailure(filePath: string): Failure {
  return new Failure('tool_error', `The edit does not apply. The rules hide ${filePath}, so no reason is given.`);
}

function withoutBom(bytes: Buffer): Buffer {
  return bytes.subarray(bomLength(bytes));
}

function countMasks(text: string): number {
  let count = 0;
  for (let at = text.indexOf(MASK); at >= 0; at = text.indexOf(MASK, at + 1)) count++;
  return count;
}

function readForChange(path: string): Buffer {
  const stats = statFileOrFolder(path);
  if (stats.isDirectory()) throw new Failure('tool_error', `${path} is a folder. Name a file.`);
  if (stats.size > MAX_CHANGED_FILE_BYTES) {
    throw new Failure('tool_error', `${path} is over ${MAX_CHANGED_FILE_BYTES / MIB} MiB. Change it with the shell.`);
  }
  // A rename would replace a read-only file without complaint.
  fs.accessSync(path, fs.constants.W_OK);
  const bytes = readRealFile(path, MAX_CHANGED_FILE_BYTES);
  if (isUtf8(bytes)) return bytes;
  throw new Failure('tool_error', `${path} is not UTF-8 text, and was left as it is. Change it with the shell.`);
}
