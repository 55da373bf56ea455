import { isUtf8 } from 'node:buffer';
import { closeSync, constants, fstatSync, lstatSync, openSync, readFileSync } from 'node:fs';
import { tooLarge } from '../contract/bytes.ts';
import { codeOf, messageOf } from '../contract/failure.ts';
import { orUndefined } from '../contract/quiet.ts';

const SYSTEM_PROBLEMS: Record<string, string> = {
  ENOENT: 'it does not exist; check the path',
  ENOTDIR: 'a part of its path is not a folder',
  EACCES: 'this user may not use it; check its permissions',
  ELOOP: 'its links go round in a circle',
};

/** Why a file could not be used, as a clause to follow its name. */
export function problemOf(error: unknown): string {
  return SYSTEM_PROBLEMS[codeOf(error) ?? ''] ?? messageOf(error);
}

/** Whether anything is there, even a broken link. A path that cannot be looked at holds nothing for us. */
export function isPresent(path: string): boolean {
  return orUndefined(() => lstatSync(path, { throwIfNoEntry: false })) !== undefined;
}

/** Reads a whole file. Pipes, devices and huge files are refused, since any of them could hold up the run. */
export function readBytes(path: string, maxBytes: number): Buffer {
  const file = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  try {
    const stats = fstatSync(file);
    if (!stats.isFile()) throw new Error('it is a folder, a pipe or a device; use an ordinary file');
    if (stats.size > maxBytes) throw tooLarge(maxBytes);
    return readFileSync(file);
  } finally {
    closeSync(file);
  }
}

/** Reads a file that a person wrote, with plain line ends whatever their editor chose. */
export function readText(path: string, maxBytes: number): string {
  return plainText(readBytes(path, maxBytes));
}

export function plainText(bytes: Buffer): string {
  return textOf(bytes).replace(/\r\n?/g, '\n');
}

export function textOf(bytes: Buffer): string {
  const fix = 'if it is text, save it as UTF-8';
  if (bytes.includes(0)) throw new Error(`it is not UTF-8 text, since it holds NUL bytes; ${fix}`);
  if (!isUtf8(bytes)) throw new Error(`it is not UTF-8 text at line ${findInvalidLine(bytes)}; ${fix}`);
  return new TextDecoder().decode(bytes);
}

function findInvalidLine(bytes: Buffer): number {
  for (let line = 1, start = 0; ; line++) {
    const end = bytes.indexOf(0x0a, start);
    if (end < 0 || !isUtf8(bytes.subarray(start, end))) return line;
    start = end + 1;
  }
}
