// Tells whether two folders are checkouts of one repository. It reads git's own files, since starting git would slow
// every run, and asks git only when those leave the answer open.
import { existsSync, statSync } from 'node:fs';
import { basename, dirname, isAbsolute, join, resolve } from 'node:path';
import type { RepositoryIdentity } from '../session/session.ts';
import { MIB } from '../util/bytes.ts';
import type { Env } from '../util/env.ts';
import { orUndefined } from '../util/errors.ts';
import { readText } from '../util/files.ts';
import { realPath, findRepositoryRoot } from '../util/paths.ts';
import { findProgram } from './programs.ts';

const MAX_GIT_FILE_BYTES = 16 * MIB;
const GIT_TIMEOUT_MS = 10_000;
const COMMIT_ID = /^[0-9a-f]{40,64}$/;
const NAMES_A_REPOSITORY = /^GIT_(DIR|WORK_TREE|COMMON_DIR|INDEX_FILE|NAMESPACE|.*OBJECT_DIRECTOR(Y|IES))$/;

/** Drops the variables that would point git at another repository, or at a part of one. Git sets them for its hooks. */
export function withoutRepositoryVariables(env: Env): Env {
  return Object.fromEntries(Object.entries(env).filter(([name]) => !NAMES_A_REPOSITORY.test(name)));
}

/** The repository around a folder, or null if there is none. */
export function identifyRepository(dir: string): RepositoryIdentity | null {
  const root = findRepositoryRoot(dir);
  if (root === undefined) return null;
  const { own, common: shared } = findGitFolders(root);
  const stats = orUndefined(() => statSync(shared, { bigint: true }));
  const url = findRemoteUrl(readGitFile(shared, 'config'));
  return {
    gitDir: shared,
    instance: stats?.birthtimeNs ? `${stats.ino}-${stats.birthtimeNs}` : undefined,
    remote: url && normalizeRemote(url, root),
    commit: findCommit(readGitFile(own, 'HEAD'), shared),
  };
}

/** The git folder of the work tree at `root`, and the one that it shares with other worktrees. Both are real paths. */
export function findGitFolders(root: string): { own: string; common: string } {
  // In a worktree or a submodule, `.git` is a file that names the git folder.
  const own = realPath(root, /^gitdir: (.+)/.exec(readGitFile(root, '.git'))?.[1] ?? '.git');
  return { own, common: realPath(own, readGitFile(own, 'commondir') || '.') };
}

/** An object folder, and those that it borrows from in turn. */
export function listObjectFolders(objects: string): string[] {
  const folders = new Set([objects]);
  for (const folder of folders) {
    for (const line of readGitFile(folder, 'info/alternates').match(/^[^#\n].*/gm) ?? []) {
      const other = resolve(folder, line);
      // The file could name any folder, and a sandbox is about to show it.
      if (basename(realPath('/', other)) === 'objects' && existsSync(join(other, '../HEAD'))) folders.add(other);
    }
  }
  return [...folders];
}

/** The object folders of other repositories that the one around `dir` reads, as after `git clone --reference`. */
export function listBorrowedObjects(dir: string): string[] {
  const root = findRepositoryRoot(dir);
  const folder = root && findOwnedGitFolders(root)?.[0];
  return folder ? listObjectFolders(join(folder, 'objects')).slice(1) : [];
}

/**
 * The git folders that belong to the work tree at `root`, with the shared one first. It is undefined if `.git` is a
 * link, or a file that names another work tree's folder, since a command could have made either.
 */
export function findOwnedGitFolders(root: string): string[] | undefined {
  const dotGit = join(root, '.git');
  const { own, common } = findGitFolders(root);
  if (realPath('/', dotGit) !== dotGit || (own !== dotGit && !pointsBack(own, root))) return undefined;
  // Git itself puts a worktree's folder there. Any other `commondir` may have been planted to open another repository.
  return dirname(own) === join(common, 'worktrees') ? [common, own] : [own];
}

/** Whether a git folder says that it belongs to this work tree. */
function pointsBack(gitFolder: string, root: string): boolean {
  const worktree = /^\s*worktree\s*=\s*"?([^"\n]+)/im.exec(readGitFile(gitFolder, 'config'))?.[1];
  const back = worktree ?? dirname(readGitFile(gitFolder, 'gitdir'));
  return realPath(gitFolder, back) === root && gitFolder !== root;
}

