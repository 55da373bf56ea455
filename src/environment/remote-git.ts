// Git for talking to another repository. It has the user's own settings and credentials, so what it prints never
// goes into a run's messages: a failure is described in our own words.
import { dirname } from 'node:path';
import type { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { Failure, type FailureReason } from '../protocol/failure.ts';
import { unlessAborted } from '../util/abort.ts';
import type { Env } from '../util/env.ts';
import type { Bytes } from './private-git.ts';
import { Processes } from './processes.ts';
import { findProgram } from './programs.ts';
import { withoutRepositoryVariables } from './repository.ts';

const STALL_SECONDS = 60;
const SETTINGS = [
  // A redirect could lead to a repository that the caller may not have, and would take the credentials along.
  'http.followRedirects=false',
  'http.lowSpeedLimit=1',
  `http.lowSpeedTime=${STALL_SECONDS}`,
  'core.hooksPath=/dev/null',
  'core.fsmonitor=',
  // Checkouts borrow the objects, so none may be pruned.
  'gc.auto=0',
  'maintenance.auto=false',
];
const VARIABLES = { GIT_TERMINAL_PROMPT: '0', GIT_ALLOW_PROTOCOL: 'https:http:ssh:git:file', LC_ALL: 'C' };

/** What git may print, and what that means. The first match counts. */
const CAUSES: [RegExp, FailureReason, string][] = [
  [/No space left|quota exceeded/i, 'setup_failed', "the worker's disk is full. Give its TMPDIR more room"],
  [/couldn't find remote ref|not our ref|unadvertised object|invalid refspec/i, 'invalid_input', 'it has no such ref'],
  [
    /returned error: 3\d\d/,
    'invalid_input',
    'its host redirects, and no redirect is followed. Give the final URL, which often ends in .git',
  ],
  [
    /returned error: (408|429|5\d\d)|Could not resolve|Failed to connect|Couldn't connect|unable to (connect|look up)|Connection (refused|reset|closed|timed out)|timed out|too slow|unreachable|No route to host|Empty reply|(Recv|Send) failure|transfer closed|RPC failed|early EOF|unexpected (disconnect|eof)|non-properly terminated|not closed cleanly/i,
    'repo_unavailable',
    'its host is down or out of reach. Try again later',
  ],
  [
    /dubious ownership/,
    'setup_failed',
    "it belongs to another user. Add it to safe.directory in the worker's git config",
  ],
  [/certificate|Host key verification/i, 'setup_failed', "the worker does not trust its host's certificate or key"],
  [
    /not found|returned error: 4\d\d|not appear to be a git|not a git repository|is this a git repository|not exported|does not exist|could not be found|Authentication failed|could not read (Username|Password)|(Permission|access) denied/i,
    'invalid_input',
    "it does not exist, or the worker's git credentials do not open it. Check the name",
  ],
  [/hung up|Could not read from remote/, 'repo_unavailable', 'its host closed the connection. Try again later'],
];

/** After one of these, git also says that the connection broke, although the fault is in our own copy. */
const DAMAGE = /corrupt|bad object|is empty|unresolved delta|necessary objects|cannot lock ref/;

export class FetchError extends Failure {
  /** What git printed. It may hold a credential. */
  readonly detail: string;
  /** False if git named no cause at the other end, so that the fault may lie in our own copy. */
  readonly isExplained: boolean;

  constructor(url: string, detail: string) {
    const words = detail.replace(/'[^'\s]*'/g, '').replaceAll(url, '');
    const known = DAMAGE.test(words) ? undefined : CAUSES.find(([printed]) => printed.test(words));
    const [, reason = 'setup_failed', cause = "git failed. The worker's log has its words"] = known ?? [];
    super(reason, `Cannot fetch ${url}: ${cause}.`);
    this.detail = detail;
    this.isExplained = known !== undefined;
  }
}

export interface RemoteGitOptions {
  url: string;
  env: Env;
  /** An empty folder of our own, so that git finds no repository around it. */
  cwd: string;
  signal: AbortSignal;
}

/** Runs git and gives its output. An abort also ends what git has started, such as ssh. */
export async function runRemoteGit(args: string[], { url, env, cwd, signal }: RemoteGitOptions): Promise<Bytes> {
  signal.throwIfAborted();
  const program = findProgram('git', env, cwd);
  if (!program) throw new Failure('setup_failed', 'A run with a repo needs git. Install it on the worker.');
  const processes = new Processes();
  try {
    // In a session of its own, ssh has no terminal at which to ask for a password.
    const child = await processes.spawn(program, [...SETTINGS.flatMap((setting) => ['-c', setting]), ...args], {
      cwd,
      env: { ...withoutRepositoryVariables(env), ...VARIABLES, GIT_CEILING_DIRECTORIES: dirname(cwd) },
      stdio: ['ignore', 'pipe', 'pipe'],
    });
    const [stdout, stderr] = [child.stdout, child.stderr].map((stream) => buffer(stream as Readable).catch(() => ''));
    const code = await unlessAborted(signal, () => new Promise((resolve) => child.once('exit', resolve)));
    // A shared ssh connection or a credential cache may outlive git and keep its stderr open.
    if (code !== 0) await processes.stop();
    const output = await unlessAborted(signal, () => (code === 0 ? stdout! : stderr!));
    if (code === 0) return output.toString('latin1');
    throw new FetchError(url, output.toString());
  } finally {
    processes.kill();
  }
}
