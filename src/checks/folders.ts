// Changes what is at the workspace's path for the time of a check, and then puts it back.
import { cpSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { copyFolder, removeFolder } from '../environment/folders.ts';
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

/** Moves these files into a private folder while `work` runs. */
export async function withoutFiles<T>(
  files: string[],
  folder: string,
  signal: AbortSignal,
  work: () => Promise<T>,
): Promise<T> {
  const aside = mkdtempSync(join(folder, 'aside-'));
  const moved: [file: string, copy: string][] = [];
  const restore = (): void => {
    for (const [file, copy] of moved.splice(0)) {
      // The work may have made a link on the way, which must not lead the file out of the workspace.
      if (realPath('/', dirname(file)) !== dirname(file)) continue;
      mkdirSync(dirname(file), { recursive: true });
      rmSync(file, { force: true, recursive: true });
      cpSync(copy, file, { verbatimSymlinks: true });
    }
  };
  // After a second signal, the process may end before the work does.
  signal.addEventListener('abort', restore);
  try {
    for (const [at, file] of files.filter(isPresent).entries()) {
      const copy = join(aside, String(at));
      cpSync(file, copy, { verbatimSymlinks: true });
      moved.push([file, copy]);
      rmSync(file);
    }
    return await work();
  } finally {
    signal.removeEventListener('abort', restore);
    restore();
  }
}
