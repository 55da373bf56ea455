import { execFile, type ExecFileException } from 'node:child_process';
import { promisify } from 'node:util';
import { Failure } from '../protocol/failure.ts';
import { MIB } from '../util/bytes.ts';
import type { Env } from '../util/env.ts';
import { errorCode, errorMessage } from '../util/errors.ts';
import { findRepositoryRoot, isInside } from '../util/paths.ts';
import { findProgram } from './programs.ts';

export const MAX_DIFF_BYTES = 4 * MIB;
/** The index lists every tracked file, at about 100 bytes each. */
const MAX_INDEX_BYTES = 256 * MIB;
const GIT_TIMEOUT_MS = 120_000;

/** Enough to find git and the user's own settings, such as `safe.directory`, and no key. */
const INHERITED = /^(PATH|HOME|XDG_CONFIG_HOME|GIT_CONFIG_.*)$/;
/** A partial clone would fetch what it lacks, through a program that its config chooses. */
const OFFLINE = { GIT_NO_LAZY_FETCH: '1', GIT_ALLOW_PROTOCOL: '' };
const SETTINGS = ['core.fsmonitor=', 'core.hooksPath=/dev/null', 'core.quotePath=false'];

/** Plumbing, which heeds no display setting and never writes the index. Looking inside a submodule would use its config. */
export const DIFF: string[] = [
  'diff-index',
  '--no-ext-diff',
  '--no-textconv',
  '--ignore-submodules=dirty',
  '--submodule=short',
];

/** Runs git and gives its output. That is empty when a query finds nothing. */
export type Git = (...args: string[]) => Promise<string>;

/** A git repository that was opened for reading, so that none of its own settings can start a program. */
export interface Repository {
  root: string;
  git: Git;
  /** The filters that would have run, such as `lfs`, as far as a pathspec can name them. */
  filters: string[];
  /** The output of `ls-files -v --stage -z`. */
  listIndex: () => Promise<string>;
  /** The untracked files that are not ignored, and the folders that git could not look into. */
  listUntracked: (paths: string[]) => Promise<{ names: string[]; unreadable: string[] }>;
}

/** Splits the output of a command that was given `-z`. */
export function splitRecords(output: string): string[] {
  return output.split('\0').slice(0, -1);
}

/** The id of the tree with no files, which depends on the repository's hash. */
export async function findEmptyTree(git: Git): Promise<string> {
  return (await git('hash-object', '-t', 'tree', '/dev/null')).trim();
}

export function diffTooLarge(): Failure {
  const fix = 'Choose a nearer base, or leave out generated files with --deny read:PATTERN.';
  return new Failure('invalid_input', `The changes are over ${MAX_DIFF_BYTES / MIB} MiB, too many to review. ${fix}`);
}

/**
 * Git for the repository around `dir`, with every setting off by which that repository could start a program. No `git`
 * from inside `workspace` is used.
 */
export async function openRepository(
  dir: string,
  env: Env,
  signal: AbortSignal,
  workspace: string = findRepositoryRoot(dir) ?? dir,
): Promise<Repository> {
  const inherited = Object.fromEntries(Object.entries(env).filter(([name]) => INHERITED.test(name)));
  const options = {
    // Not the checkout, where a relative entry in PATH could find a `git` of its own.
    cwd: '/',
    env: { ...inherited, ...OFFLINE, NOTHING: '' },
    signal,
    timeout: GIT_TIMEOUT_MS,
  };
  const program = findProgram('git', env, workspace);
  if (!program) throw noGit();
  const execute = async (args: string[], maxBuffer = MAX_DIFF_BYTES): Promise<{ stdout: string; stderr: string }> => {
    try {
      const settings = SETTINGS.flatMap((setting) => ['-c', setting]);
      return await promisify(execFile)(program, [...settings, ...args], { ...options, maxBuffer });
    } catch (error) {
      signal.throwIfAborted();
      const { code, stderr } = error as ExecFileException;
      if (code === 1 && !stderr) return { stdout: '', stderr: '' };
      throw explainGitError(error);
    }
  };
  const run = async (...args: string[]): Promise<string> => (await execute(args)).stdout;

  const root = (await run('-C', dir, 'rev-parse', '--show-toplevel')).slice(0, -1);
  const keys = await run('-C', dir, 'config', '-z', '--name-only', '--get-regexp', '^filter\\.');
  // Only a repository's own config can move its root away, or hold a name that we could not repeat to git.
  if (!isInside(root, dir) || keys.includes('\ufffd')) {
    throw new Failure(
      'invalid_input',
      'The git config here moves the work tree or has a garbled filter. Clone afresh.',
    );
  }
  const off = keys.split('\0').flatMap((key) => (key ? [`--config-env=${key}=NOTHING`] : []));
  const filters = [...new Set(keys.match(/(?<=(?:^|\0)filter\.)[\w-]+(?=\.\w+\0)/g))];
  const inRoot = ['-C', root, ...off];
  return {
    root,
    filters,
    git: (...args) => run(...inRoot, ...args),
    listIndex: async () => (await execute([...inRoot, 'ls-files', '-v', '--stage', '-z'], MAX_INDEX_BYTES)).stdout,
    async listUntracked(paths) {
      const { stdout, stderr } = await execute([
        ...inRoot,
        'ls-files',
        '--others',
        '--exclude-standard',
        '-z',
        '--',
        ...paths,
      ]);
      return {
        names: splitRecords(stdout),
        unreadable: stderr.match(/(?<=could not open directory ').*(?=': )/g) ?? [],
      };
    },
  };
}

function noGit(): Failure {
  return new Failure('setup_failed', 'The review needs git. Install it, or put it on the PATH.');
}

function explainGitError(error: unknown): Failure {
  const code = errorCode(error);
  if (code === 'ERR_CHILD_PROCESS_STDIO_MAXBUFFER' || code === 'E2BIG') return diffTooLarge();
  if (code === 'ENOENT') return noGit();
  const { killed, stderr } = error as ExecFileException;
  if (killed) return new Failure('setup_failed', `git gave no diff in ${GIT_TIMEOUT_MS / 1000} s. Check the checkout.`);
  if (stderr?.includes('promisor remote')) {
    return new Failure(
      'invalid_input',
      'The review fetches nothing, and this partial clone lacks files that it needs. Run git diff against the base first, or clone without --filter.',
    );
  }
  return new Failure(
    'invalid_input',
    `The review needs a sound git checkout. ${stderr?.trim() || errorMessage(error)}`,
  );
}
