import { lstatSync, realpathSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { orUndefined } from '../util/errors.ts';
import { isInside, realPath } from '../util/paths.ts';
import type { ReadRules } from './types.ts';

/** The reason to give when the rules hide a file. */
export const NOT_READABLE = 'the permission rules do not let this run read it';

/**
 * The real path. It throws if a link in the workspace, which may be a stranger's, leads to a file that the rules hide.
 */
export function resolveReadableLink(path: string, rules: ReadRules): string {
  const real = realpathSync.native(path);
  // A command may have removed the link since, so the real path is judged as well.
  const isLinked = real !== path && (isInside(rules.dir, path) || usesLinkIn(rules.dir, path));
  if (isLinked && !(rules.mayRead(path) && rules.mayRead(real))) {
    throw new Error(`it leads through a link to ${real}, and ${NOT_READABLE}`);
  }
  return real;
}

/** Why a flag's output must not go to this path, as a clause. A stranger's link could aim it at any file of the user's. */
export function findUnsafeLink(dir: string, path: string): string | undefined {
  const [given, root] = [resolve(path), realPath('/', resolve(dir))];
  const real = realPath('/', given);
  const strays = !isInside(root, real) || /\/\.git(\/|$)/i.test(real);
  return strays && usesLinkIn(root, given) ? `a link in the workspace leads to ${real}` : undefined;
}

function usesLinkIn(dir: string, path: string): boolean {
  const parent = dirname(path);
  if (parent === path) return false;
  const isLink = orUndefined(() => lstatSync(path).isSymbolicLink()) ?? false;
  return (isLink && isInside(dir, realpathSync.native(parent))) || usesLinkIn(dir, parent);
}
