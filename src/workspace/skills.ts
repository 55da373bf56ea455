import { basename, join } from 'node:path';
import { isPresent } from '../config/files.ts';
import { configFolder, resolveFrom } from '../config/folders.ts';
import { Failure } from '../contract/failure.ts';
import { parseFrontMatter, splitFrontMatter } from './front-matter.ts';
import { checkName } from './names.ts';
import type { Reader } from './reader.ts';
import type { Skill, WorkspaceOptions } from './types.ts';

const WORKSPACE_FOLDERS = ['.truerun', '.claude', '.agents'];

/** The first skill of a name wins, and the user's come before the workspace's. */
export async function loadSkills(options: WorkspaceOptions, reader: Reader): Promise<Skill[]> {
  const skills = new Map<string, Skill>();
  for (const folder of skillFolders(options, reader)) {
    const file = join(folder, 'SKILL.md');
    if (!isPresent(file)) continue;
    await reader.read(file, 'skill', async (text, location) => {
      const skill = await skillFrom(text, basename(folder), location);
      if (skills.has(skill.name)) throw new Error(`there is already a skill named ${skill.name}; rename one`);
      skills.set(skill.name, skill);
    });
  }

  const unknown = options.skills?.find((name) => !skills.has(name));
  if (unknown !== undefined) {
    const known = [...skills.keys()].sort().join(', ');
    const fix = known ? `Choose from: ${known}.` : 'Add it as .truerun/skills/NAME/SKILL.md.';
    throw new Failure('invalid_input', [`There is no skill named "${unknown}".`, fix, ...reader.warnings].join(' '));
  }
  const allowed = options.skills ?? options.config.skills?.allow;
  return [...skills.values()].filter(({ name }) => allowed?.includes(name) ?? true);
}

function skillFolders({ dir, env, config, isolated }: WorkspaceOptions, reader: Reader): string[] {
  const under = (root: string | undefined): string[] =>
    root && isPresent(root) ? ['skill', 'skills'].flatMap((name) => reader.list(join(root, name))) : [];
  const named = (config.skills?.paths ?? []).flatMap((entry) => {
    const folder = resolveFrom(dir, entry, env);
    if (!isPresent(folder)) reader.warn(entry, 'is in "skills.paths" but does not exist. Correct or remove it');
    return [folder, ...reader.list(folder)];
  });
  const given = isolated ? [] : WORKSPACE_FOLDERS.flatMap((name) => under(join(dir, name)));
  return [...under(configFolder(env)), ...named, ...given];
}

async function skillFrom(text: string, folderName: string, location: string): Promise<Skill> {
  const { name = folderName, description, ...rest } = await parseFrontMatter(splitFrontMatter(text).yaml);
  if (typeof description !== 'string') throw new Error('its front matter needs a description that says when to use it');
  const version = rest.version ?? (rest.metadata as { version?: unknown } | undefined)?.version;
  return {
    name: checkName(name),
    description: description.trim(),
    version: typeof version === 'string' ? version : null,
    location,
  };
}
