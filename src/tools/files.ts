import * as fs from 'node:fs';
import { MIB } from '../contract/bytes.ts';
import { Failure } from '../contract/failure.ts';
import { MASK } from '../contract/secrets.ts';
import { diffOf } from './diff.ts';
import { realPath } from '../permissions/paths.ts';
import { replaceFile } from './replace.ts';
import type { ToolContext } from './tool.ts';

export const AROUND_MASK = 'Leave the key where it is, and edit the text around it.';
const MAX_CHANGED_FILE_BYTES = 64 * MIB;

/** Refuses what is neither a file nor a folder, since opening a FIFO or a device may never return. */
export function statOf(path: string): fs.Stats {
  const stats = fs.statSync(path, { throwIfNoEntry: false });
  if (!stats) throw new Failure('tool_error', `${path} does not exist. Check the path, or look for it with glob.`);
  if (stats.isFile() || stats.isDirectory()) return stats;
  throw new Failure('tool_error', `${path} is a device, a socket or a FIFO. Name an ordinary file or folder.`);
}

export function versionOf({ ino, size, mtimeMs }: fs.Stats): string {
  return `${ino} ${size} ${mtimeMs}`;
}

/**
 * Replaces a file's text, which is null for a new file, and returns the metadata for editors. It never yields between
 * reading and writing, so changes from parallel sessions take turns.
 */
export function changeFile(
  filePath: string,
  { dir, workbench, secrets }: ToolContext,
  change: (text: string | null) => string,
): Record<string, unknown> {
  const path = realPath(dir, filePath);
  const stats = fs.existsSync(path) ? statOf(path) : undefined;
  const known = workbench.versions.get(path);
  if (stats && known && known !== versionOf(stats)) {
    throw new Failure('tool_error', `${filePath} has changed since you read it. Read it again first.`);
  }
  const before = stats ? textOf(path, stats) : null;
  const after = change(before);
  if (!after.isWellFormed()) throw new Failure('tool_error', 'The text holds half of a character. Send it whole.');
  const old = before ?? '';
  if (after.split(MASK).length > old.split(MASK).length && (secrets.hasMasked || secrets.mask(old) !== old)) {
    throw new Failure('tool_error', `${MASK} stands for a key, and saving it would lose the key. ${AROUND_MASK}`);
  }
  replaceFile(path, after);
  workbench.versions.set(path, versionOf(fs.statSync(path)));
  return { path, diff: diffOf(before, after) };
}

function textOf(path: string, stats: fs.Stats): string {
  if (stats.isDirectory()) throw new Failure('tool_error', `${path} is a folder. Name a file.`);
  if (stats.size > MAX_CHANGED_FILE_BYTES) {
    throw new Failure('tool_error', `${path} is over ${MAX_CHANGED_FILE_BYTES / MIB} MiB. Change it with the shell.`);
  }
  // A rename would replace a read-only file without complaint.
  fs.accessSync(path, fs.constants.W_OK);
  const bytes = fs.readFileSync(path);
  try {
    return new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(bytes);
  } catch {
    throw new Failure('tool_error', `${path} is not UTF-8 text, and was left as it is. Change it with the shell.`);
  }
}
