// Finds the settings that Claude Code would apply to a workspace. The code that reads them loads only if there are any.
import { join } from 'node:path';
import type { Env } from '../util/env.ts';
import { isPresent } from '../util/files.ts';
import { findUserClaudeFolder, listFoldersFromRoot, readsClaudeFiles } from './folders.ts';

export const SETTINGS_NAMES: string[] = ['.claude/settings.json', '.claude/settings.local.json'];
export const MCP_NAME = '.mcp.json';

/** Whether the user, or a folder from the repository's root down to one of these, has any such file. */
export function hasClaudeSettings(dirs: string[], env: Env): boolean {
  if (!readsClaudeFiles(env)) return false;
  const hasAny = (folder: string): boolean =>
    [...SETTINGS_NAMES, MCP_NAME].some((name) => isPresent(join(folder, name)));
  return !!findUserClaudeFolder(env, dirs[0]!) || dirs.flatMap((dir) => listFoldersFromRoot(dir)).some(hasAny);
}
