// A flag may name a pipe that the shell made, as in `-f <(git diff)`. No checkout can plant a path of this form.
import { constants, openSync, statSync } from 'node:fs';
import { readAll } from '../contract/bytes.ts';
import { readBytes } from './files.ts';

/** By inode. A pipe gives its bytes once, and a server reads its config again for each session. */
const drained = new Map<number, Promise<Buffer>>();

export function isShellPipe(path: string): boolean {
  const isDescriptor = /^\/(dev\/stdin|(dev|proc\/self)\/fd\/\d+)$/.test(path);
  return isDescriptor && statSync(path, { throwIfNoEntry: false })?.isFIFO() === true;
}

/** Reads a file that the user named. It waits for as long as a pipe's writer takes. */
export async function readNamed(path: string, maxBytes: number): Promise<Buffer> {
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
