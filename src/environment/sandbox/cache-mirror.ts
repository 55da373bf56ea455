// Stands in for an overlay where bubblewrap or the kernel has none: a private folder with the shape of a cache, whose
// files are links into a read-only mount of that cache.
import { constants, copyFileSync, lstatSync, mkdirSync, readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { MIB } from '../../util/bytes.ts';
import { orUndefined } from '../../util/errors.ts';

/** Past this many entries, a folder is linked as a whole. It can then be read, but not added to. */
const MAX_ENTRIES = 30_000;
const ENTRIES_PER_TURN = 200;
/** Tools rewrite their small files of metadata in place, which a link would refuse. So those are copied. */
const MAX_COPIED_BYTES = 4096;
/** Indexes and databases are rewritten in place too, and grow with use. npm adds a line to its index on each fetch. */
const INDEX = /(^|\/)index[^/]*\/|(^|\/)list$|\.(bin|db|lock|properties|xml)$/;
const MAX_COPIED_INDEX_BYTES = 16 * MIB;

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

export async function mirrorCache(cache: CacheMirror): Promise<void> {
  const { source, parts = ['.'], readOnlyPath, folder } = cache;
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
      else orUndefined(() => mirrorFile(child, cache));
    }
  }
}

function mirrorFile(name: string, { source, readOnlyPath, folder }: CacheMirror): void {
  const stats = lstatSync(join(source, name));
  const isCopied = stats.isFile() && stats.size <= (INDEX.test(name) ? MAX_COPIED_INDEX_BYTES : MAX_COPIED_BYTES);
  if (isCopied) copyFileSync(join(source, name), join(folder, name), constants.COPYFILE_EXCL);
  else symlinkSync(join(readOnlyPath, name), join(folder, name));
}
