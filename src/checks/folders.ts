// Changes what is at the workspace's path for the time of a check, and then puts it back.
import {
  constants,
  copyFileSync,
  lstatSync,
  mkdirSync,
  mkdtempSync,
  readlinkSync,
  realpathSync,
  renameSync,
  rmSync,
  symlinkSync,
} from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { copyFolders } from '../environment/folders.ts';
import { type Bytes, toBuffer, toBytes, toText } from '../environment/private-git.ts';
import { type PrivateFolder, SET_ASIDE } from '../environment/sandbox/private-folder.ts';
import { orUndefined } from '../util/errors.ts';
import { isPresent } from '../util/files.ts';
import { realPath } from '../util/paths.ts';
import { quoteForShell } from '../util/text.ts';

/**
 * Puts a copy of `pristine` in the place of a private checkout while `work` runs. It has the same path, since what
 * set-up installs, such as a virtual environment, often works nowhere else.
 */
export async function withFreshCopy<T>(
  root: string,
  pristine: string,
  folder: PrivateFolder,
  signal: AbortSignal,
  work: () => Promise<T>,
): Promise<T> {
  const aside = mkdtempSync(`${pristine}-`);
  const [agents, fresh] = [join(aside, 'agent'), join(aside, 'fresh')];
  await copyFolders([pristine], fresh, signal);
  renameSync(root, agents);
  renameSync(fresh, root);
  try {
    return await work();
  } finally {
    if (isPresent(root)) renameSync(root, fresh);
    renameSync(agents, root);
    // The run's whole private folder is removed at its end, so this only saves space for the next round.
    if (!signal.aborted) folder.discard(aside);
  }
}

/** Does what `restore` below does, for when truerun is killed. It is given a copy, the file's folder and the file's name. */
const PUT_BACK = `is_real() { cd -P "$1" && [ "$PWD" = "$1" ]; }
put_back() {
  above=$2; while [ ! -d "$above/" ]; do above=\${above%/*}; done
  is_real "\${above:-/}" && command -p mkdir -p "$2" && is_real "$2" && command -p rm -rf "./$3" && command -p cp -pP "$1" "./$3"
}`;

/** Moves these files into a private folder while `work` runs. Their paths are real, and need not be UTF-8. */
export async function withoutFiles<T>(
  files: Bytes[],
  folder: PrivateFolder,
  signal: AbortSignal,
  work: () => Promise<T>,
): Promise<T> {
  const aside = join(folder.path, SET_ASIDE);
  const locateCopy = (file: Bytes): Bytes => toBytes(aside) + file;
  const isThere = (file: Bytes): boolean =>
    hasRealParent(file) && !!lstatSync(toBuffer(file), { throwIfNoEntry: false });
  const present = files.filter(isThere);
  const moved: Bytes[] = [];
  const restore = (): void => {
    for (const file of moved.splice(0)) {
      // The work may have removed the file's folder, or made a link that would lead the file out of the workspace.
      const parent = toText(dirname(file));
      if (realPath('/', parent) === parent && toBytes(parent) === dirname(file)) mkdirSync(parent, { recursive: true });
      if (!hasRealParent(file)) continue;
      rmSync(toBuffer(file), { force: true, recursive: true });
      copyFileOrLink(locateCopy(file), file);
    }
  };
  // After a second signal, the process may end before the work does.
  signal.addEventListener('abort', restore);
  try {
    for (const file of present) {
      mkdirSync(toBuffer(dirname(locateCopy(file))), { recursive: true });
      copyFileOrLink(file, locateCopy(file));
    }
    const calls = present.map((file) => ['put_back', locateCopy(file), dirname(file), basename(file)]);
    await folder.setRescue(
      toBuffer([PUT_BACK, ...calls.map((words) => words.map(quoteForShell).join(' '))].join('\n')),
    );
    signal.throwIfAborted();
    for (const file of present.filter(isThere)) {
      moved.push(file);
      rmSync(toBuffer(file));
    }
    return await work();
  } finally {
    signal.removeEventListener('abort', restore);
    restore();
    await folder.setRescue(Buffer.alloc(0));
    rmSync(aside, { recursive: true, force: true });
  }
}

/** Whether the folder of this absolute path exists, and is reached through no link. */
export function hasRealParent(path: Bytes): boolean {
  return orUndefined(() => realpathSync.native(toBuffer(dirname(path)), 'latin1')) === dirname(path);
}

function copyFileOrLink(from: Bytes, to: Bytes): void {
  const [source, target] = [toBuffer(from), toBuffer(to)];
  if (lstatSync(source).isSymbolicLink()) symlinkSync(readlinkSync(source, 'buffer'), target);
  else copyFileSync(source, target, constants.COPYFILE_EXCL);
}
