import { lstatSync, readlinkSync } from 'node:fs';
import { join, relative } from 'node:path';
import { problemOf, readBytes, readText } from '../config/files.ts';
import { Failure } from '../contract/failure.ts';
import { orUndefined } from '../contract/quiet.ts';
import type { CommandOptions } from './command.ts';
import { type Git, MAX_DIFF_BYTES, openRepository, tooLarge } from './git.ts';
import { NOT_READABLE } from './links.ts';

/** Plumbing, which heeds no display setting and never writes the index. Looking inside a submodule would use its config. */
const DIFF = ['diff-index', '--no-ext-diff', '--no-textconv', '--ignore-submodules=dirty', '--submodule=short'];

const DEEPEN =
  'In a shallow clone, fetch it with its history first (fetch-depth: 0 on GitHub, GIT_DEPTH: 0 on GitLab).';

const STAGED_ONLY =
  'Files under a git filter, such as LFS, were compared as they are staged. Other changes to them are not shown.';

/** All that differs between the work tree and the point where it left `base`, or else the last commit. */
export async function describeChanges(base: string | undefined, options: CommandOptions): Promise<string> {
  const { root, git, filters } = await openRepository(options.dir, options.env, options.signal);
  const since = base === undefined ? await lastCommit(git) : await forkPoint(git, base);
  const leftOut: string[] = [];
  const isShown = (name: string): boolean => {
    if (options.mayRead(join(root, name))) return true;
    leftOut.push(`${JSON.stringify(name)}: ${NOT_READABLE}`);
    return false;
  };

  // With its filter off, such a file on disk is never what git stores: it is a whole LFS object, or a decrypted secret.
  const filtered = filters.map((name) => `:(attr:filter=${name})`);
  const plain = ['.', ...filters.map((name) => `:(exclude,attr:filter=${name})`)];
  let diff = await trackedDiff(git, root, [since], plain, isShown);
  const notes: string[] = [];
  if (filters.length > 0) {
    diff += await trackedDiff(git, root, ['--cached', since], filtered, isShown);
    const unstaged = await git('ls-files', '--modified', '--others', '--exclude-standard', '--', ...filtered);
    if (unstaged) notes.push(STAGED_ONLY);
  }
  if (diff.length > MAX_DIFF_BYTES) throw tooLarge();
  const untracked = records(await git('ls-files', '--others', '--exclude-standard', '-z', '--', ...plain));
  for (const name of untracked.filter(isShown)) {
    try {
      diff += asNewFile(root, name);
    } catch (error) {
      leftOut.push(`${JSON.stringify(name)}: ${problemOf(error)}`);
    }
    if (diff.length > MAX_DIFF_BYTES) throw tooLarge();
  }

  const scope = base === undefined ? 'uncommitted changes' : `changes since ${base}`;
  const from = root === options.dir ? '' : `, with paths from the repository's root, ${relative(options.dir, root)}`;
  if (leftOut.length > 0) notes.unshift(`These files changed too, but are left out:\n${leftOut.join('\n')}`);
  const none = `There are no ${scope}, so there is nothing to review.`;
  return [diff || leftOut.length > 0 ? `The ${scope}${from}:\n<diff>\n${diff}</diff>` : none, ...notes].join('\n\n');
}

async function trackedDiff(
  git: Git,
  root: string,
  against: string[],
  paths: string[],
  isShown: (name: string) => boolean,
): Promise<string> {
  const counts = records(await git(...DIFF, '--numstat', '-z', ...against, '--', ...paths));
  const changed = counts.map((record) => record.replace(/^\S+\t\S+\t/, ''));
  const refused = new Set(changed.filter((name) => !isShown(name)));
  // The checkout's own .gitattributes can call any file binary, and so keep its change from the review.
  const binary = counts.flatMap((record) => /^-\t-\t(.*)/s.exec(record)?.[1] ?? []);
  const suspects = binary.filter((name) => !refused.has(name));
  const hidden = against.includes('--cached')
    ? await stagedAsText(git, suspects)
    : suspects.filter((name) => isText(join(root, name)));
  const patch = (...args: string[]): Promise<string> =>
    git(...DIFF, '--patch', '--find-renames', ...args, ...[...refused].map(exclusion));
  const diff = await patch(...against, '--', ...paths, ...hidden.map(exclusion));
  return hidden.length > 0 ? diff + (await patch('--text', ...against, '--', ...hidden.map(literal))) : diff;
}

/** Before the first commit, the empty tree. */
async function lastCommit(git: Git): Promise<string> {
  return (await commitOf(git, 'HEAD')) || (await git('hash-object', '-t', 'tree', '/dev/null')).trim();
}

async function forkPoint(git: Git, base: string): Promise<string> {
  const commit = await commitOf(git, base);
  if (!commit) {
    const fix = `The first argument of review is a branch, tag or commit, such as origin/main. ${DEEPEN}`;
    throw new Failure('invalid_input', `This checkout has no commit named "${base}". ${fix}`);
  }
  const shared = (await git('merge-base', commit, 'HEAD')).trim();
  if (!shared) throw new Failure('invalid_input', `"${base}" shares no history with this checkout. ${DEEPEN}`);
  return shared;
}

async function commitOf(git: Git, name: string): Promise<string> {
  if (/^[-^]|\0/.test(name)) return '';
  return (await git('rev-parse', '--verify', '--quiet', `${name}^{commit}`)).trim();
}

/** A link's diff shows where it points, which is always text. */
function isText(path: string): boolean {
  return orUndefined(() => lstatSync(path).isSymbolicLink() || !readBytes(path, MAX_DIFF_BYTES).includes(0)) ?? false;
}

async function stagedAsText(git: Git, names: string[]): Promise<string[]> {
  const listing = names.length > 0 ? await git('ls-files', '--eol', '-z', '--', ...names.map(literal)) : '';
  return records(listing).flatMap((record) => /^i\/(?!-text)[^\t]*\t(.*)/s.exec(record)?.[1] ?? []);
}

const literal = (name: string): string => `:(literal)${name}`;

function records(output: string): string[] {
  return output.split('\0').slice(0, -1);
}

/** Bytes of a name that were not UTF-8 are lost to us, so a wildcard stands in for them. */
function exclusion(name: string): string {
  return `:(exclude)${name.replace(/[\\*?[]/g, '\\$&').replaceAll('\ufffd', '*')}`;
}

/** An untracked file, as git would show it once added. A link shows where it points, never what is there. */
function asNewFile(root: string, name: string): string {
  const path = join(root, name);
  const link = lstatSync(path).isSymbolicLink();
  const text = link ? readlinkSync(path) : readText(path, MAX_DIFF_BYTES);
  const lines = text ? text.replace(/\n$/, '').split('\n') : [];
  const [a, b] = [`a/${name}`, `b/${name}`].map((side) => (/[\p{Cc}"\\]/u.test(side) ? JSON.stringify(side) : side));
  const header = [`diff --git ${a} ${b}`, `new file mode ${link ? 120000 : 100644}`, '--- /dev/null', `+++ ${b}`];
  return [...header, `@@ -0,0 +1,${lines.length} @@`, ...lines.map((line) => `+${line}`), ''].join('\n');
}
