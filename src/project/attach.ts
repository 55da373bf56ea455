import { readdirSync, statSync } from 'node:fs';
import { basename, resolve } from 'node:path';
import { Failure } from '../protocol/failure.ts';
import { MIB } from '../util/bytes.ts';
import { errorCode } from '../util/errors.ts';
import { isShellPipe, describeFileError, readFileOrPipe, decodeText } from '../util/files.ts';
import { detectMedia } from '../util/media.ts';
import { inRealFolder, readRealFile } from '../util/real-files.ts';
import { resolveReadableLink } from './links.ts';
import type { MessagePart, ReadRules } from './types.ts';

const MAX_ATTACHED_BYTES = 32 * MIB;
const MAX_ATTACHMENTS = 1000;
const MAX_LISTED = 2000;

/** Files that the user names: text, images and PDFs, and a folder as its listing. */
export async function attach(paths: readonly string[], rules: ReadRules): Promise<MessagePart[]> {
  if (paths.length > MAX_ATTACHMENTS) throw new Failure('invalid_input', `Attach at most ${MAX_ATTACHMENTS} files.`);
  if (paths.includes('')) throw new Failure('invalid_input', '--file is empty. Name a file, or leave it out.');
  let total = 0;
  const parts: MessagePart[] = [];
  for (const path of new Set(paths)) {
    try {
      const real = isShellPipe(path) ? path : resolveReadableLink(resolve(rules.dir, path), rules);
      const isFolder = statSync(real).isDirectory();
      const read = isShellPipe(path) ? readFileOrPipe : readRealFile;
      const bytes = isFolder ? Buffer.from(inRealFolder(real, listFolder)) : await read(real, MAX_ATTACHED_BYTES);
      total += bytes.length;
      if (total > MAX_ATTACHED_BYTES) throw new Error(`the files pass ${MAX_ATTACHED_BYTES / MIB} MiB; attach fewer`);
      parts.push(isFolder ? taggedPart('folder', path, bytes.toString()) : fileToPart(path, bytes));
    } catch (error) {
      const code = ['ENOENT', 'ENOTDIR'].includes(errorCode(error) ?? '') ? 'INVOCATION_FILE_NOT_FOUND' : undefined;
      throw new Failure('invalid_input', `Cannot attach ${path}: ${describeFileError(error)}.`, code);
    }
  }
  return parts;
}

/** An image or a PDF becomes a file part, and anything else becomes tagged text. */
export function fileToPart(path: string, bytes: Buffer): MessagePart {
  const mediaType = detectMedia(bytes)?.mediaType;
  if (!mediaType) return taggedPart('file', path, decodeText(bytes));
  return { type: 'file', filename: basename(path), mediaType, data: { type: 'data', data: bytes.toString('base64') } };
}

function listFolder(folder: string): string {
  const entries = readdirSync(folder, { withFileTypes: true });
  const names = entries.map((entry) => entry.name + (entry.isDirectory() ? '/' : '')).sort();
  const more = names.length > MAX_LISTED ? [`(and ${names.length - MAX_LISTED} more)`] : [];
  return [...names.slice(0, MAX_LISTED), ...more].join('\n');
}

/** Wraps text in a tag that tells the model where it came from. */
export function taggedPart(tag: string, path: string, text: string): MessagePart {
  return { type: 'text', text: `<${tag} path=${JSON.stringify(path)}>\n${text}\n</${tag}>` };
}
