// How a sandbox sees a repository: it can be read, but its credentials are hidden and nothing in it can start a program.
import { readdirSync, statSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import type { Policy } from '../../permissions/policy.ts';
import type { Env } from '../../util/env.ts';
import { orUndefined } from '../../util/errors.ts';
import { isPresent, tryListFolder } from '../../util/files.ts';
import { findRepositoryRoot, isInside, realPath } from '../../util/paths.ts';
import { openRepository, splitRecords } from '../git.ts';
import { findGitFolders, findOwnedGitFolders, readGitFile } from '../repository.ts';
import type { Mount } from './mounts.ts';
import { ALL_GUARDS, ANY_FILE } from './scan.ts';
import { removeCredentials } from './settings-files.ts';

/** What git needs to read a repository. The logs are left out, since they keep the URLs of `git pull` as typed. */
const READABLE =
  /^(objects|refs|packed-refs|reftable|shallow|info|hooks|commondir|gitdir|sharedindex\..*|rebase-.*|MERGE_MSG|\w*HEAD)$/;
/** A later sandbox would show the objects of whichever repository this file names. */
const ALTERNATES = 'objects/info/alternates';
const CONFIG_FILES = ['config', 'config.worktree'];
/** Through these, a command could make the user's next git command start a program. `commondir` moves the config. */
const ALWAYS_CLOSED = [...CONFIG_FILES, 'hooks', 'commondir', 'gitdir', ALTERNATES];
/** The settings that `git init`, `git clone` and `git config user.name` write. None of them names a program. */
const HARMLESS_SETTING =
  /^\s*($|\[(core|user|extensions|(remote|branch) "[^"]*")\]\s*$|(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|autocrlf|objectformat|refstorage|name|email|url|fetch|remote|merge)\s*=(?!.*::))/i;
/** A repository's own config could otherwise make git take a changed file for the one that it tracks. */
const STRICT_STAT = ['-c', 'core.checkStat=default', '-c', 'core.trustctime=true'];

export interface GitPlan {
  mounts: Mount[];
  /** The folders where git keeps the repository's data, if commands may commit. */
  writableFolders: string[];
  /** The git folders for which the sandbox has a private stand-in, if commands may not commit. */
  privateFolders: string[];
  /** The hooks folder and the included files that its config names, unless a rule names them. They exist. */
  obeyedPaths: string[];
}

export interface GitOptions {
  policy: Policy;
  /** The path by which rules know this repository's `.git`. */
  ruleName: string;
  /** Files of the work tree that the sandbox hides. Git must ignore them, or `git add -A` would fail. */
  hiddenFiles: string[];
}

/** The mounts for the repository whose `.git` folder or file is in `root`. */
export function planRepository(root: string, { policy, ruleName, hiddenFiles }: GitOptions): GitPlan {
  const dotGit = join(root, '.git');
  const isFolder = orUndefined(() => statSync(dotGit).isDirectory());
  const closed = (...mounts: Mount[]): GitPlan => ({
    mounts,
    writableFolders: [],
    privateFolders: [],
    obeyedPaths: [],
  });
  // A link is not followed. The scan hides what it leads to, if that is in sight.
  if (realPath('/', dotGit) !== dotGit) return closed();
  if (!policy.mayUse('read', join(ruleName, ANY_FILE), [])) {
    return closed({ kind: isFolder ? 'hiddenFolder' : 'hiddenFile', path: dotGit });
  }
  const folders = findOwnedGitFolders(root);
  if (!folders) return closed({ kind: 'read', path: dotGit });
  const mayCommit = policy.mayUse('edit', join(ruleName, ANY_FILE), ALL_GUARDS);
  const writableFolders = mayCommit ? folders.flatMap(withInnerFolders) : [];
  const mounts: Mount[] = [
    ...(isFolder ? [] : [{ kind: 'read', path: dotGit } as const]),
    ...(mayCommit ? [{ kind: 'write', path: folders[0]! } as const] : folders.flatMap(planReadOnly)),
    ...writableFolders.flatMap((folder) =>
      listPresent(folder, ALWAYS_CLOSED).map((path): Mount => ({ kind: 'read', path })),
    ),
    ...(mayCommit ? writableFolders : folders).flatMap(planConfig),
    ...planExcludes(
      folders[0]!,
      hiddenFiles.map((file) => relative(root, file)),
    ),
  ];
  const obeyedPaths = listObeyedPaths(root, folders[0]!).filter((path) => !isOpenedByName(policy, path));
  return { mounts, writableFolders, privateFolders: mayCommit ? [] : folders, obeyedPaths };
}

function listObeyedPaths(root: string, gitFolder: string): string[] {
  // The filter also puts each setting on a line of its own.
  const settings = removeCredentials(readGitFile(gitFolder, 'config'), 'userGit').matchAll(
    /^\s*(hooksPath|path)\s*=\s*"?([^"\n]+)/gim,
  );
  return [...settings]
    .map(([, key, value]) => realPath(/^path$/i.test(key!) ? gitFolder : root, value!.trim()))
    .filter(isPresent);
}

function isOpenedByName(policy: Policy, path: string): boolean {
  return policy.pathRules.some(
    ({ permission, action, start }) =>
      permission === 'edit' && action === 'allow' && isInside(start, path) && !isInside(start, policy.root),
  );
}

/** A private folder takes the git folder's place, since git replaces the index by renaming a lock file beside it. */
function planReadOnly(folder: string): Mount[] {
  const entries = tryListFolder(folder);
  const shown = entries.filter((entry) => READABLE.test(entry.name) && !entry.isSymbolicLink());
  return [
    {
      kind: 'scratch',
      path: folder,
      copies: entries.filter((entry) => entry.name === 'index' && entry.isFile()).map(({ name }) => name),
    },
    ...shown.map(({ name }): Mount => ({ kind: 'read', path: join(folder, name) })),
    ...listPresent(folder, ['lfs/objects']).map((path): Mount => ({ kind: 'read', path })),
  ];
}

function planConfig(folder: string): Mount[] {
  return listPresent(folder, CONFIG_FILES).map((path) => ({
    kind: 'text',
    path,
    text: removeCredentials(readGitFile(folder, basename(path)), 'git'),
  }));
}

function planExcludes(folder: string, names: string[]): Mount[] {
  const patterns = names.filter((name) => !name.includes('\n')).map((name) => `/${name.replace(/[\\*?[ ]/g, '\\$&')}`);
  const text = [readGitFile(folder, 'info/exclude'), ...patterns, ''].join('\n');
  return names.length > 0 ? listPresent(folder, ['info/exclude']).map((path) => ({ kind: 'text', path, text })) : [];
}

/** A git folder, and those that it holds for worktrees and submodules. A submodule's name may have slashes. */
function withInnerFolders(folder: string): string[] {
  const search = (parent: string): string[] =>
    (orUndefined(() => readdirSync(parent, { withFileTypes: true })) ?? [])
      .filter((entry) => entry.isDirectory())
      .map(({ name }) => join(parent, name))
      .flatMap((child) => (isPresent(join(child, 'HEAD')) ? withInnerFolders(child) : search(child)));
  return [folder, ...listPresent(folder, ['worktrees', 'modules']).flatMap(search)];
}

/** Those of the names that are in the folder, and lead through no link. */
function listPresent(folder: string, names: string[]): string[] {
  return names.map((name) => join(folder, name)).filter((path) => isPresent(path) && realPath('/', path) === path);
}

/** The files in these git folders that must not appear while commands run, and are not there yet. */
export function listAbsentGitSettings(folders: string[]): string[] {
  return folders
    .flatMap((folder) => ALWAYS_CLOSED.map((name) => join(folder, name)))
    .filter((path) => !isPresent(path));
}

/** Whether the repository in `root` could make the user's git start a program, or a later sandbox show other objects. */
export function isUnsafeRepository(root: string): boolean {
  const { own, common } = findGitFolders(root);
  const hooks = orUndefined(() => readdirSync(join(common, 'hooks'))) ?? [];
  const isHarmless = (folder: string, name: string): boolean => {
    const text = readGitFile(folder, name);
    // A file that we cannot read as text may still mean something to git.
    return text ? text.split('\n').every((line) => HARMLESS_SETTING.test(line)) : !isPresent(join(folder, name));
  };
  return (
    hooks.some((name) => !name.endsWith('.sample')) ||
    [own, common].some((folder) => isPresent(join(folder, ALTERNATES))) ||
    !isHarmless(common, 'config') ||
    !isHarmless(own, 'config.worktree')
  );
}

/** Those of the files that git tracks and that are unchanged. A job often adds its token to a tracked `.npmrc`. */
export async function findTracked(
  paths: string[],
  workspace: string,
  env: Env,
  signal: AbortSignal,
): Promise<Set<string>> {
  const tracked = new Set<string>();
  const roots = new Map(paths.map((path) => [path, findRepositoryRoot(dirname(path))]));
  for (const root of new Set(roots.values())) {
    if (root === undefined) continue;
    const names = paths.filter((path) => roots.get(path) === root).map((path) => `:(literal)${relative(root, path)}`);
    try {
      const { git } = await openRepository(root, env, signal, isInside(root, workspace) ? root : workspace);
      const records = new Set(
        splitRecords(await git(...STRICT_STAT, 'ls-files', '-z', '-v', '--cached', '--modified', '--', ...names)),
      );
      for (const path of paths.filter((each) => isInside(root, each))) {
        const name = relative(root, path);
        if (records.has(`H ${name}`) && !records.has(`C ${name}`)) tracked.add(path);
      }
    } catch {
      // Without an answer from git, the files stay hidden.
      signal.throwIfAborted();
    }
  }
  return tracked;
}

/** The files beneath these folders that the repository in `root` tracks. */
export async function listTrackedFiles(
  root: string,
  folders: string[],
  { workspace, env, signal }: { workspace: string; env: Env; signal: AbortSignal },
): Promise<string[]> {
  try {
    const { git } = await openRepository(root, env, signal, isInside(root, workspace) ? root : workspace);
    const names = folders.map((folder) => `:(literal)${relative(root, folder)}`);
    return splitRecords(await git('ls-files', '-z', '--', ...names)).map((name) => join(root, name));
  } catch {
    // What git cannot read, it cannot commit to either.
    signal.throwIfAborted();
    return [];
  }
}
