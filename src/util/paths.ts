import { existsSync, lstatSync, readlinkSync, realpathSync } from 'node:fs';
import { basename, dirname, isAbsolute, join, resolve, sep } from 'node:path';
import { orUndefined } from './errors.ts';

// Linux's own limits. A path that is past them is left for the system to refuse.
const MAX_LINKS = 40;
const MAX_PATH_LENGTH = 4096;

/** Where a path leads once every symlink is followed, also when its end does not exist yet. */
export function realPath(dir: string, path: string): string {
  // Not `resolve`: it would drop `link/..` before the link is followed.
  let rest = isAbsolute(path) ? path : `${dir}${sep}${path}`;
  if (rest.length > MAX_PATH_LENGTH) rest = resolve(rest);
  if (rest.length > MAX_PATH_LENGTH) return rest;
  let missing: string[] = [];
  for (let links = 0; ;) {
    try {
      const real = join(realpathSync.native(rest), missing.toReversed().join(sep));
      if (!missing.includes('..')) return real;
      // Stepping back out of a missing folder may have led to another link.
      [rest, missing] = [real, []];
    } catch (error) {
      if (dirname(rest) === rest) throw error;
      const target = links < MAX_LINKS ? linkTarget(rest) : undefined;
      if (target === undefined) missing.push(basename(rest));
      else links++;
      rest = target === undefined ? dirname(rest) : isAbsolute(target) ? target : `${dirname(rest)}${sep}${target}`;
    }
  }
}

/**
 * The absolute names that a path has on its way to the real one: one for each link that is followed, with the rest of
 * the path after it. A link that only leads into `dir` from outside gives no name, since it says nothing of the file.
 */
export function linkNames(dir: string, path: string): string[] {
  if (path.length > MAX_PATH_LENGTH) path = resolve(dir, path);
  if (path.length > MAX_PATH_LENGTH) return [];
  const names: string[] = [];
  const rest = (isAbsolute(path) ? path : `${dir}${sep}${path}`).split(sep).reverse();
  let folder: string = sep;
  for (let links = 0; rest.length > 0 && links < MAX_LINKS;) {
    const next = join(folder, rest.pop()!);
    const isLink = orUndefined(() => lstatSync(next, { throwIfNoEntry: false })?.isSymbolicLink());
    const target = isLink ? linkTarget(next) : undefined;
    if (target === undefined) {
      folder = next;
      continue;
    }
    links++;
    const name = resolve(next, rest.toReversed().join(sep).replace(/^\/+/, ''));
    // After `link/..`, the path no longer names anything beneath the link.
    if (isInside(next, name) && !isWayIn(dir, next)) names.push(name);
    if (isAbsolute(target)) folder = sep;
    rest.push(...target.split(sep).reverse());
  }
  return names;
}

function isWayIn(dir: string, link: string): boolean {
  return !isInside(dir, link) && isInside(realPath(dir, link), dir);
}

function linkTarget(path: string): string | undefined {
  return orUndefined(() => readlinkSync(join(realpathSync.native(dirname(path)), basename(path))));
}

/** Whether a real path is that folder or lies beneath it. */
export function isInside(folder: string, path: string): boolean {
  return path.startsWith(folder) && (path.length === folder.length || path[folder.length] === sep || folder === sep);
}

/** A real path as rules and the model see it: relative inside the workspace, absolute outside. */
export function shownPath(dir: string, path: string): string {
  return isInside(dir, path) ? path.slice(dir === sep ? 1 : dir.length + 1) || '.' : path;
}

/** The root of the git repository around a folder. */
export function findRepositoryRoot(folder: string): string | undefined {
  if (existsSync(join(folder, '.git'))) return folder;
  return dirname(folder) === folder ? undefined : findRepositoryRoot(dirname(folder));
}
