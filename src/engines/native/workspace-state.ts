// Tells the model where and when it works.
import { join } from 'node:path';
import type { Environment } from '../../environment/environment.ts';
import { findGitFolders, readGitFile } from '../../environment/repository.ts';
import { findRepositoryRoot, shownPath } from '../../util/paths.ts';
import { oneLine } from '../../util/text.ts';
import type { AgentContext } from './context.ts';

const MAX_CHANGES_LISTED = 20;
const MAX_NAME_LENGTH = 200;
/** In a very large repository, the model can ask git itself if it needs to. */
const GIT_STATUS_TIMEOUT_MS = 2000;

interface WorkspaceState {
  date: string;
  head: string | undefined;
  /** Git's two status letters and the absolute path of each changed file. Undefined if they are not known. */
  changes: { status: string; path: string }[] | undefined;
}

/** Each workspace is looked at once, since a system prompt that changed would void the cache of the whole history. */
const states = new WeakMap<Environment, Promise<WorkspaceState>>();

/** The changed files are listed only for a run that has a shell, since starting git would slow any other noticeably. */
export async function describeWorkspace(
  { run: { environment }, policy }: AgentContext,
  hasShell: boolean,
  signal: AbortSignal,
): Promise<string> {
  if (!states.has(environment)) states.set(environment, readState(environment, hasShell, signal));
  const { date, head, changes } = await states.get(environment)!;
  const { dir } = environment;
  const place = `The workspace is ${dir}; paths are relative to it. System: ${process.platform} ${process.arch}. Date: ${date}.`;
  if (!head) return `${place} It is not in a git repository.`;
  if (!changes) return `${place}\nGit: ${head}.`;
  const listed: string[] = [];
  for (const { status, path } of changes) {
    if (listed.length > MAX_CHANGES_LISTED) break;
    if (policy.mayShow(path)) listed.push(`${status} ${oneLine(shownPath(dir, path), MAX_NAME_LENGTH)}`);
  }
  if (listed.length > MAX_CHANGES_LISTED) listed[MAX_CHANGES_LISTED] = '(and more)';
  return [place, `Git: ${head}. Uncommitted at the start:${listed.length > 0 ? '' : ' nothing.'}`, ...listed].join(
    '\n',
  );
}

async function readState(
  environment: Environment,
  listsChanges: boolean,
  signal: AbortSignal,
): Promise<WorkspaceState> {
  const now = new Date();
  const date = new Date(now.getTime() - now.getTimezoneOffset() * 60_000).toISOString().slice(0, 10);
  const root = findRepositoryRoot(environment.dir);
  if (!root) return { date, head: undefined, changes: undefined };
  // A repository that keeps its refs in a table has `.invalid` here.
  const [, branch, commit] =
    /^ref: refs\/heads\/([^.\s]\S*)$|^([\da-f]{12})[\da-f]{28,52}$/.exec(
      readGitFile(findGitFolders(root).own, 'HEAD'),
    ) ?? [];
  const head = branch
    ? `on branch ${oneLine(branch, MAX_NAME_LENGTH)}`
    : commit
      ? `detached at ${commit}`
      : 'branch unknown';
  return {
    date,
    head,
    changes: listsChanges ? await listChanges(environment, signal).catch(() => undefined) : undefined,
  };
}

async function listChanges({ dir, host }: Environment, signal: AbortSignal): Promise<WorkspaceState['changes']> {
  const { openRepository, splitRecords } = await import('../../environment/git.ts');
  const limited = AbortSignal.any([signal, AbortSignal.timeout(GIT_STATUS_TIMEOUT_MS)]);
  const { root, git } = await openRepository(dir, host.variables, limited);
  // Looking inside a submodule would use its config.
  const options = ['--porcelain', '-z', '--no-renames', '--untracked-files=normal', '--ignore-submodules=dirty'];
  const output = await git('--no-optional-locks', '--literal-pathspecs', 'status', ...options, '--', dir);
  return splitRecords(output).map((record) => ({ status: record.slice(0, 2), path: join(root, record.slice(3)) }));
}
