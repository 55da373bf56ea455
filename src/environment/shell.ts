// Runs one shell line in an environment, with stdout and stderr as one stream.
import type { Readable } from 'node:stream';
import type { Env } from '../util/env.ts';
import type { Environment, ProcessRequest, RunningProcess } from './environment.ts';
import { escapeVariableNames } from './launcher.ts';

export interface RunningShell extends Pick<RunningProcess, 'closed' | 'isRunning' | 'stop'> {
  output: Readable;
  /** As a shell reports it: 128 plus the number of a signal that ended the command. */
  exitCode: Promise<number>;
}

/**
 * Node's pipes are sockets, on which `> /dev/stderr` fails. So both streams go, in order, through one real pipe. Its
 * reader may outlive the command, whose exit code therefore comes on descriptor 3.
 */
const launcher = (prefix: string): string => `shell=bash; command -v bash >/dev/null || shell=sh
{ (${prefix} $shell -c -- "$0" 2>&1 3>&-); echo $? >&3; } | { trap '' TERM; command -p cat 3>&-; }`;

/** Nobody is at a terminal, so an editor accepts its text as it is, a pager prints everything, and git asks nothing. */
const UNATTENDED: Env = {
  ...Object.fromEntries(['EDITOR', 'VISUAL', 'GIT_EDITOR', 'GIT_SEQUENCE_EDITOR'].map((name) => [name, 'true'])),
  ...Object.fromEntries(['PAGER', 'GIT_PAGER', 'GH_PAGER', 'MANPAGER', 'AWS_PAGER'].map((name) => [name, 'cat'])),
  GIT_TERMINAL_PROMPT: '0',
};

export async function startShell(environment: Environment, line: string, cwd: string, env: Env): Promise<RunningShell> {
  const { prefix, carriers } = escapeVariableNames(environment.variables);
  const shell = await environment.start({
    program: '/bin/sh',
    args: ['-c', launcher(prefix), line],
    cwd,
    env: { ...UNATTENDED, ...env, ...carriers },
    stdio: ['ignore', 'pipe', 'ignore', 'pipe'],
  });
  return { ...shell, output: shell.stdio[1]!, exitCode: readExitCode(shell) };
}

/**
 * Starts a program whose stdin, stdout and stderr are each a real pipe, for the same reason as above. With
 * `stdoutFile`, its stdout goes to that file instead.
 */
export async function startWithRealPipes(
  environment: Environment,
  { program, args, env, stdio, ...request }: ProcessRequest,
  stdoutFile?: string,
): Promise<RunningProcess & Pick<RunningShell, 'exitCode'>> {
  const { prefix, carriers } = escapeVariableNames({ ...environment.variables, ...env });
  const copy = "{ trap '' TERM; exec 3>&- 4>&-; command -p cat; }";
  const feed = stdio[0] === 'pipe' ? 'command -p cat 2>/dev/null 3>&- 4>&- |' : '';
  const redirect = stdoutFile === undefined ? '' : `>>'${stdoutFile.replaceAll("'", "'\\''")}'`;
  const script = `{ { ${feed} { (exec ${prefix} "$@" ${redirect} 3>&- 4>&-); echo $? >&3; }; } 2>&1 >&4 | ${copy} >&2; } 4>&1 | ${copy}`;
  const shell = await environment.start({
    ...request,
    program: '/bin/sh',
    args: ['-c', script, 'truerun', program, ...args],
    env: { ...env, ...carriers },
    stdio: [...stdio, 'pipe'],
  });
  return { ...shell, exitCode: readExitCode(shell) };
}

/** A process's exit code as a shell reports it. */
export async function readExitStatus({ exited }: Pick<RunningProcess, 'exited'>): Promise<number> {
  const { code, signal } = await exited;
  return code ?? 128 + process.getBuiltinModule('node:os').constants.signals[signal ?? 'SIGKILL'];
}

function readExitCode({ stdio, exited }: RunningProcess): Promise<number> {
  return new Promise((resolve) => {
    const report = stdio[3]!;
    report.once('data', (code: Buffer) => resolve(Number(code.toString())));
    // No code comes when the whole group is signalled, as by `kill 0`.
    report.once('close', () => {
      const { signals } = process.getBuiltinModule('node:os').constants;
      void exited.then(({ signal }) => resolve(128 + signals[signal ?? 'SIGKILL']));
    });
  });
}
