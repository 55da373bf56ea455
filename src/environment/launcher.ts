// What the shell scripts that start commands share.
import { accessSync, constants, statSync } from 'node:fs';
import { delimiter, resolve } from 'node:path';
import type { Env } from '../util/env.ts';
import { orUndefined } from '../util/errors.ts';
import type { ProcessRequest } from './environment.ts';

type Launch = ProcessRequest & { env: Env };

const SHELL = '/bin/sh';
/** Where the system looks for a program when there is no PATH. */
const DEFAULT_PATH = '/usr/bin:/bin';

/**
 * dash drops a variable with a name such as `npm_config_@acme:registry`. Each such pair is passed as the value of another
 * variable, and `prefix` is the `env` command that restores it.
 */
export function escapeVariableNames(env: Env): { prefix: string; carriers: Env } {
  const odd = Object.entries(env).filter(([name, value]) => value !== undefined && !/^[A-Za-z_]\w*$/.test(name));
  const carriers = Object.fromEntries(odd.map((pair, at) => [`TRUERUN_CARRIER_${at}`, pair.join('=')]));
  const names = Object.keys(carriers);
  const words = ['command -p env', ...names.map((name) => `-u ${name}`), '--', ...names.map((name) => `"$${name}"`)];
  return { prefix: odd.length > 0 ? words.join(' ') : '', carriers };
}

/**
 * The same request with one more pipe. Its program starts once a line comes on that pipe, and never if the pipe closes
 * first. It is undefined if the program is missing, which the system reports better than a shell does.
 */
export function withStartPipe(request: Launch): Launch | undefined {
  const { program, args, env } = request;
  const descriptor = request.stdio.length;
  const stdio = [...request.stdio, 'pipe' as const];
  const wait = `read -r _ <&${descriptor} || exit; exec ${descriptor}<&-`;
  if (program === SHELL && args[0] === '-c') return { ...request, args: args.with(1, `${wait}; ${args[1]}`), stdio };
  if (!canStart(request)) return undefined;
  const { prefix, carriers } = escapeVariableNames(env);
  const script = `${wait}; ${prefix || 'exec'} "$@"`;
  const launcher = { program: SHELL, args: ['-c', script, 'truerun', program, ...args], env: { ...env, ...carriers } };
  return { ...request, ...launcher, stdio };
}

function canStart({ program, cwd, env }: Launch): boolean {
  const folders = program.includes('/') ? [''] : (env.PATH ?? DEFAULT_PATH).split(delimiter);
  return folders.some((folder) =>
    orUndefined(() => {
      const path = resolve(cwd, folder, program);
      accessSync(path, constants.X_OK);
      return statSync(path).isFile();
    }),
  );
}
