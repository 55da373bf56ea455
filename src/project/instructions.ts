import { dirname, join, relative } from 'node:path';
import { configFolder, resolveFrom } from '../util/env.ts';
import { isPresent } from '../util/files.ts';
import { realPath, findRepositoryRoot } from '../util/paths.ts';
import type { DocumentReader, ReadOptions } from './reader.ts';
import type { Project, ProjectOptions } from './types.ts';

const NAME = 'AGENTS.md';

/**
 * Reads the instruction files. Their paths are the same on every machine, so that a provider's prompt cache stays
 * valid.
 */
export async function loadInstructions(
  options: ProjectOptions,
  reader: DocumentReader,
): Promise<Project['instructions']> {
  const { dir, env, config, isolated } = options;
  const instructions: Project['instructions'] = [];
  const add = async (file: string, path: string, how?: ReadOptions): Promise<void> => {
    const use = (text: string): void => {
      if (text.trim()) instructions.push({ path, text: text.trim() });
    };
    await reader.read(file, 'instructions', use, how);
  };

  const own = configFolder(env);
  if (own && isPresent(join(own, NAME)))
    await add(join(own, NAME), `$XDG_CONFIG_HOME/truerun/${NAME}`, { required: true });

  for (const file of isolated ? [] : listInstructionFiles(dir)) {
    const folder = dirname(file);
    // Above the workspace the rules refuse everything, but the common link from AGENTS.md to CLAUDE.md is allowed.
    const isClaudeFile = (path: string): boolean => folder !== dir && realPath(dir, path) === join(folder, 'CLAUDE.md');
    const mayRead = (path: string): boolean => isClaudeFile(path) || options.mayRead(path);
    if (isPresent(file)) await add(file, relative(dir, file), { rules: { dir: folder, mayRead } });
  }

  for (const entry of config.instructions ?? []) {
    const pattern = resolveFrom(dir, entry, env);
    const files = isPresent(pattern) ? [pattern] : await expandGlob(entry.startsWith('~/') ? pattern : entry, dir);
    if (files.length === 0) reader.warn(entry, 'is in "instructions" but names no file. Correct or remove it');
    for (const file of files) await add(file, file === pattern ? entry : relative(dir, file));
  }
  return instructions;
}

/** Where a repository may keep instructions for this workspace, from the most general to the most particular. */
export function listInstructionFiles(dir: string): string[] {
  return fromRepositoryRoot(dir).map((folder) => join(folder, NAME));
}

/** The folders from the repository's root down to the workspace. Outside a repository, only the workspace. */
function fromRepositoryRoot(dir: string, root = findRepositoryRoot(dir) ?? dir): string[] {
  return dir === root ? [dir] : [...fromRepositoryRoot(dirname(dir), root), dir];
}

async function expandGlob(pattern: string, cwd: string): Promise<string[]> {
  if (!/[*?[{]/.test(pattern)) return [];
  const { glob } = await import('tinyglobby');
  const ignore = ['**/node_modules/**'];
  return (await glob(pattern, { cwd, ignore, absolute: true, followSymbolicLinks: false })).sort();
}
