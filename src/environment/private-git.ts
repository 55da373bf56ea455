// Git for repositories that truerun makes itself. It reads no settings of the user's or the system's.
import { execFile, execFileSync, type ExecFileException } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Failure } from '../protocol/failure.ts';
import { MIB } from '../util/bytes.ts';
import type { Env } from '../util/env.ts';
import { errorMessage } from '../util/errors.ts';
import { plural } from '../util/text.ts';
import { findProgram } from './programs.ts';

const MAX_OUTPUT_BYTES = 256 * MIB;
/** Git may print an error for each file. */
const MAX_ERROR_LINES = 5;
/** With no HOME, git finds no settings of the user's either. A partial clone must not fetch what it lacks. */
const ISOLATED = { GIT_CONFIG_NOSYSTEM: '1', GIT_ATTR_NOSYSTEM: '1', GIT_NO_LAZY_FETCH: '1', GIT_ALLOW_PROTOCOL: '' };

/** Bytes, with one character for each. File names and contents need not be UTF-8, and must not be altered. */
export type Bytes = string;

export const toBytes = (text: string): Bytes => Buffer.from(text).toString('latin1');
export const toBuffer = (bytes: Bytes): Buffer => Buffer.from(bytes, 'latin1');
export const toText = (bytes: Bytes): string => toBuffer(bytes).toString();

export class GitError extends Failure {
  /** What git printed. */
  readonly detail: string;

  constructor(detail: string) {
    super('output_failed', `The run's changes cannot be recorded. ${detail}`);
    this.detail = detail;
  }
}

export interface GitCall {
  input?: Bytes;
  env?: Env;
}

/** Runs git and gives its output. That is empty when a query finds nothing. */
export interface PrivateGit {
  (args: string[], call?: GitCall): Promise<Bytes>;
  sync(args: string[], call?: GitCall): Bytes;
}

export interface PrivateGitOptions {
  /** The user's variables. Only PATH is used. */
  env: Env;
  /** A folder that an agent can write to. No program in it is run, even if it is on the PATH. */
  untrusted: string;
  signal?: AbortSignal;
}

export function createPrivateGit({ env, untrusted, signal }: PrivateGitOptions): PrivateGit {
  const program = findProgram('git', env, untrusted);
  if (!program) {
    throw new Failure('setup_failed', '--check, --patch and --checkout need git. Install it, or put it on the PATH.');
  }
  const options = { cwd: '/', maxBuffer: MAX_OUTPUT_BYTES, encoding: 'latin1' } as const;
  const run = (args: string[], { input = '', env: more }: GitCall = {}): Promise<Bytes> =>
    new Promise((resolve, reject) => {
      const child = execFile(
        program,
        args,
        { ...options, env: { ...ISOLATED, ...more }, signal },
        (error, stdout, stderr) => {
          if (!error || (error.code === 1 && !stderr)) resolve(stdout);
          else reject(signal?.aborted ? signal.reason : explainError(error, stderr));
        },
      );
      child.stdin?.on('error', () => {}).end(input, 'latin1');
    });
  const sync = (args: string[], { input = '', env: more }: GitCall = {}): Bytes => {
    try {
      return execFileSync(program, args, {
        ...options,
        env: { ...ISOLATED, ...more },
        input: toBuffer(input),
        stdio: 'pipe',
      });
    } catch (error) {
      throw new GitError(errorMessage(error));
    }
  };
  return Object.assign(run, { sync });
}

function explainError({ code, message }: ExecFileException, stderr: Bytes): GitError {
  if (code === 'ERR_CHILD_PROCESS_STDIO_MAXBUFFER') {
    return new GitError(`They are over ${MAX_OUTPUT_BYTES / MIB} MiB. Add generated files to .gitignore.`);
  }
  const lines = (toText(stderr).trim() || message).split('\n');
  const cut =
    lines.length > MAX_ERROR_LINES ? `[${plural(lines.length - MAX_ERROR_LINES, 'earlier line')} left out]\n` : '';
  return new GitError(`Git said: ${cut}${lines.slice(-MAX_ERROR_LINES).join('\n')}`);
}

/** What a new repository must know of another to read its objects and its files. */
export interface RepositoryFormat {
  objectFormat: string;
  autocrlf: string;
}

/** Reads the format of the repository with this git folder. Neither setting can name a program. */
export async function readFormat(git: PrivateGit, gitFolder: string, env: Env): Promise<RepositoryFormat> {
  const { HOME, XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL, GIT_CONFIG_NOSYSTEM } = env;
  const settings = await git(
    ['--git-dir', gitFolder, 'config', '--get-regexp', '^(core\\.autocrlf|extensions\\.objectformat)$'],
    { env: { HOME, XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL, GIT_CONFIG_NOSYSTEM } },
  );
  const find = (name: string): string | undefined => [...settings.matchAll(RegExp(`${name} (\\w+)`, 'g'))].at(-1)?.[1];
  return { objectFormat: find('objectformat') ?? 'sha1', autocrlf: find('autocrlf') ?? 'false' };
}

/** Makes an empty git folder, with no hooks. It can read the objects in `borrowed`, which is another's object folder. */
export function createGitFolder(folder: string, format?: RepositoryFormat, borrowed?: string): void {
  const { objectFormat = 'sha1', autocrlf = 'false' } = format ?? {};
  for (const name of ['objects/info', 'refs/heads', 'info']) mkdirSync(join(folder, name), { recursive: true });
  const config = [
    '[core]',
    `repositoryformatversion = ${objectFormat === 'sha1' ? 0 : 1}`,
    'filemode = true',
    `autocrlf = ${autocrlf}`,
    ...(objectFormat === 'sha1' ? [] : ['[extensions]', `objectformat = ${objectFormat}`]),
  ];
  writeFileSync(join(folder, 'config'), `${config.join('\n')}\n`);
  writeFileSync(join(folder, 'HEAD'), 'ref: refs/heads/main\n');
  writeFileSync(join(folder, 'info/exclude'), '');
  if (borrowed) writeFileSync(join(folder, 'objects/info/alternates'), `${borrowed}\n`);
}
