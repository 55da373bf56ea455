// Finds the links whose targets hold what a guard or a rule closes, so that a target is closed under its own name too.
import { type Dirent, readdirSync } from 'node:fs';
import { join, sep } from 'node:path';
import { orUndefined } from '../util/errors.ts';
import { isInside, realPath } from '../util/paths.ts';
import { type Guard, GUARDED_PATHS } from './guards.ts';

/** An absolute path that goes through a link, and the real path that it leads to. */
export interface Link {
  name: string;
  target: string;
}

/** Those of the paths that go through a link. One that leads to `dir` or above would close every file, and is left out. */
export function linksAmong(dir: string, paths: string[]): Link[] {
  return [...new Set(paths)]
    .map((name) => ({ name, target: realPath(dir, name) }))
    .filter(({ name, target }) => name !== target && !isInside(target, dir));
}

/** The guarded links at the top of a folder. It lists a few folders and never walks the tree, so that it stays cheap. */
export function findGuardedLinks(dir: string, guards: Guard[]): Link[] {
  const entries = list(dir);
  const present = new Set(entries.map(({ name }) => name));
  const paths = entries
    .filter((entry) => entry.isSymbolicLink() && guards.some((guard) => guard.covers(entry.name)))
    .map(({ name }) => join(dir, name));
  for (const { kind, names } of GUARDED_PATHS) {
    for (const name of names.filter((each) => present.has(each.split('/')[0]!))) {
      const path = join(dir, name.replace(/\/$/, ''));
      const inside = kind === 'runsLater' ? list(path).filter((entry) => entry.isSymbolicLink()) : [];
      paths.push(path, ...inside.map((entry) => join(path, entry.name)));
    }
  }
  // `.env` is often a link to `.env.example`, which stays an ordinary file under its own name.
  return linksAmong(dir, paths).filter(({ target }) => !/\.env[^/]*[._-](example|sample|template|dist)$/i.test(target));
}

/** The names that these links give to a real path. */
export function namesThrough(links: Link[], path: string): string[] {
  return links
    .filter(({ target }) => isInside(target, path))
    .map(({ name, target }) => name + path.slice(target === sep ? 0 : target.length));
}

function list(folder: string): Dirent[] {
  return orUndefined(() => readdirSync(folder, { withFileTypes: true })) ?? [];
}
