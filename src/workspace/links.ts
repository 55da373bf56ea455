import { lstatSync, realpathSync } from 'node:fs';
import { dirname } from 'node:path';
import { isInside } from '../tools/paths.ts';
import type { ReadRules } from './types.ts';

export const NOT_READABLE = 'the permission rules do not let this run read it';

/** The real path. A link in the workspace is a stranger's choice of file, so where it leads must pass the rules. */
export function follow(path: string, rules: ReadRules): string {
  const real = realpathSync.native(path);
  if (real !== path && usesLinkIn(rules.dir, path) && !rules.mayRead(real)) {
    throw new Error(`it leads through a link to ${real}, and ${NOT_READABLE}`);
  }
  return real;
}

function usesLinkIn(dir: string, path: string): boolean {
  const parent = dirname(path);
  if (parent === path) return false;
  return (lstatSync(path).isSymbolicLink() && isInside(dir, realpathSync.native(parent))) || usesLinkIn(dir, parent);
}
