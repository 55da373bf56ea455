// An output file that is written during a run is within reach of the model's commands: `git stash -u` and `git clean`
// remove it, and others may change it. It is put right only at the end, since `git stash pop` fails if it is back sooner.
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { ignoring, orUndefined } from '../util/errors.ts';
import { isInside, realPath, findRepositoryRoot } from '../util/paths.ts';
import { pinOutputPath } from './output-paths.ts';

const CHUNK_BYTES = 64 * 1024;

/** An ordinary file that is open for writing, and whose name can be given its content back. */
export class RestorableFile {
  readonly #descriptor: number;
  readonly #destination: (() => string) | undefined;
  readonly #isSoleWriter: (written: number) => boolean;
  readonly #mode: number;
  /** The same file, open for reading. It outlives the file's name. */
  readonly #original: number | undefined;
  /** A private copy of all that was written. It is on disk, so memory does not grow with the run. */
  #backup: number | undefined;
  #written = 0;
  #lastSize: number;
  #wasTruncated = false;

  /** `path` is undefined on a system that cannot name a descriptor's file. */
  constructor(descriptor: number, path: string | undefined, isSoleWriter: (written: number) => boolean = () => true) {
    const { size, mode } = fs.fstatSync(descriptor);
    this.#descriptor = descriptor;
    this.#destination = path === undefined ? undefined : pinOutputPath(path);
    this.#isSoleWriter = isSoleWriter;
    this.#mode = mode;
    this.#lastSize = size;
    this.#original = path === undefined ? undefined : orUndefined(() => fs.openSync(path, 'r'));
    this.#backup = size === 0 ? orUndefined(() => openUnnamedFile(tmpdir())) : undefined;
  }

  write(bytes: Buffer): void {
    this.#checkSize();
    fs.writeFileSync(this.#descriptor, bytes);
    this.#written += bytes.length;
    try {
      if (this.#backup !== undefined) fs.writeFileSync(this.#backup, bytes);
    } catch {
      // A full temporary folder matters only if the file itself is changed, and `restore` then says so.
      fs.closeSync(this.#backup!);
      this.#backup = undefined;
    }
  }

  /** Makes the named file hold all that was written, with room for `reserve` more bytes, or throws a clause that says why not. */
  restore(reserve = 0): void {
    if (this.#written === 0) return;
    this.#checkSize();
    if (!this.#destination) {
      if (this.#wasTruncated || fs.fstatSync(this.#descriptor).nlink === 0) throw changed();
      return;
    }
    const path = this.#destination();
    const [named, own] = [fs.lstatSync(path, { throwIfNoEntry: false }), fs.fstatSync(this.#descriptor)];
    const isInPlace = named?.ino === own.ino && named.dev === own.dev;
    const source = this.#findSource();
    if (!isInPlace || source !== this.#original) {
      if (source === undefined) throw changed();
      // Whatever else has the name may be a link to another file, so it is removed and never opened.
      if (!isInPlace) fs.rmSync(path, { force: true });
      fs.mkdirSync(dirname(path), { recursive: true });
      const { O_WRONLY, O_TRUNC, O_NOFOLLOW } = fs.constants;
      const target = fs.openSync(path, isInPlace ? O_WRONLY | O_TRUNC | O_NOFOLLOW : 'wx', this.#mode);
      try {
        for (const chunk of readChunks(source)) fs.writeFileSync(target, chunk);
      } finally {
        fs.closeSync(target);
      }
    }
    if (reserve > 0) checkRoom(dirname(path), own.size, reserve);
  }

  /** The descriptor that was given stays open. */
  close(): void {
    for (const file of [this.#original, this.#backup]) if (file !== undefined) fs.closeSync(file);
  }

  /** The open file that holds the right content. */
  #findSource(): number | undefined {
    const [original, backup] = [this.#original, this.#backup];
    if (original !== undefined && backup !== undefined) {
      if (hasSameContent(original, backup)) return original;
      // What others wrote to a shared file, such as the lines of a parallel run, must be kept.
      if (this.#isSoleWriter(this.#written)) return backup;
    }
    if (this.#wasTruncated || (this.#isSoleWriter(this.#written) && this.#lastSize !== this.#written)) throw changed();
    return original;
  }

  #checkSize(): void {
    const { size } = fs.fstatSync(this.#descriptor);
    this.#wasTruncated ||= size < Math.max(this.#lastSize, this.#written);
    this.#lastSize = size;
  }
}

/** For stdout or stderr, if the shell sent it to a file in the workspace or its repository. Other logs may be rotated. */
export function openRedirected(descriptor: number, dir: string): RestorableFile | undefined {
  const { nlink, size } = fs.fstatSync(descriptor);
  if (nlink === 0) return undefined;
  const path = orUndefined(() => fs.readlinkSync(`/proc/self/fd/${descriptor}`));
  const workspace = realPath(process.cwd(), dir);
  if (path !== undefined && !isInside(findRepositoryRoot(workspace) ?? workspace, path)) return undefined;
  return new RestorableFile(descriptor, path, (written) => {
    const info = fs.readFileSync(`/proc/self/fdinfo/${descriptor}`, 'latin1');
    const [, position, flags] = /pos:\s*(\d+)\s+flags:\s*(\d+)/.exec(info)!;
    // Anyone may add to a file under `>>`. Under `>`, those who share the descriptor move its position.
    return size === 0 && !(parseInt(flags!, 8) & fs.constants.O_APPEND) && Number(position) === written;
  });
}

function changed(): Error {
  return new Error('it was changed during the run, and there is no whole copy to restore it from');
}

/** Throws if the disk, a quota or `ulimit -f` would not let a file of this size grow by so many bytes. */
function checkRoom(folder: string, size: number, bytes: number): void {
  const probe = ignoring(['EACCES', 'EPERM', 'EROFS'], () => openUnnamedFile(folder));
  if (probe === undefined) return;
  try {
    fs.writeFileSync(probe, Buffer.alloc(bytes));
    fs.ftruncateSync(probe, 0);
    fs.ftruncateSync(probe, size + bytes);
  } finally {
    fs.closeSync(probe);
  }
}

/** With no name, the file is out of a command's reach, and is gone however the process ends. */
function openUnnamedFile(folder: string): number {
  const path = join(folder, `.truerun-${Math.random().toString(36).slice(2)}.tmp`);
  const file = fs.openSync(path, 'wx+', 0o600);
  fs.rmSync(path, { force: true });
  return file;
}

/** Each chunk is valid only until the next is read. */
function* readChunks(file: number): Generator<Buffer> {
  const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
  for (let at = 0, length; (length = fs.readSync(file, buffer, 0, CHUNK_BYTES, at)) > 0; at += length) {
    yield buffer.subarray(0, length);
  }
}

function hasSameContent(a: number, b: number): boolean {
  const others = readChunks(b);
  for (const chunk of readChunks(a)) {
    const other = others.next();
    if (other.done || !chunk.equals(other.value)) return false;
  }
  return others.next().done === true;
}
