// Tells whether a path still leads to the same file, and whether a sandbox's mounts are the ones that were planned.
import { lstatSync, readFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { orUndefined } from '../../util/errors.ts';
import { inRealFolder } from '../../util/real-files.ts';
import { isHostPath, type Mount } from './mounts.ts';

/** A text that changes when the file is replaced. That of a `version` also changes when it is written. */
export function identify(path: string, what: 'file' | 'version' = 'file'): string | undefined {
  const stats = orUndefined(() => lstatSync(path, { bigint: true }));
  return stats && `${stats.dev}-${stats.ino}-${what === 'file' ? stats.birthtimeNs : stats.ctimeNs}`;
}

/**
 * A command in another sandbox may have swapped a link in while bubblewrap mounted. The mount then has another source,
 * or lies in another place, such as over the private home. `planned` has the identity of each path before the start,
 * and `processFolder` is that of a process inside, in /proc.
 */
export function findMisplacedMount(
  mounts: Mount[],
  planned: Map<string, string | undefined>,
  processFolder: string,
): Mount | undefined {
  const lines = orUndefined(() => readFileSync(join(processFolder, 'mountinfo'), 'utf8').split('\n')) ?? [];
  const unescape = (field = ''): string =>
    field.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(parseInt(octal, 8)));
  const mountPoints = new Set(lines.map((line) => unescape(line.split(' ')[4])));
  const hasOwnSource = (path: string): boolean =>
    inRealFolder(dirname(path), (folder) => identify(join(folder, basename(path)))) === planned.get(path) &&
    identify(join(processFolder, 'root', path)) === planned.get(path);
  return mounts.find(
    (mount) => !mountPoints.has(mount.path) || (isHostPath(mount) && !orUndefined(() => hasOwnSource(mount.path))),
  );
}
