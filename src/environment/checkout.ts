// A private checkout of one commit. It borrows the objects of the user's repository, and writes nothing there.
import { copyFileSync, existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { basename, join, relative } from 'node:path';
import { Failure } from '../protocol/failure.ts';
import type { Env } from '../util/env.ts';
import { findRepositoryRoot, realPath } from '../util/paths.ts';
import { createGitFolder, GitError, type PrivateGit, readFormat, toText } from './private-git.ts';
import { findGitFolders, listObjectFolders } from './repository.ts';

export interface Checkout {
  /** The root of its work tree. */
  root: string;
  /** The root of the user's own work tree. */
  origin: string;
  /** The folder in it that stands for the user's workspace. */
  workspace: string;
  /** The folders that git reads its objects from, which a sandbox must show. */
  objectFolders: string[];
}

export interface CheckoutOptions {
  /** The user's workspace, as a real path. */
  dir: string;
  ref: string;
  /** A private folder in which the checkout is made. */
  parent: string;
  git: PrivateGit;
  env: Env;
}

export async function createCheckout(options: CheckoutOptions): Promise<Checkout> {
  const { dir, ref, parent, git } = options;
  const origin = findRepositoryRoot(dir);
  if (origin === undefined) {
    throw new Failure('invalid_input', `--checkout needs a git repository, and ${dir} is in none. Leave it out.`);
  }
  // Some tools take the project's name from its folder.
  const root = join(parent, basename(origin) || 'checkout');
  try {
    const commit = await findCommit(git, origin, ref);
    if (!commit) {
      throw new Failure(
        'invalid_input',
        `--checkout is "${ref}", which is no commit here. Check the name, or fetch it.`,
      );
    }
    const objectFolders = await checkOut(origin, commit, root, options);
    const workspace = join(root, relative(origin, dir));
    if (existsSync(workspace) && realPath('/', workspace) === workspace)
      return { root, origin, workspace, objectFolders };
    throw new Failure('invalid_input', `${ref} has no folder ${relative(origin, dir)}. Commit it, or change --dir.`);
  } catch (error) {
    if (!(error instanceof GitError)) throw error;
    const fix = 'Nothing is fetched, so a partial clone must already have the files of that commit.';
    throw new Failure('setup_failed', `Cannot check out ${ref}. ${fix} ${error.detail}`);
  }
}

/** It is empty if there is no such commit. */
export async function findCommit(git: PrivateGit, origin: string, ref: string): Promise<string> {
  const query = ['rev-parse', '--quiet', '--verify', '--end-of-options', `${ref}^{commit}`];
  return (await git(['--git-dir', findGitFolders(origin).own, ...query])).trim();
}

/** Checks out a commit, and those of its submodules that the user has. It returns the borrowed object folders. */
async function checkOut(origin: string, commit: string, root: string, options: CheckoutOptions): Promise<string[]> {
  const { git, env } = options;
  const { own, common } = findGitFolders(origin);
  const [gitFolder, objects] = [join(root, '.git'), join(common, 'objects')];
  const [format, refs] = await Promise.all([
    readFormat(git, own, env),
    // A review needs its base branch, and some builds take their version from a tag.
    git([
      '--git-dir',
      own,
      'for-each-ref',
      '--format=%(objectname) %(refname)',
      'refs/heads',
      'refs/tags',
      'refs/remotes',
    ]),
  ]);
  mkdirSync(root, { recursive: true });
  createGitFolder(gitFolder, format, objects);
  writeFileSync(join(gitFolder, 'HEAD'), `${commit}\n`);
  writeFileSync(join(gitFolder, 'packed-refs'), refs, 'latin1');
  for (const name of ['shallow', 'refs/remotes/origin/HEAD'].filter((each) => existsSync(join(common, each)))) {
    mkdirSync(join(gitFolder, name, '..'), { recursive: true });
    copyFileSync(join(common, name), join(gitFolder, name));
  }
  await git(['-C', root, 'read-tree', '--reset', '-u', commit]);

  const folders = listObjectFolders(objects);
  const entries = existsSync(join(root, '.gitmodules'))
    ? toText(await git(['-C', root, 'ls-files', '--stage', '-z']))
    : '';
  for (const [, id, path] of entries.matchAll(/(?<=^|\0)160000 (\w+) 0\t([^\0]+)/g)) {
    const inner = join(origin, path!);
    if (!existsSync(join(inner, '.git')) || !(await findCommit(git, inner, id!))) continue;
    folders.push(...(await checkOut(inner, id!, join(root, path!), options)));
  }
  return folders;
}
