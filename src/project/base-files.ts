// Reads a repository's files as they are in a review's base, for `--base-instructions`.
import { dirname, relative, resolve } from 'node:path';
import { findEmptyTree, openRepository, splitRecords } from '../environment/git.ts';
import { expandBraces } from '../permissions/patterns.ts';
import { tooLarge } from '../util/bytes.ts';
import type { Env } from '../util/env.ts';
import { decodeDocument } from '../util/files.ts';
import { isInside } from '../util/paths.ts';
import { splitArguments } from './command.ts';
import { findBaseCommit } from './review.ts';
import type { BaseFiles } from './types.ts';

const LINK_MODE = '120000';
const MAX_LINKS = 8;

/** The base is the first of `args`, or else the last commit. */
export async function openBaseFiles(dir: string, env: Env, args: string | readonly string[]): Promise<BaseFiles> {
  // The caller stops waiting if the run is aborted, and each git call has a time limit.
  const { root, git } = await openRepository(dir, env, new AbortController().signal);
  const name = (typeof args === 'string' ? splitArguments(args) : args)[0] || 'HEAD';
  const commit = await findBaseCommit(git, name);

  const find = async (file: string): Promise<{ id: string; size: number; path: string } | undefined> => {
    for (let path = file, links = 0; links <= MAX_LINKS && isInside(root, path) && path !== root; links++) {
      const entry = await git('ls-tree', '--long', '-z', commit, '--', `:(literal)${relative(root, path)}`);
      const [, mode, id, size] = /^(\d+) blob (\w+) +(\d+)\t/.exec(entry) ?? [];
      if (!id) return undefined;
      if (mode !== LINK_MODE) return { id, size: Number(size), path };
      path = resolve(dirname(path), await git('cat-file', 'blob', id));
    }
    return undefined;
  };
  return {
    root,
    name,
    find,
    async list(pattern) {
      const emptyTree = await findEmptyTree(git);
      const paths = expandBraces(relative(root, pattern)).map((glob) => `:(glob)${glob}`);
      const files = await git('diff-tree', '-r', '--name-only', '-z', emptyTree, commit, '--', ...paths);
      return splitRecords(files).map((file) => resolve(root, file));
    },
    async readText(file, maxBytes) {
      const blob = await find(file);
      if (!blob) return undefined;
      if (blob.size > maxBytes) throw tooLarge(maxBytes);
      return decodeDocument(Buffer.from(await git('cat-file', 'blob', blob.id)));
    },
  };
}
