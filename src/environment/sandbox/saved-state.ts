// Hands what set-up left in its private home, /tmp and caches to later sandboxes. Each gets a copy of its own.
import { existsSync, mkdirSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { copyFolder } from '../folders.ts';

const PARTS = ['home', 'tmp', 'caches'];

/** `folder` is that of a sandbox that has ended. Both must be in private folders, which are on one file system. */
export function saveState(folder: string, saveTo: string): void {
  mkdirSync(saveTo, { recursive: true });
  for (const part of PARTS) if (existsSync(join(folder, part))) renameSync(join(folder, part), join(saveTo, part));
}

/** Fills the folder of a sandbox that has not run yet, and returns whether there is a saved state. */
export async function restoreState(saved: string | undefined, folder: string, signal: AbortSignal): Promise<boolean> {
  if (saved === undefined || !existsSync(saved)) return false;
  if (!existsSync(folder)) await copyFolder(saved, folder, signal);
  return true;
}
