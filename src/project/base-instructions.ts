// `--base-instructions`: the change under review must not be able to tell its reviewer what to do.
import { dirname, join, relative, resolve } from 'node:path';
import { type Git, openRepository, splitRecords } from '../environment/git.ts';
import { expandBraces } from '../permissions/patterns.ts';
import { MIB } from '../util/bytes.ts';
import { resolveFrom } from '../util/env.ts';
import { isInside, realPath } from '../util/paths.ts';
import { splitArguments } from './command.ts';
import { listInstructionFiles } from './instructions.ts';
import { NOT_READABLE } from './links.ts';
import { loadProject } from './load.ts';
import { MAX_DOCUMENT_BYTES } from './reader.ts';
import { findBaseCommit } from './review.ts';
import type { Project, ProjectOptions } from './types.ts';

const LINK_MODE = '120000';
const MAX_LINKS = 8;

/**
 * Loads the project with nothing from the repository's work tree. Its instruction files are read from the review's
 * base, which is the first of `args`, or else from the last commit.
 */
export async function loadProjectFromBase(options: ProjectOptions, args: string | readonly string[]): Promise<Project> {
  const { dir, env, config } = options;
  // The caller stops waiting if the run is aborted, and each git call has a time limit.
  const { root, git } = await openRepository(dir, env, new AbortController().signal);
  const base = (typeof args === 'string' ? splitArguments(args) : args)[0] || 'HEAD';
  const commit = await findBaseCommit(git, base);

  const findInRepository = (entry: string): string | undefined => {
    const path = resolveFrom(dir, entry, env);
    return [path, realPath(dir, path)].find((name) => isInside(root, name));
  };
  const outside = (entries: string[] = []): string[] => entries.filter((entry) => !findInRepository(entry));
  const skills = { ...config.skills, paths: outside(config.skills?.paths) };
  const project = await loadProject({
    ...options,
    isolated: true,
    config: { ...config, skills, instructions: outside(config.instructions) },
  });

  const files = options.isolated ? [] : listInstructionFiles(dir);
  for (const entry of config.instructions ?? []) {
    const pattern = findInRepository(entry);
    if (!pattern) continue;
    const names = await listFiles(git, commit, relative(root, pattern));
    if (names.length === 0) project.warnings.push(`${entry} is in "instructions" but names no file in ${base}.`);
    files.push(...names.map((name) => join(root, name)));
  }
  const seen = new Set<string>();
  for (const file of files) {
    const blob = await findBlob(git, commit, root, file);
    if (!blob || seen.has(blob.path)) continue;
    seen.add(blob.path);
    const path = relative(dir, file);
    const skip = (why: string): number => project.warnings.push(`${path} in ${base} was skipped: ${why}.`);
    const isLinkToOtherFile = ![file, join(dirname(file), 'CLAUDE.md')].includes(blob.path);
    if (isLinkToOtherFile && !options.mayRead(blob.path))
      skip(`it links to ${relative(dir, blob.path)}, and ${NOT_READABLE}`);
    else if (blob.size > MAX_DOCUMENT_BYTES) skip(`it is over ${MAX_DOCUMENT_BYTES / MIB} MiB`);
    else {
      const text = (await git('cat-file', 'blob', blob.id)).trim();
      if (text) project.instructions.push({ path, text });
    }
  }
  return project;
}

/** The files of a commit that match a name or a glob, from the repository's root. */
async function listFiles(git: Git, commit: string, pattern: string): Promise<string[]> {
  const emptyTree = (await git('hash-object', '-t', 'tree', '/dev/null')).trim();
  const paths = expandBraces(pattern).map((glob) => `:(glob)${glob}`);
  return splitRecords(await git('diff-tree', '-r', '--name-only', '-z', emptyTree, commit, '--', ...paths));
}

/** The content that an absolute path has in a commit. Links are followed as long as they stay in the repository. */
async function findBlob(
  git: Git,
  commit: string,
  root: string,
  file: string,
): Promise<{ id: string; size: number; path: string } | undefined> {
  for (let path = file, links = 0; links <= MAX_LINKS && isInside(root, path) && path !== root; links++) {
    const entry = await git('ls-tree', '--long', '-z', commit, '--', `:(literal)${relative(root, path)}`);
    const [, mode, id, size] = /^(\d+) blob (\w+) +(\d+)\t/.exec(entry) ?? [];
    if (!id) return undefined;
    if (mode !== LINK_MODE) return { id, size: Number(size), path };
    path = resolve(dirname(path), await git('cat-file', 'blob', id));
  }
  return undefined;
}
