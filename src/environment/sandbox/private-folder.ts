// The folder on the host that holds what is private to a sandbox or a job, such as a home, a /tmp or a checkout.
import { spawn } from 'node:child_process';
import { lstatSync, mkdtempSync, readlinkSync, realpathSync, symlinkSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { dirname, isAbsolute, join } from 'node:path';
import { Failure } from '../../protocol/failure.ts';
import type { Env } from '../../util/env.ts';
import { orUndefined } from '../../util/errors.ts';
import { describeFileError, isPresent } from '../../util/files.ts';
import { isInside, realPath } from '../../util/paths.ts';
import { findOwner, ownerName } from '../../util/process-info.ts';
import { removeFolder } from '../folders.ts';
import { whenStarted } from '../processes.ts';

/** The path of a Unix socket has at most 107 bytes, and ours lie a few folders down. */
const MAX_PARENT_BYTES = 50;
/** Its target names the process that made the folder. */
const OWNER_LINK = 'owner';
/** This subfolder exists while it holds the only copy of some of the user's files. */
export const SET_ASIDE = 'set-aside';

/**
 * Its input ends when we close it or die, even by SIGKILL. Go makes its cache read-only, and after a kill a command
 * may still be writing, so one failure is not final. If it was sent a script, it first runs that script's `rescue`.
 */
const REMOVER = `read -r _ && (eval "$(command -p cat)"; rescue)
for wait in 0 1 2; do command -p sleep $wait; command -p rm -rf "$0" && exit; command -p chmod -R u+rwX "$0"; done`;

export interface PrivateFolder {
  /** A real path. */
  path: string;
  /** Sets a shell script that runs before the folder is removed, even after SIGKILL. An empty one cancels it. */
  setRescue(script: Buffer): Promise<void>;
  /** Starts to remove a subfolder that nothing uses any more. `remove` waits for it. */
  discard(subfolder: string): void;
  remove(): Promise<void>;
}

export async function createPrivateFolder(
  env: Env,
  workspace: string | undefined,
  user: 'sandbox' | 'job' | 'mirrors' = 'sandbox',
): Promise<PrivateFolder> {
  const isUsable = (folder: string): boolean =>
    isAbsolute(folder) &&
    !(workspace && isInside(workspace, realPath('/', folder))) &&
    Buffer.byteLength(realPath('/', folder)) <= MAX_PARENT_BYTES;
  const parent = [env.TMPDIR ?? '', '/tmp', '/var/tmp'].find(isUsable) ?? '/dev/shm';
  let path: string;
  try {
    path = realpathSync.native(mkdtempSync(join(parent, `truerun-${user}-`)));
    symlinkSync(ownerName(), join(path, OWNER_LINK));
  } catch (error) {
    const problem = `No folder for the ${user} can be made in ${parent}: ${describeFileError(error)}.`;
    throw new Failure('setup_failed', `${problem} Set TMPDIR to a writable folder.`);
  }
  const remover = spawn('/bin/sh', ['-c', REMOVER, path], {
    cwd: '/',
    env: {},
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  await whenStarted(remover);
  remover.stdin.on('error', () => {});
  const removed = new Promise<void>((resolve) => remover.once('exit', () => resolve()));
  const discarding: Promise<void>[] = [];
  return {
    path,
    setRescue(script) {
      const definition = Buffer.concat([Buffer.from('\nrescue() { :\n'), script, Buffer.from('\n}\n')]);
      return new Promise((resolve) => remover.stdin.write(definition, () => resolve()));
    },
    discard: (subfolder) => void discarding.push(removeFolder(subfolder)),
    async remove() {
      await Promise.all(discarding);
      remover.stdin.end();
      return removed;
    },
  };
}

/** Removes the private folders beside this one that belonged to runs which were killed along with their remover. */
export async function removeAbandonedFolders(beside: PrivateFolder): Promise<void> {
  const parent = dirname(beside.path);
  const isAbandoned = (path: string): boolean => {
    const stats = lstatSync(path);
    const isOurs = stats.isDirectory() && stats.uid === process.getuid?.();
    const holdsUsersFiles = isOurs && isPresent(join(path, SET_ASIDE));
    return isOurs && !holdsUsersFiles && findOwner(readlinkSync(join(path, OWNER_LINK))).state === 'dead';
  };
  for (const name of await readdir(parent).catch(() => [])) {
    const path = join(parent, name);
    if (/^truerun-(sandbox|job|mirrors)-\w{6}$/.test(name) && orUndefined(() => isAbandoned(path)))
      await removeFolder(path);
  }
}
