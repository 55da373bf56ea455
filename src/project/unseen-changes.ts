// Finds changes that git's diff does not show, without running any program that a repository's config names.
import { createHash } from 'node:crypto';
import { join } from 'node:path';
import { DIFF, MAX_DIFF_BYTES, openRepository, type Repository } from '../environment/git.ts';
import type { Env } from '../util/env.ts';
import { orUndefined } from '../util/errors.ts';
import { isPresent, readBytes } from '../util/files.ts';

const SUBMODULE_MODE = '160000';
const FILE_MODE = /^100/;
const SHA1_LENGTH = 40;

export interface UnseenChanges {
  /** Submodules that are at another commit, or have changes of their own. */
  submodules: string[];
  /** Changed files that are marked assume-unchanged or skip-worktree. */
  hidden: string[];
}

export async function findUnseenChanges(
  { root, git, listIndex }: Repository,
  since: string,
  options: { env: Env; signal: AbortSignal },
): Promise<UnseenChanges> {
  const raw = await git(...DIFF, '--raw', '-z', since);
  const moved = [...raw.matchAll(/:(\d+) (\d+) [^\0]*\0([^\0]*)\0/g)].filter((entry) =>
    [entry[1], entry[2]].includes(SUBMODULE_MODE),
  );
  const submodules = new Set(moved.map((entry) => entry[3]!));
  const hidden: string[] = [];
  for (const [, tag, mode, id, name] of (await listIndex()).matchAll(/(\S) (\d+) (\w+) \d\t([^\0]*)\0/g)) {
    if (mode === SUBMODULE_MODE) {
      if (!submodules.has(name!) && (await hasChanges(join(root, name!), id!, options))) submodules.add(name!);
    } else if (/[a-zS]/.test(tag!) && FILE_MODE.test(mode!)) {
      const path = join(root, name!);
      // A sparse checkout leaves its skipped files out on purpose.
      if (isPresent(path) ? !holdsBlob(path, id!) : !/s/i.test(tag!)) hidden.push(name!);
    }
  }
  return { submodules: [...submodules], hidden };
}

/** A submodule that cannot be examined counts as changed. */
async function hasChanges(dir: string, commit: string, options: { env: Env; signal: AbortSignal }): Promise<boolean> {
  if (!isPresent(join(dir, '.git'))) return false;
  try {
    const repository = await openRepository(dir, options.env, options.signal);
    if (repository.root !== dir) return true;
    if (await repository.git(...DIFF, '--numstat', commit)) return true;
    const { names, unreadable } = await repository.listUntracked(['.']);
    const { submodules, hidden } = await findUnseenChanges(repository, commit, options);
    return [names, unreadable, submodules, hidden].some((list) => list.length > 0);
  } catch {
    options.signal.throwIfAborted();
    return true;
  }
}

function holdsBlob(path: string, id: string): boolean {
  const bytes = orUndefined(() => readBytes(path, MAX_DIFF_BYTES));
  if (!bytes) return false;
  const hash = createHash(id.length === SHA1_LENGTH ? 'sha1' : 'sha256');
  return hash.update(`blob ${bytes.length}\0`).update(bytes).digest('hex') === id;
}
