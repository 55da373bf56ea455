// Hands what set-up left in its private home, /tmp and caches to later sandboxes. None of them can change it.
import { existsSync, mkdirSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import type { SavedState } from '../environment.ts';
import { copyFolders } from '../folders.ts';

/** The caches are in `layers` if they are overlays, and otherwise mirrored in `caches`. */
const PARTS = ['home', 'tmp', 'caches', 'layers'];

/** `folder` is that of a sandbox that has ended. Both must be in private folders, which are on one file system. */
export function saveState(folder: string, saveTo: string): void {
  mkdirSync(saveTo, { recursive: true });
  for (const part of PARTS) if (existsSync(join(folder, part))) renameSync(join(folder, part), join(saveTo, part));
}

/** Fills the folder of a sandbox that has not run yet. It returns the saved layers, if those need no copy. */
export async function restoreState(
  { restoreFrom, saveTo }: SavedState,
  folder: string,
  signal: AbortSignal,
): Promise<string | undefined> {
  if (restoreFrom === undefined) return undefined;
  mkdirSync(folder, { recursive: true });
  const sources = PARTS.filter((part) => part !== 'layers' || saveTo !== undefined)
    .filter((part) => !existsSync(join(folder, part)))
    .map((part) => join(restoreFrom, part))
    .filter((source) => existsSync(source));
  if (sources.length > 0) await copyFolders(sources, folder, signal);
  return saveTo === undefined ? join(restoreFrom, 'layers') : undefined;
}
