import { createHash } from 'node:crypto';
import { lstatSync, readlinkSync } from 'node:fs';
import { join, relative } from 'node:path';
import {
  DIFF,
  diffTooLarge,
  findEmptyTree,
  type Git,
  MAX_DIFF_BYTES,
  openRepository,
  type Repository,
  splitRecords,
} from '../environment/git.ts';
import type { NotReviewed } from '../protocol/events.ts';
import { Failure } from '../protocol/failure.ts';
import type { Env } from '../util/env.ts';
import { orUndefined } from '../util/errors.ts';
import { decodeDocument, describeFileError, isPresent, readBytes } from '../util/files.ts';
import { readRealFile } from '../util/real-files.ts';
import { clip } from '../util/text.ts';
import { NOT_READABLE } from './links.ts';
import { numberDiff, type ShownLines } from './numbered-diff.ts';
import type { CommandOptions } from './types.ts';

const SUBMODULE_MODE = '160000';
const FILE_MODE = /^100/;
const SHA1_LENGTH = 40;
const MAX_COMMITS = 100;
const MAX_COMMIT_MESSAGE = 4000;
const DEEPEN =
  'In a shallow clone, fetch it with its history first (fetch-depth: 0 on GitHub, GIT_DEPTH: 0 on GitLab).';

/** Why a changed file is not reviewed. The keys are the `reason` in the last event. */
const REASONS = {
  denied: NOT_READABLE,
  binary: 'it is binary',
  submodule: 'it is a submodule, and the changes inside it are not shown',
  filtered: 'it is under a git filter, such as LFS, so only its staged form can be shown',
  nested_repository: 'it is a git repository of its own',
  hidden: 'git is told to assume that it is unchanged',
  unreadable: 'it cannot be read',
};

/** Notes a changed file that the model will not see. The first reason for a path stands. */
type LeaveOut = (path: string, reason: keyof typeof REASONS, detail?: string) => void;

/** What a review shows the model, and the changed files that it leaves out. */
export interface ReviewInput {
  /** For the model. */
  text: string;
  shownLines: ShownLines;
  notReviewed?: NotReviewed[];
  warning?: string;
}

/** All that differs between the work tree and the point where it left `base`, or else the last commit. */
export async function describeChanges(base: string | undefined, options: CommandOptions): Promise<ReviewInput> {
  const repository = await openRepository(options.dir, options.env, options.signal);
  const { root, git } = repository;
  const since = base === undefined ? await findLastCommit(git) : await findForkPoint(git, base);
  const leftOut = new Map<string, { reason: string; detail: string }>();
  const leaveOut: LeaveOut = (name, reason, detail = REASONS[reason]) => {
    const path = name.replace(/\/$/, '');
    if (!leftOut.has(path)) leftOut.set(path, { reason, detail });
  };
  const isShown = (name: string): boolean => {
    if (options.mayShow(join(root, name))) return true;
    leaveOut(name, 'denied');
    return false;
  };
  const diff = await collectDiff(repository, since, isShown, leaveOut, options.reportFile);
  const unseen = await findUnseenChanges(repository, since, options);
  for (const name of unseen.submodules) leaveOut(name, 'submodule');
  for (const name of unseen.hidden) leaveOut(name, 'hidden');

  const scope = base === undefined ? 'uncommitted changes' : `changes since ${base}`;
  const from = root === options.dir ? '' : `, with paths from the repository's root, ${relative(options.dir, root)}`;
  const commits = base === undefined ? '' : await describeCommits(git, since);
  const { text, shownLines } = numberDiff(diff);
  const shown = `${commits}The ${scope}${from}. Each line starts with its number in the new file:\n<diff>\n${text}</diff>`;
  if (leftOut.size === 0) {
    return { text: diff ? shown : `There are no ${scope}, so there is nothing to review.`, shownLines };
  }

  const files = [...leftOut].sort(([a], [b]) => (a < b ? -1 : 1));
  const lines = files.map(([path, { detail }]) => `${JSON.stringify(path)}: ${detail}`);
  return {
    text: `${shown}\n\nThese files changed too, but are left out:\n${lines.join('\n')}`,
    shownLines,
    notReviewed: files.map(([path, { reason }]) => ({ path, reason })),
    warning: `Changed, but not reviewed: ${lines.map((line) => `${line}.`).join(' ')}`,
  };
}

