import { isUtf8 } from 'node:buffer';
import {
  closeSync,
  constants,
  type Dirent,
  fstatSync,
  lstatSync,
  openSync,
  readdirSync,
  readFileSync,
  statSync,
} from 'node:fs';
import { readAll, tooLarge } from './bytes.ts';
import { errorCode, errorMessage, orUndefined } from './errors.ts';

const SYSTEM_PROBLEMS: Record<string, string> = {
  ENOENT: 'it does not exist; check the path',
  ENOTDIR: 'a part of its path is not a folder',
  EACCES: 'this user may not use it; check its permissions',
  ELOOP: 'its links go round in a circle',
};

/** Why a file could not be used, as a clause to follow its name. */
export function describeFileError(error: unknown): string {
  return SYSTEM_PROBLEMS[errorCode(error) ?? ''] ?? errorMessage(error);
}

/** Whether anything is there, even a broken link. A path that cannot be looked at holds nothing for us. */
export function isPresent(path: string): boolean {
  return orUndefined(() => lstatSync(path, { throwIfNoEntry: false })) !== undefined;
}

/** The entries of a folder, or none if it cannot be read. */
export function tryListFolder(folder: string): Dirent[] {
  return orUndefined(() => readdirSync(folder, { withFileTypes: true })) ?? [];
}

/** Reads a whole file. Pipes, devices and huge files are refused, since any of them could hold up the run. */
export function readBytes(path: string, maxBytes: number): Buffer {
  return readAndClose(openSync(path, constants.O_RDONLY | constants.O_NONBLOCK), maxBytes);
}

/** As `readBytes`, for a file that is open. */
export function readAndClose(file: number, maxBytes: number): Buffer {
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
  return decodeDocument(readBytes(path, maxBytes));
}

/** As `decodeText`, with every line ending turned into a newline. */
export function decodeDocument(bytes: Buffer): string {
  return decodeText(bytes).replace(/\r\n?/g, '\n');
}

export function decodeText(bytes: Buffer): string {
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

// A flag may name a pipe that the shell made, as in `-f <(git diff)`. No checkout can plant a path of this form.

/** By inode. A pipe gives its bytes once, and a server reads its config again for each session. */
const drained = new Map<number, Promise<Buffer>>();

/** Whether the path is a pipe that the shell has passed, as `<(command)` and `/dev/stdin` are. */
export function isShellPipe(path: string): boolean {
  const isDescriptor = /^\/(dev\/stdin|(dev|proc\/self)\/fd\/\d+)$/.test(path);
  return isDescriptor && statSync(path, { throwIfNoEntry: false })?.isFIFO() === true;
}

/** Reads a file that the user named. It waits for as long as a pipe's writer takes. */
export async function readFileOrPipe(path: string, maxBytes: number): Promise<Buffer> {
  if (!isShellPipe(path)) return readBytes(path, maxBytes);
  const { ino } = statSync(path);
  if (!drained.has(ino)) drained.set(ino, drain(path, maxBytes));
  return drained.get(ino)!;
}

async function drain(path: string, maxBytes: number): Promise<Buffer> {
  // A file stream would wait in a thread, which holds up the exit after a signal.
  const { Socket } = await import('node:net');
  const pipe = new Socket({ fd: openSync(path, constants.O_RDONLY | constants.O_NONBLOCK), writable: false });
  const bytes = await readAll(pipe, maxBytes);
  // The exit code of the pipe's command cannot be seen, and this is the usual sign that it failed.
  if (bytes.length === 0) throw new Error('the pipe was empty; check that its command succeeds and prints something');
  return bytes;
}
