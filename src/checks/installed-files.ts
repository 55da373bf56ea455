// Ignore rules for what package managers install. Many projects have none, and a program that an agent plants there
// would otherwise reach the patch, and with it the check.
import { dirname } from 'node:path';
import type { Bytes } from '../environment/private-git.ts';
import { joinIgnoreRules } from './frozen-rules.ts';

/** Ignores each node_modules but those among fixtures, and those with files in `listing`, the repository's index. */
export function ignoreNodeModules(listing: Bytes): Bytes {
  const tracked = listing.includes('node_modules/') ? listing.matchAll(/\t((?:[^\0/]+\/)*?)node_modules\//g) : [];
  const folders = new Set([...tracked].map(([, folder]) => folder));
  const content = '!/node_modules/\n!/node_modules/**/node_modules/';
  return [
    'node_modules/',
    '!**/*fixture*/**/node_modules/',
    '!**/testdata/**/node_modules/',
    joinIgnoreRules([...folders].map((folder) => ({ path: `${folder}.gitignore`, content }))),
  ].join('\n');
}

/** The folders of Python's virtual environments among these files, unless `listing` has a file in them. */
export function findVirtualEnvironments(files: readonly Bytes[], listing: Bytes): Bytes[] {
  return files
    .filter((path) => path.endsWith('/pyvenv.cfg'))
    .map((path) => `${dirname(path)}/`)
    .filter((folder) => !listing.includes(`\t${folder}`));
}