export function isSameRepository(
  earlier: RepositoryIdentity,
  current: RepositoryIdentity,
  workspace: string,
  env: Env,
): boolean {
  const { instance, remote, commit } = earlier;
  if (instance && instance === current.instance) return true;
  if (remote && [current.remote, withoutGitSuffix(current.gitDir)].includes(remote)) return true;
  if (current.remote === withoutGitSuffix(earlier.gitDir)) return true;
  // Projects that began as copies of one template share commits. A fork or a mirror also keeps the name.
  if (isHosted(remote) && isHosted(current.remote) && basename(remote) !== basename(current.remote)) return false;
  if (commit) return commit === current.commit || hasCommit(current.gitDir, commit, workspace, env);
  // With no commit and no birth time, as on some network file systems, only the place is left to go by.
  return !instance && !remote && earlier.gitDir === current.gitDir;
}

/** The text of one of git's files, which is empty if it cannot be read. */
export function readGitFile(folder: string, name: string): string {
  return orUndefined(() => readText(join(folder, name), MAX_GIT_FILE_BYTES).trim()) ?? '';
}

/** The URL of `origin`, or else of the first remote. */
function findRemoteUrl(config: string): string | undefined {
  const remotes = config.split(/^[ \t]*\[/m).filter((section) => /^remote "/i.test(section));
  const section = remotes.find((each) => each.startsWith('remote "origin"')) ?? remotes[0] ?? '';
  return /^[ \t]*url[ \t]*=[ \t]*"?([^"\n]+)/im.exec(section)?.[1]?.trim();
}

/** One spelling for a repository's https and ssh URLs, with no user, password, port or query. */
function normalizeRemote(url: string, root: string): string | undefined {
  if (url.startsWith('file://') || !/^[^/]*:/.test(url)) {
    return withoutGitSuffix(realPath(root, url.replace(/^file:\/\//, '')));
  }
  // The address of a remote helper, as in `ext::ssh ...`, may hold anything.
  if (/^[\w+.-]+::/.test(url)) return undefined;
  const hasScheme = url.includes('://');
  const address = url.replace(/^[\w+.-]+:\/\//, '').replace(/^[^?]*@/, '');
  const place = address.replace(/[?#].*/, '').replace(hasScheme ? /:\d*(\/|$)/ : /:\/?/, '/');
  // A password with an unescaped `?` leaves its start behind.
  return /^[^/]*:/.test(place) ? undefined : withoutGitSuffix(place.toLowerCase());
}

function withoutGitSuffix(place: string): string {
  return place.replace(/\/$/, '').replace(/\/?\.git$/, '');
}

function isHosted(remote: string | undefined): remote is string {
  return !!remote && !isAbsolute(remote);
}

function findCommit(head: string, gitDir: string): string | undefined {
  const branch = /^ref: (refs\/.+)/.exec(head)?.[1];
  const id = branch ? readGitFile(gitDir, branch) || findPackedRef(gitDir, branch) : head;
  return COMMIT_ID.test(id) ? id : undefined;
}

function findPackedRef(gitDir: string, name: string): string {
  const refs = `${readGitFile(gitDir, 'packed-refs')}\n`;
  const end = refs.indexOf(` ${name}\n`);
  return end < 0 ? '' : refs.slice(refs.lastIndexOf('\n', end) + 1, end);
}

function hasCommit(gitDir: string, commit: string, workspace: string, env: Env): boolean {
  const git = findProgram('git', env, findRepositoryRoot(workspace) ?? workspace);
  if (!git) return false;
  const { spawnSync } = process.getBuiltinModule('node:child_process');
  const { status } = spawnSync(git, ['--git-dir', gitDir, 'cat-file', '-e', '--end-of-options', commit], {
    // Not the checkout, where a relative entry in PATH could find a `git` of its own.
    cwd: '/',
    // A partial clone would fetch what it lacks, through a program that its config chooses.
    env: { PATH: env.PATH, GIT_NO_LAZY_FETCH: '1', GIT_ALLOW_PROTOCOL: '' },
    stdio: 'ignore',
    timeout: GIT_TIMEOUT_MS,
  });
  return status === 0;
}