/** The messages say what the change is meant to do. `git log` would run the program that config names for signatures. */
async function describeCommits(git: Git, since: string): Promise<string> {
  const options = ['--no-merges', `--max-count=${MAX_COMMITS + 1}`, '--encoding=UTF-8', '--format=%B%x00'];
  const records = splitRecords(await git('rev-list', ...options, `${since}..HEAD`, '--'));
  if (records.length === 0) return '';
  // Each record starts with the line `commit ID`. The rest is indented, so that it cannot pass for our own words.
  const commits = records
    .slice(0, MAX_COMMITS)
    .map((record) => clip(record.trim(), MAX_COMMIT_MESSAGE).replaceAll('\n', '\n    '));
  const which = records.length > MAX_COMMITS ? `last ${MAX_COMMITS} commits` : 'commits';
  return `The messages of the ${which}, oldest first:\n<commits>\n${commits.toReversed().join('\n')}\n</commits>\n\n`;
}

async function collectDiff(
  { root, git, filters, listUntracked }: Repository,
  since: string,
  isShown: (name: string) => boolean,
  leaveOut: LeaveOut,
  reportFile: string | undefined,
): Promise<string> {
  // With its filter off, such a file on disk is never what git stores: it is a whole LFS object, or a decrypted secret.
  const filtered = filters.map((name) => `:(attr:filter=${name})`);
  const plain = ['.', ...filters.map((name) => `:(exclude,attr:filter=${name})`)];
  // Where LFS is not installed, the files are pointers on disk as well.
  const stored = [...filtered, ':(attr:filter=lfs)'];
  const changed = splitRecords(await git(...DIFF, '--name-only', '-z', '--cached', since, '--', ...stored));
  changed.push(
    ...splitRecords(await git('ls-files', '--modified', '--others', '--exclude-standard', '-z', '--', ...stored)),
  );
  for (const name of changed.filter(isShown)) leaveOut(name, 'filtered');

  let diff = await trackedDiff(git, root, [since], plain, isShown, leaveOut);
  if (filters.length > 0) diff += await trackedDiff(git, root, ['--cached', since], filtered, isShown, leaveOut);
  if (diff.length > MAX_DIFF_BYTES) throw diffTooLarge();
  const { names, unreadable } = await listUntracked(plain);
  for (const folder of unreadable) leaveOut(folder, 'unreadable');
  for (const name of names.filter((name) => join(root, name) !== reportFile && isShown(name))) {
    try {
      if (name.endsWith('/')) leaveOut(name, 'nested_repository');
      else if (isBinary(join(root, name))) leaveOut(name, 'binary');
      else diff += asNewFile(root, name);
    } catch (error) {
      leaveOut(name, 'unreadable', describeFileError(error));
    }
    if (diff.length > MAX_DIFF_BYTES) throw diffTooLarge();
  }
  return diff;
}

async function trackedDiff(
  git: Git,
  root: string,
  against: string[],
  paths: string[],
  isShown: (name: string) => boolean,
  leaveOut: LeaveOut,
): Promise<string> {
  const counts = splitRecords(await git(...DIFF, '--numstat', '-z', ...against, '--', ...paths));
  const changed = counts.map((record) => record.replace(/^\S+\t\S+\t/, ''));
  const refused = new Set(changed.filter((name) => !isShown(name)));
  // The checkout's own .gitattributes can call any file binary, and so keep its change from the review.
  const binary = counts.flatMap((record) => /^-\t-\t(.*)/s.exec(record)?.[1] ?? []);
  const suspects = binary.filter((name) => !refused.has(name));
  const hidden = against.includes('--cached')
    ? await stagedAsText(git, suspects)
    : await findTextFiles(git, root, against[0]!, suspects);
  const asText = new Set(hidden);
  for (const name of suspects) if (!asText.has(name)) leaveOut(name, 'binary');
  const patch = (...args: string[]): Promise<string> =>
    git(...DIFF, '--patch', '--find-renames', ...args, ...[...refused].map(exclusion));
  const diff = await patch(...against, '--', ...paths, ...hidden.map(exclusion));
  return hidden.length > 0 ? diff + (await patch('--text', ...against, '--', ...hidden.map(literal))) : diff;
}

