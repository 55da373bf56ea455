// Stands in for an overlay where bubblewrap or the kernel has none: a private folder with the shape of a cache, whose
// files are links into a read-only mount of that cache.
import { constants, copyFileSync, lstatSync, mkdirSync, readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { orUndefined } from '../../util/errors.ts';

/** Past this many entries, a folder is linked as a whole. It can then be read, but not added to. */
const MAX_ENTRIES = 30_000;
const ENTRIES_PER_TURN = 200;
/** Tools rewrite their small files of metadata in place, which a link would refuse. So those are copied. */
const MAX_COPIED_BYTES = 4096;

export interface CacheMirror {
  /** The cache on the host. */
  source: string;
  /** The folders in it to mirror. By default, all of it. */
  parts: string[] | undefined;
  /** Where the sandbox sees the cache read-only. */
  readOnlyPath: string;
  /** The private folder to fill. It must not exist yet. */
  folder: string;
}

export async function mirrorCache({ source, parts = ['.'], readOnlyPath, folder }: CacheMirror): Promise<void> {
  mkdirSync(folder, { recursive: true });
  // The queue grows as it is read, so the folders nearest the top are the ones that stay writable.
  const queue = [...parts];
  let count = 0;
  for (const name of queue) {
    if (count >= MAX_ENTRIES) {
      symlinkSync(join(readOnlyPath, name), join(folder, name));
      continue;
    }
    const entries = orUndefined(() => readdirSync(join(source, name), { withFileTypes: true }));
    if (entries) mkdirSync(join(folder, name), { recursive: true });
    for (const entry of entries ?? []) {
      if (++count % ENTRIES_PER_TURN === 0) await setImmediate();
      const child = join(name, entry.name);
      if (entry.isDirectory()) queue.push(child);
      // A file that another program has just removed is only a miss in the cache.
      else orUndefined(() => mirrorFile(join(source, child), join(readOnlyPath, child), join(folder, child)));
    }
  }
}

function mirrorFile(source: string, linkTarget: string, path: string): void {
  const stats = lstatSync(source);
  if (stats.isFile() && stats.size <= MAX_COPIED_BYTES) copyFileSync(source, path, constants.COPYFILE_EXCL);
  else symlinkSync(linkTarget, path);
}
