import { userInfo } from 'node:os';
import { isAbsolute, join, resolve } from 'node:path';
import { orUndefined } from './errors.ts';

/** Environment variables. They are passed down, so that concurrent runs in one process share nothing. */
export type Env = Readonly<Record<string, string | undefined>>;

export function configFolder(env: Env): string | undefined {
  return ourFolder(env, 'XDG_CONFIG_HOME', '.config');
}

export function dataFolder(env: Env): string | undefined {
  return ourFolder(env, 'XDG_DATA_HOME', '.local/share');
}

/** Resolves a path from a config file, where no shell has expanded `~/`. */
export function resolveFrom(base: string, path: string, env: Env): string {
  const home = path.startsWith('~/') && homeFolder(env);
  return home ? join(home, path.slice(2)) : resolve(base, path);
}

function ourFolder(env: Env, variable: string, underHome: string): string | undefined {
  const named = absolute(env[variable]);
  if (named) return join(named, 'truerun');
  const home = homeFolder(env);
  return home && join(home, underHome, 'truerun');
}

export function homeFolder(env: Env): string | undefined {
  // A container may run under a user id that has no account.
  return absolute(env.HOME) ?? absolute(orUndefined(() => userInfo().homedir));
}

/** A relative folder would lie in the checkout, which could then pass for the user. */
function absolute(path: string | undefined): string | undefined {
  return path && isAbsolute(path) ? path : undefined;
}
