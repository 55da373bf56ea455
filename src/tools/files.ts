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

/** Replaces a file's text. It never yields between reading and writing, so changes from parallel sessions take turns. */
export function changeFile(
  filePath: string,
  context: ToolContext,
  change: (old: OldFile) => string,
): Omit<ToolResult, 'output'> {
  const { dir, editJournal, secrets } = context;
  const path = context.resolvePath(filePath);
  const name = shownPath(dir, path);
  const isReadable = [path, resolve(dir, filePath)].every((each) => context.mayShow(each, each));
  const bytes = fs.existsSync(path) ? readForChange(path) : undefined;
  const before = bytes?.toString() ?? null;
  const seen = bytes ? checkViews(filePath, withoutBom(bytes), context.fileViews(name)) : 'all';

  const after = change({ text: before, isReadable, seen });
  if (Buffer.byteLength(after) > MAX_CHANGED_FILE_BYTES) throw resultTooLarge();
  if (!after.isWellFormed()) throw new Failure('tool_error', 'The text holds half of a character. Send it whole.');
  const old = before ?? '';
  if (countMasks(after) > countMasks(old) && (secrets.hasMasked || !isReadable || secrets.mask(old) !== old)) {
    throw new Failure('tool_error', `${MASK} stands for a key, and saving it would lose the key. ${EDIT_AROUND_KEY}`);
  }
  context.environment.announceEdit(path);
  replaceFile(path, after, editJournal);

  const hash = hashContent([withoutBom(Buffer.from(after))]);
  const view: FileView = { path: name, hash, range: seen === 'all' ? undefined : [0, 0] };
  if (isReadable) return { metadata: { path, diff: createDiff(before, after, secrets) }, view };
  // Even a hash would tell something of content that the model did not write itself.
  return { metadata: { path }, view: seen === 'nothing' ? undefined : view };
}

/** Refuses a file that has changed since the model last saw it. */
function checkViews(filePath: string, content: Buffer, views: FileView[]): OldFile['seen'] {
  if (views[0] && views[0].hash !== hashContent([content])) {
    throw new Failure('tool_error', `${filePath} has changed since you read it. Read it again first.`);
  }
  if (coversAll(views, content.length)) return 'all';
  return views.length > 0 ? 'part' : 'nothing';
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