/** HEAD, or the empty tree if there is no commit yet. */
async function findLastCommit(git: Git): Promise<string> {
  return (await resolveCommit(git, 'HEAD')) || findEmptyTree(git);
}

/** The commit that the first argument of `review` names. It throws `invalid_input` if there is none. */
export async function findBaseCommit(git: Git, base: string): Promise<string> {
  const commit = await resolveCommit(git, base);
  if (commit) return commit;
  const fix = `The first argument of review is a branch, tag or commit, such as origin/main. ${DEEPEN}`;
  throw new Failure('invalid_input', `This checkout has no commit named "${base}". ${fix}`);
}

async function findForkPoint(git: Git, base: string): Promise<string> {
  const commit = await findBaseCommit(git, base);
  const shared = (await git('merge-base', commit, 'HEAD')).trim();
  if (!shared) throw new Failure('invalid_input', `"${base}" shares no history with this checkout. ${DEEPEN}`);
  return shared;
}

async function resolveCommit(git: Git, name: string): Promise<string> {
  if (/^[-^]|\0/.test(name)) return '';
  return (await git('rev-parse', '--verify', '--quiet', `${name}^{commit}`)).trim();
}

/** A link's diff shows where it points, which is always text. It throws for a file that cannot be read. */
function isBinary(path: string): boolean {
  return !lstatSync(path).isSymbolicLink() && readBytes(path, MAX_DIFF_BYTES).includes(0);
}

/** A deleted file is judged by what it held at `since`. One that cannot be read is not text. */
async function findTextFiles(git: Git, root: string, since: string, names: string[]): Promise<string[]> {
  const found: string[] = [];
  for (const name of names) {
    const path = join(root, name);
    const binary = isPresent(path)
      ? orUndefined(() => isBinary(path))
      : await git('cat-file', 'blob', `${since}:${name}`).then(
          (blob) => blob.includes('\0'),
          () => undefined,
        );
    if (binary === false) found.push(name);
  }
  return found;
}

async function stagedAsText(git: Git, names: string[]): Promise<string[]> {
  const listing = names.length > 0 ? await git('ls-files', '--eol', '-z', '--', ...names.map(literal)) : '';
  return splitRecords(listing).flatMap((record) => /^i\/(?!-text)[^\t]*\t(.*)/s.exec(record)?.[1] ?? []);
}

const literal = (name: string): string => `:(literal)${name}`;

/** Bytes of a name that were not UTF-8 are lost to us, so a wildcard stands in for them. */
function exclusion(name: string): string {
  return `:(exclude)${name.replace(/[\\*?[]/g, '\\$&').replaceAll('\ufffd', '*')}`;
}

/** An untracked file, as git would show it once added. A link shows where it points, never what is there. */
function asNewFile(root: string, name: string): string {
  const path = join(root, name);
  const link = lstatSync(path).isSymbolicLink();
  const text = link ? readlinkSync(path) : decodeDocument(readRealFile(path, MAX_DIFF_BYTES));
  const lines = text ? text.replace(/\n$/, '').split('\n') : [];
  const [a, b] = [`a/${name}`, `b/${name}`].map((side) => (/[\p{Cc}"\\]/u.test(side) ? JSON.stringify(side) : side));
  const header = [`diff --git ${a} ${b}`, `new file mode ${link ? 120000 : 100644}`, '--- /dev/null', `+++ ${b}`];
  return [...header, `@@ -0,0 +1,${lines.length} @@`, ...lines.map((line) => `+${line}`), ''].join('\n');
}

interface UnseenChanges {
  /** Submodules that are at another commit, or have changes of their own. */
  submodules: string[];
  /** Changed files that are marked assume-unchanged or skip-worktree. */
  hidden: string[];
}

/** Finds changes that git's diff does not show, without running any program that a repository's config names. */
async function findUnseenChanges(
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
