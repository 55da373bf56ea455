// Finds the programs that truerun itself starts. PATH may hold a folder of the workspace, as it does under `npx`.
import { accessSync, constants, realpathSync, statSync } from 'node:fs';
import { delimiter, isAbsolute, join } from 'node:path';
import type { Env } from '../util/env.ts';
import { orUndefined } from '../util/errors.ts';
import { isInside, linkNames } from '../util/paths.ts';

/** Where the system looks when PATH is not set. */
const DEFAULT_PATH = '/usr/bin:/bin';

/** The real path of the first program of this name on PATH that neither lies in the workspace nor is reached through it. */
export function findProgram(name: string, env: Env, workspace: string): string | undefined {
  // A relative entry is looked up in the working folder.
  for (const folder of (env.PATH ?? DEFAULT_PATH).split(delimiter).filter((entry) => isAbsolute(entry))) {
    const path = join(folder, name);
    const real = orUndefined(() => {
      accessSync(path, constants.X_OK);
      return statSync(path).isFile() ? realpathSync.native(path) : undefined;
    });
    if (real && ![real, ...linkNames(workspace, path)].some((each) => isInside(workspace, each))) return real;
  }
  return undefined;
}
