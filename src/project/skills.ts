import { basename, dirname, join } from 'node:path';
import { isOn } from '../options/config/variables.ts';
import { Failure } from '../protocol/failure.ts';
import { configFolder, resolveFrom } from '../util/env.ts';
import { isPresent } from '../util/files.ts';
import { isObject } from '../util/json.ts';
import { byName, checkName } from './names.ts';
import type { DocumentReader } from './reader.ts';
import type { Command, Skill, ProjectOptions } from './types.ts';

/** A skill that only the user may load, as the command that loads it. */
export type SkillCommand = Command & { skill: Skill };

/** The first skill of a name wins, and the user's come before the workspace's. `skills` are those for the model. */
export async function loadSkills(
  options: ProjectOptions,
  reader: DocumentReader,
): Promise<{ skills: Skill[]; skillCommands: SkillCommand[] }> {
  const skills: Skill[] = [];
  const skillCommands: SkillCommand[] = [];
  const taken = new Set<string>();
  for (const { folder, trusted } of skillFolders(options, reader)) {
    const file = join(folder, 'SKILL.md');
    if (!isPresent(file)) continue;
    const problem = await reader.read(file, 'skill', async (text, location) => {
      const { skill, body, userOnly } = await parseSkill(text, basename(folder), location);
      const { name, description } = skill;
      if (taken.has(name)) throw new Error(`there is already a skill named ${name}; rename one`);
      taken.add(name);
      if (userOnly) skillCommands.push({ name, description, template: body, trusted, skill });
      else skills.push(skill);
    });
    // The workspace must not take the place of a broken skill of the user's.
    if (problem && trusted) taken.add(basename(folder));
  }

  for (const name of options.skills ?? []) {
    if (skills.some((skill) => skill.name === name)) continue;
    const userOnly = skillCommands.find((command) => command.name === name);
    if (userOnly) {
      reader.warn(userOnly.skill.location, `is never offered to the model. Load it with --command ${name}`);
      continue;
    }
    const known = [...byName(skills).keys()].join(', ');
    const fix = known ? `Choose from: ${known}.` : 'Add it as .truerun/skills/NAME/SKILL.md.';
    throw new Failure('invalid_input', [`There is no skill named "${name}".`, fix, ...reader.warnings].join(' '));
  }
  const allowed = options.skills ?? options.config.skills?.allow;
  return { skills: skills.filter(({ name }) => allowed?.includes(name) ?? true), skillCommands };
}

function skillFolders(options: ProjectOptions, reader: DocumentReader): { folder: string; trusted: boolean }[] {
  const { dir, env, config, isolated } = options;
  const under = (root: string | undefined): string[] =>
    root && isPresent(root) ? ['skill', 'skills'].flatMap((name) => reader.list(join(root, name))) : [];
  const named = (config.skills?.paths ?? []).flatMap((entry) => {
    const folder = resolveFrom(dir, entry, env);
    if (!isPresent(folder)) reader.warn(entry, 'is in "skills.paths" but does not exist. Correct or remove it');
    return [folder, ...reader.list(folder)];
  });
  const switches = ['EXTERNAL_SKILLS', 'CLAUDE_CODE_SKILLS', 'CLAUDE_CODE'];
  const others = switches.some((name) => isOn(env[`TRUERUN_DISABLE_${name}`])) ? [] : ['.claude', '.agents'];
  const given = isolated ? [] : ['.truerun', ...others].flatMap((name) => under(join(dir, name)));
  return [
    ...under(configFolder(env)).map((folder) => ({ folder, trusted: true })),
    ...[...named, ...given].map((folder) => ({ folder, trusted: false })),
  ];
}

async function parseSkill(
  text: string,
  folderName: string,
  location: string,
): Promise<{ skill: Skill; body: string; userOnly: boolean }> {
  const { parseBoolean, parseFrontMatter, splitFrontMatter } = await import('./front-matter.ts');
  const { yaml, body } = splitFrontMatter(text);
  const { name = folderName, description, ...rest } = await parseFrontMatter(yaml);
  if (typeof description !== 'string') throw new Error('its front matter needs a description that says when to use it');
  const metadata = isObject(rest.metadata) ? rest.metadata : {};
  const version = rest.version ?? metadata.version;
  // However the key is spelt, only a clear "false" leaves the skill to the model.
  const userOnly = [...Object.entries(rest), ...Object.entries(metadata)].some(
    ([key, value]) => /^disable.?model.?invocation$/i.test(key) && parseBoolean(value) !== false,
  );
  const skill = {
    name: checkName(name),
    description: description.trim(),
    version: typeof version === 'string' ? version : null,
    location,
  };
  return { skill, body, userOnly };
}

/** What the model is told before a skill's text. */
export function describeSkillFolder({ location }: Skill): string {
  return `Paths in this skill start from its folder, ${dirname(location)}`;
}
