// Changes what is at the workspace's path for the time of a check, and then puts it back.
import {
  constants,
  copyFileSync,
  lstatSync,
  mkdirSync,
  mkdtempSync,
  type PathLike,
  readlinkSync,
  realpathSync,
  renameSync,
  rmSync,
  symlinkSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { copyFolder, removeFolder } from '../environment/folders.ts';
import { type Bytes, toBuffer, toBytes, toText } from '../environment/private-git.ts';
import { orUndefined } from '../util/errors.ts';
import { isPresent } from '../util/files.ts';
import { realPath } from '../util/paths.ts';

/**
 * Puts a copy of `pristine` in the place of a private checkout while `work` runs. It has the same path, since what
 * set-up installs, such as a virtual environment, often works nowhere else.
 */
export async function withFreshCopy<T>(
  root: string,
  pristine: string,
  signal: AbortSignal,
  work: () => Promise<T>,
): Promise<T> {
  const aside = mkdtempSync(`${pristine}-`);
  const [agents, fresh] = [join(aside, 'agent'), join(aside, 'fresh')];
  await copyFolder(pristine, fresh, signal);
  renameSync(root, agents);
  renameSync(fresh, root);
  try {
    return await work();
  } finally {
    if (isPresent(root)) renameSync(root, fresh);
    renameSync(agents, root);
    // The run's whole private folder is removed at its end, so this only saves space for the next round.
    if (!signal.aborted) await removeFolder(aside);
  }
}

/** Moves these files into a private folder while `work` runs. Their paths are real, and need not be UTF-8. */
export async function withoutFiles<T>(
  files: Bytes[],
  folder: string,
  signal: AbortSignal,
  work: () => Promise<T>,
): Promise<T> {
  const aside = mkdtempSync(join(folder, 'aside-'));
  const moved: [file: Bytes, copy: string][] = [];
  const restore = (): void => {
    for (const [file, copy] of moved.splice(0)) {
      // The work may have removed the file's folder, or made a link that would lead the file out of the workspace.
      const parent = toText(dirname(file));
      if (realPath('/', parent) === parent && toBytes(parent) === dirname(file)) mkdirSync(parent, { recursive: true });
      if (!hasRealParent(file)) continue;
      rmSync(toBuffer(file), { force: true, recursive: true });
      copyFileOrLink(copy, toBuffer(file));
    }
  };
  // After a second signal, the process may end before the work does.
  signal.addEventListener('abort', restore);
  try {
    for (const [at, file] of files.entries()) {
      if (!hasRealParent(file) || !lstatSync(toBuffer(file), { throwIfNoEntry: false })) continue;
      const copy = join(aside, String(at));
      copyFileOrLink(toBuffer(file), copy);
      moved.push([file, copy]);
      rmSync(toBuffer(file));
    }
    return await work();
  } finally {
    signal.removeEventListener('abort', restore);
    restore();
  }
}

/** Whether the folder of this absolute path exists, and is reached through no link. */
export function hasRealParent(path: Bytes): boolean {
  return orUndefined(() => realpathSync.native(toBuffer(dirname(path)), 'latin1')) === dirname(path);
}

function copyFileOrLink(source: PathLike, target: PathLike): void {
  if (lstatSync(source).isSymbolicLink()) symlinkSync(readlinkSync(source, 'buffer'), target);
  else copyFileSync(source, target, constants.COPYFILE_EXCL);
}
