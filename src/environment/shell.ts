// Runs one shell line in an environment, with stdout and stderr as one stream.
import type { Readable } from 'node:stream';
import type { Env } from '../util/env.ts';
import type { Environment, RunningProcess } from './environment.ts';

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

export async function startShell(environment: Environment, line: string, cwd: string, env: Env): Promise<RunningShell> {
  const { prefix, carriers } = carryOddNames(environment.variables);
  const shell = await environment.start({
    program: '/bin/sh',
    args: ['-c', launcher(prefix), line],
    cwd,
    env: { ...env, ...carriers },
    stdio: ['ignore', 'pipe', 'ignore', 'pipe'],
  });
  return { ...shell, output: shell.stdio[1]!, exitCode: readExitCode(shell) };
}

/** dash drops a variable with a name such as `npm_config_@acme:registry`, so it crosses the launcher inside another. */
function carryOddNames(env: Env): { prefix: string; carriers: Env } {
  const odd = Object.entries(env).filter(([name]) => !/^[A-Za-z_]\w*$/.test(name));
  const carriers = Object.fromEntries(odd.map((pair, at) => [`TRUERUN_CARRIER_${at}`, pair.join('=')]));
  const names = Object.keys(carriers);
  const words = ['command -p env', ...names.map((name) => `-u ${name}`), '--', ...names.map((name) => `"$${name}"`)];
  return { prefix: odd.length > 0 ? words.join(' ') : '', carriers };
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
