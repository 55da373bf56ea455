import { execFile, type ExecFileException } from 'node:child_process';
import { promisify } from 'node:util';
import { MIB } from '../contract/bytes.ts';
import type { Env } from '../contract/env.ts';
import { codeOf, Failure, messageOf } from '../contract/failure.ts';
import { isInside } from '../permissions/paths.ts';

export const MAX_DIFF_BYTES = 4 * MIB;
const GIT_TIMEOUT_MS = 120_000;

/** Enough to find git and the user's own settings, such as `safe.directory`, and no key. */
const INHERITED = /^(PATH|HOME|XDG_CONFIG_HOME|GIT_CONFIG_.*)$/;
/** A partial clone would fetch what it lacks, through a program that its config chooses. */
const OFFLINE = { GIT_NO_LAZY_FETCH: '1', GIT_ALLOW_PROTOCOL: '' };
const SETTINGS = ['core.fsmonitor=', 'core.hooksPath=/dev/null', 'core.quotePath=false'];

/** Runs git and gives its output. That is empty when a query finds nothing. */
export type Git = (...args: string[]) => Promise<string>;

export interface Repository {
  root: string;
  git: Git;
  /** The filters that would have run, such as `lfs`, as far as a pathspec can name them. */
  filters: string[];
}

export function tooLarge(): Failure {
  const fix = 'Choose a nearer base, or leave out generated files with --deny read:PATTERN.';
  return new Failure('invalid_input', `The changes are over ${MAX_DIFF_BYTES / MIB} MiB, too many to review. ${fix}`);
}

/** Git for the repository around `dir`, with every setting off by which that repository could start a program. */
export async function openRepository(dir: string, env: Env, signal: AbortSignal): Promise<Repository> {
  const inherited = Object.fromEntries(Object.entries(env).filter(([name]) => INHERITED.test(name)));
  const options = {
    // Not the checkout, where a relative entry in PATH could find a `git` of its own.
    cwd: '/',
    env: { ...inherited, ...OFFLINE, NOTHING: '' },
    signal,
    timeout: GIT_TIMEOUT_MS,
    maxBuffer: MAX_DIFF_BYTES,
  };
  const run = async (...args: string[]): Promise<string> => {
    try {
      const settings = SETTINGS.flatMap((setting) => ['-c', setting]);
      return (await promisify(execFile)('git', [...settings, ...args], options)).stdout;
    } catch (error) {
      signal.throwIfAborted();
      const { code, stderr } = error as ExecFileException;
      if (code === 1 && !stderr) return '';
      throw failureOf(error);
    }
  };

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
  return { root, git: (...args) => run('-C', root, ...off, ...args), filters };
}

function failureOf(error: unknown): Failure {
  const code = codeOf(error);
  if (code === 'ERR_CHILD_PROCESS_STDIO_MAXBUFFER' || code === 'E2BIG') return tooLarge();
  if (code === 'ENOENT') return new Failure('setup_failed', 'The review needs git. Install it, or put it on the PATH.');
  const { killed, stderr } = error as ExecFileException;
  if (killed) return new Failure('setup_failed', `git gave no diff in ${GIT_TIMEOUT_MS / 1000} s. Check the checkout.`);
  if (stderr?.includes('promisor remote')) {
    return new Failure(
      'invalid_input',
      'The review fetches nothing, and this partial clone lacks files that it needs. Run git diff against the base first, or clone without --filter.',
    );
  }
  return new Failure('invalid_input', `The review needs a sound git checkout. ${stderr?.trim() || messageOf(error)}`);
}
