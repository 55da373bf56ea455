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

/** All that differs between the work tree and the point where it left `base`, or else the last commit. */
export async function describeChanges(base: string | undefined, options: CommandOptions): Promise<string> {
  const { root, git } = await openRepository(options.dir, options.env, options.signal);
  const since = base === undefined ? await lastCommit(git) : await forkPoint(git, base);
  const [counts, others] = await Promise.all([
    git(...DIFF, '--numstat', '-z', since, '--'),
    git('ls-files', '--others', '--exclude-standard', '-z'),
  ]);
  const changed = records(counts).map((record) => record.replace(/^\S+\t\S+\t/, ''));
  const refused = new Set([...changed, ...records(others)].filter((name) => !options.mayRead(join(root, name))));
  const leftOut = [...refused].map((name) => `${JSON.stringify(name)}: ${NOT_READABLE}`);

  const exclusions = changed.filter((name) => refused.has(name)).map(exclusion);
  // The checkout's own .gitattributes can call any file binary, and so keep its change from the review.
  const binary = records(counts).flatMap((record) => /^-\t-\t(.*)/s.exec(record)?.[1] ?? []);
  const hidden = binary.filter((name) => !refused.has(name) && isText(join(root, name)));
  const patch = (...args: string[]): Promise<string> =>
    git(...DIFF, '--patch', '--find-renames', ...args, ...exclusions);
  let diff = await patch(since, '--', '.', ...hidden.map(exclusion));
  if (hidden.length > 0) diff += await patch('--text', since, '--', ...hidden.map((name) => `:(literal)${name}`));
  if (diff.length > MAX_DIFF_BYTES) throw tooLarge();
  for (const name of records(others).filter((other) => !refused.has(other))) {
    try {
      diff += asNewFile(root, name);
    } catch (error) {
      leftOut.push(`${JSON.stringify(name)}: ${problemOf(error)}`);
    }
    if (diff.length > MAX_DIFF_BYTES) throw tooLarge();
  }

  const scope = base === undefined ? 'uncommitted changes' : `changes since ${base}`;
  if (!diff && leftOut.length === 0) return `There are no ${scope}, so there is nothing to review.`;
  const from = root === options.dir ? '' : `, with paths from the repository's root, ${relative(options.dir, root)}`;
  const notes = leftOut.length > 0 ? `\n\nThese files changed too, but are left out:\n${leftOut.join('\n')}` : '';
  return `The ${scope}${from}:\n<diff>\n${diff}</diff>${notes}`;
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
