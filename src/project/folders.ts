// The folders in which a user and a repository keep files for agents.
import { statSync } from 'node:fs';
import { dirname, isAbsolute, join } from 'node:path';
import { isOn } from '../options/config/variables.ts';
import { type Env, homeFolder } from '../util/env.ts';
import { orUndefined } from '../util/errors.ts';
import { isPresent } from '../util/files.ts';
import { findRepositoryRoot, isInside, realPath } from '../util/paths.ts';
import type { ProjectOptions, ReadRules } from './types.ts';

/** Where people put a project's config, expecting it to be read. */
export const CONFIG_FILES: string[] = ['truerun', '.truerun/config', '.truerun/truerun', 'aictrl'].flatMap(withEndings);
export const OTHER_CONFIG_FILES: string[] = ['opencode', '.opencode/opencode'].flatMap(withEndings);

function withEndings(name: string): string[] {
  return [`${name}.json`, `${name}.jsonc`];
}

/** The folders from the repository's root down to the workspace. Outside a repository, only the workspace. */
export function listFoldersFromRoot(dir: string, root: string = findRepositoryRoot(dir) ?? dir): string[] {
  return dir === root ? [dir] : [...listFoldersFromRoot(dirname(dir), root), dir];
}

/** Whether Claude Code's files are read without being named. */
export function readsClaudeFiles(env: Env): boolean {
  return !isOn(env.TRUERUN_DISABLE_CLAUDE_CODE);
}

/** The user's own `~/.claude`, if it exists. When the workspace is the home folder, it counts as the workspace's. */
export function findUserClaudeFolder(env: Env, dir: string): string | undefined {
  const { CLAUDE_CONFIG_DIR: named = '' } = env;
  const home = homeFolder(env);
  const folder = isAbsolute(named) ? named : home && join(home, '.claude');
  if (!folder || !readsClaudeFiles(env) || !isPresent(folder)) return undefined;
  return realPath(dir, dirname(folder)) === dir ? undefined : folder;
}

/** A folder that may hold `agents`, `commands` and `skills`. */
export interface Origin {
  folder: string;
  isUsers: boolean;
  /** Its files were written for Claude Code. */
  isClaudes: boolean;
  /** What would let its commands run a shell and allow tools, if they may not. */
  needs?: string | undefined;
  rules?: ReadRules | undefined;
}

/** The user's `~/.claude`, and then the repository's folders from the workspace up to the root. */
export function listOtherOrigins(options: ProjectOptions): Origin[] {
  const { dir, env, named, trustWorkspace, isolated, base } = options;
  const users = findUserClaudeFolder(env, dir);
  const origins: Origin[] = [];
  if (users) {
    const settings = join(users, 'settings.json');
    const needs = trustWorkspace || named === realPath(dir, settings) ? undefined : `--config ${settings}`;
    origins.push({ folder: users, isUsers: true, isClaudes: true, needs });
  }
  const names = ['.truerun', ...(readsClaudeFiles(env) ? ['.claude'] : []), '.agents'];
  for (const parent of isolated || base ? [] : listFoldersFromRoot(dir).toReversed()) {
    for (const folder of names.map((name) => join(parent, name)).filter((path) => path !== users && isPresent(path))) {
      const needs = trustWorkspace ? undefined : '--trust-workspace';
      origins.push({
        folder,
        isUsers: false,
        isClaudes: folder.endsWith('/.claude'),
        needs,
        rules: findReadRules(parent, options),
      });
    }
  }
  return origins;
}

/**
 * What the links and imports of a folder's files may lead to. Above the workspace the rules refuse everything, but a
 * file there may lead to the repository's other Markdown, unless a guard or a denial covers that.
 */
export function findReadRules(folder: string, options: ProjectOptions): ReadRules {
  const { dir, mayRead, mayReadInRepository } = options;
  if (isInside(dir, folder)) return options;
  const mayReadAbove = (path: string): boolean => {
    const real = realPath(dir, path);
    const isDocument = /\.md$/i.test(real) || !!orUndefined(() => statSync(real).isDirectory());
    return isDocument && !!mayReadInRepository?.(path);
  };
  return { dir: findRepositoryRoot(dir) ?? dir, mayRead: (path) => mayRead(path) || mayReadAbove(path) };
}
