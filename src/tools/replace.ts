// Replaces a file's content so that its path holds the whole old or the whole new content at every moment.
//
// Renaming a new file over it would do that, but would lose its extended attributes and ACLs, which Node cannot
// copy. So a copy of the old content takes the file's place while the original is rewritten under a temporary name, and
// the original is then renamed back. A file with several hard links is not rewritten, since no rule has judged its other
// names, and one may be in a store that other projects share, as pnpm's is.
import * as fs from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { ignoring, orUndefined } from '../util/errors.ts';
import { findOwner, ownerName } from '../util/process-info.ts';
import { inRealFolder, makeRealFolder } from '../util/real-files.ts';

const { O_NOFOLLOW, O_NONBLOCK, O_RDONLY, O_WRONLY } = fs.constants;
const RECORD_PREFIX = 'edit+';
/** A process in another container cannot be seen, so its edit counts as interrupted once it is this old. */
const LONGEST_EDIT_MS = 10_000;
/** The file cannot be rewritten (it is read-only or running), or its file system has no hard links. */
const CANNOT_KEEP = ['EACCES', 'EPERM', 'ETXTBSY', 'EXDEV', 'EMLINK', 'ENOTSUP', 'ENOSYS'];
const STICKY_BIT = 0o1000;

/** A file that is being replaced, and the temporary names beside it. */
interface ReplacementPaths {
  path: string;
  copy: string;
  original: string;
}

/**
 * The folder of `path` must be a real path. A symbolic link at its end is replaced. While it works, a record in the folder
 * `journal` names the file, for `recoverEdits` to find after a crash.
 */
export function replaceFile(path: string, text: string | Buffer, journal?: string): void {
  const token = Math.random().toString(36).slice(2);
  const record = journal && join(journal, `${RECORD_PREFIX}${ownerName()}+${token}`);
  makeRealFolder(dirname(path));
  withTemporaryNames(path, token, (names) => {
    if (record) writeRecord(record, path);
    try {
      replace(names, text);
    } finally {
      // If this fails too, the record stays and the next run tries again.
      orUndefined(() => cleanUp(names, record));
    }
  });
}

/** Undoes what killed processes left of their edits. The content at each edited path stays as it is now. */
export function recoverEdits(journal: string): void {
  for (const name of orUndefined(() => fs.readdirSync(journal)) ?? []) {
    if (!name.startsWith(RECORD_PREFIX)) continue;
    const record = join(journal, name);
    const { state } = findOwner(name.slice(RECORD_PREFIX.length));
    orUndefined(() => {
      if (state === 'alive') return;
      if (state === 'elsewhere' && Date.now() - fs.statSync(record).mtimeMs < LONGEST_EDIT_MS) return;
      const path = fs.readFileSync(record, 'utf8');
      if (!fs.existsSync(dirname(path))) return fs.rmSync(record);
      withTemporaryNames(path, name.split('+').at(-1)!, (names) => cleanUp(names, record));
    });
  }
}

/** A command may swap any of these names for a link meanwhile, so nothing that uses them follows one. */
function withTemporaryNames(path: string, token: string, work: (names: ReplacementPaths) => void): void {
  inRealFolder(dirname(path), (folder) => {
    const stem = join(folder, `.truerun-${token}`);
    work({ path: join(folder, basename(path)), copy: `${stem}.tmp`, original: `${stem}.original.tmp` });
  });
}

/** A run with no writable data folder may still edit: the file stays whole without the record. */
function writeRecord(record: string, path: string): void {
  orUndefined(() => {
    fs.mkdirSync(dirname(record), { recursive: true, mode: 0o700 });
    fs.writeFileSync(record, path, { mode: 0o600 });
  });
}

function replace(names: ReplacementPaths, text: string | Buffer): void {
  const { path, copy, original } = names;
  const old = statFile(path);
  const canKeep = old?.nlink === 1 && mayRename(path, old) && ignoring(CANNOT_KEEP, () => linkOriginal(names));
  createFile(copy, canKeep ? readFile(path) : text, old);
  fs.renameSync(copy, path);
  if (!canKeep) return;
  overwrite(original, Buffer.from(text));
  fs.renameSync(original, path);
}

/** In a folder like /tmp, a link to another user's file could be made but never removed. */
function mayRename(path: string, { uid }: fs.Stats): boolean {
  return [0, uid].includes(process.geteuid?.() ?? 0) || (fs.statSync(dirname(path)).mode & STICKY_BIT) === 0;
}

function linkOriginal({ path, original }: ReplacementPaths): true {
  withOpenFile(path, O_WRONLY, () => fs.linkSync(path, original));
  return true;
}

/** If the original is still under its temporary name, it gets the content that is at the path, and moves back. */
function cleanUp({ path, copy, original }: ReplacementPaths, record: string | undefined): void {
  fs.rmSync(copy, { force: true });
  const [moved, current] = [statFile(original), statFile(path)];
  if (moved && current && moved.ino !== current.ino) {
    overwrite(original, readFile(path));
    fs.renameSync(original, path);
  }
  fs.rmSync(original, { force: true });
  if (record) fs.rmSync(record, { force: true });
}

/** It truncates last, so that on a full disk the file still has the blocks for its old content. */
function overwrite(path: string, bytes: Buffer): void {
  withOpenFile(path, O_WRONLY, (fd) => {
    const { mode } = fs.fstatSync(fd);
    fs.writeFileSync(fd, bytes);
    fs.ftruncateSync(fd, bytes.length);
    // Writing clears the set-user-ID and set-group-ID bits.
    if (fs.fstatSync(fd).mode !== mode) orUndefined(() => fs.fchmodSync(fd, mode));
    // Otherwise a power cut after the rename could leave a mix of old and new blocks.
    ignoring(['EINVAL', 'ENOTSUP'], () => fs.fdatasyncSync(fd));
  });
}

/** The new file gets the owner and mode of the one that it is `like`. */
function createFile(path: string, content: string | Buffer, like: fs.Stats | undefined): void {
  const fd = fs.openSync(path, 'wx', like?.mode);
  try {
    fs.writeFileSync(fd, content);
    if (!like) return;
    // In a container we are often root in another user's checkout. Anyone else cannot give a file away.
    orUndefined(() => fs.fchownSync(fd, like.uid, like.gid));
    fs.fchmodSync(fd, like.mode);
  } finally {
    fs.closeSync(fd);
  }
}

function readFile(path: string): Buffer {
  return withOpenFile(path, O_RDONLY, (fd) => fs.readFileSync(fd));
}

/** Undefined unless an ordinary file is there. */
function statFile(path: string): fs.Stats | undefined {
  const stats = fs.lstatSync(path, { throwIfNoEntry: false });
  return stats?.isFile() ? stats : undefined;
}

function withOpenFile<T>(path: string, flags: number, work: (fd: number) => T): T {
  const fd = fs.openSync(path, flags | O_NOFOLLOW | O_NONBLOCK);
  try {
    return work(fd);
  } finally {
    fs.closeSync(fd);
  }
}
