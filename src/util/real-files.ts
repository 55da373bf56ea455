// Opens files by a real path that has been judged. A command in the background may swap any part of that path for a
// link at any moment, so what counts is where the open descriptor turns out to be.
import { closeSync, constants, existsSync, mkdirSync, openSync, readlinkSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { ignoring } from './errors.ts';
import { readAndClose } from './files.ts';

const { O_DIRECTORY, O_NOCTTY, O_NOFOLLOW, O_NONBLOCK, O_RDONLY } = constants;
/** Linux's flag for a descriptor that only names a place. It needs no permission to read. */
const O_PATH = 0o10000000;
const DESCRIPTORS = '/proc/self/fd';

/** Without /proc there is no sandbox either, and a command can reach any file by itself. */
const canLocate = (): boolean => existsSync(DESCRIPTORS);

export function pathChanged(path: string): Error {
  return new Error(`${path} was moved or became a link while it was being used. Try again.`);
}

/** Opens a file for reading. The caller closes it. */
export function openRealFile(path: string): number {
  return inRealFolder(dirname(path), (folder) =>
    openSync(join(folder, basename(path)), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY),
  );
}

export function readRealFile(path: string, maxBytes: number): Buffer {
  return readAndClose(openRealFile(path), maxBytes);
}

/** Gives `work` a name for the folder that keeps leading to it, whatever happens to its path. */
export function inRealFolder<T>(path: string, work: (folder: string) => T): T {
  if (!canLocate()) return work(path);
  const fd = openSync(path, O_PATH | O_DIRECTORY);
  const name = `${DESCRIPTORS}/${fd}`;
  try {
    if (readlinkSync(name) !== path) throw pathChanged(path);
    return work(name);
  } catch (error) {
    if (error instanceof Error) error.message = error.message.replaceAll(name, path);
    throw error;
  } finally {
    closeSync(fd);
  }
}

/** Creates a folder, and those above it that are missing. */
export function makeRealFolder(path: string): void {
  if (existsSync(path)) return;
  makeRealFolder(dirname(path));
  inRealFolder(dirname(path), (parent) => ignoring(['EEXIST'], () => mkdirSync(join(parent, basename(path)))));
}
