import { readdirSync, statSync } from 'node:fs';
import { basename, resolve } from 'node:path';
import { isShellPipe, problemOf, readNamed, textOf } from '../util/files.ts';
import { MIB } from '../util/bytes.ts';
import { Failure } from '../protocol/failure.ts';
import { codeOf } from '../util/errors.ts';
import { mediaOf } from '../util/media.ts';
import { follow } from './links.ts';
import type { Part, ReadRules } from './types.ts';

const MAX_ATTACHED_BYTES = 32 * MIB;
const MAX_ATTACHMENTS = 1000;
const MAX_LISTED = 2000;

/** Files that the user names: text, images and PDFs, and a folder as its listing. */
export async function attach(paths: string[], rules: ReadRules): Promise<Part[]> {
  if (paths.length > MAX_ATTACHMENTS) throw new Failure('invalid_input', `Attach at most ${MAX_ATTACHMENTS} files.`);
  if (paths.includes('')) throw new Failure('invalid_input', '--file is empty. Name a file, or leave it out.');
  let total = 0;
  const parts: Part[] = [];
  for (const path of new Set(paths)) {
    try {
      const real = isShellPipe(path) ? path : follow(resolve(rules.dir, path), rules);
      const isFolder = statSync(real).isDirectory();
      const bytes = isFolder ? Buffer.from(listing(real)) : await readNamed(real, MAX_ATTACHED_BYTES);
      total += bytes.length;
      if (total > MAX_ATTACHED_BYTES) throw new Error(`the files pass ${MAX_ATTACHED_BYTES / MIB} MiB; attach fewer`);
      parts.push(isFolder ? tagged('folder', path, bytes.toString()) : partOf(path, bytes));
    } catch (error) {
      const code = ['ENOENT', 'ENOTDIR'].includes(codeOf(error) ?? '') ? 'INVOCATION_FILE_NOT_FOUND' : undefined;
      throw new Failure('invalid_input', `Cannot attach ${path}: ${problemOf(error)}.`, code);
    }
  }
  return parts;
}

export function partOf(path: string, bytes: Buffer): Part {
  const mediaType = mediaOf(bytes)?.mediaType;
  if (!mediaType) return tagged('file', path, textOf(bytes));
  return { type: 'file', filename: basename(path), mediaType, data: { type: 'data', data: bytes.toString('base64') } };
}

function listing(folder: string): string {
  const entries = readdirSync(folder, { withFileTypes: true });
  const names = entries.map((entry) => entry.name + (entry.isDirectory() ? '/' : '')).sort();
  const more = names.length > MAX_LISTED ? [`(and ${names.length - MAX_LISTED} more)`] : [];
  return [...names.slice(0, MAX_LISTED), ...more].join('\n');
}

export function tagged(tag: string, path: string, text: string): Part {
  return { type: 'text', text: `<${tag} path=${JSON.stringify(path)}>\n${text}\n</${tag}>` };
}
