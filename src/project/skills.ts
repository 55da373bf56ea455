import { basename, dirname, join } from 'node:path';
import { isOn } from '../options/config/variables.ts';
import { Failure } from '../protocol/failure.ts';
import { resolveFrom } from '../util/env.ts';
import { isPresent } from '../util/files.ts';
import { isObject } from '../util/json.ts';
import { isInside, realPath } from '../util/paths.ts';
import type { Origin } from './folders.ts';
import { checkName, indexByName } from './names.ts';
import type { DocumentReader } from './reader.ts';
import type { Command, Skill, ProjectOptions } from './types.ts';

/** Claude Code acts on these keys of a skill, and truerun does not. */
const UNSUPPORTED = /^(allowed-tools|model|context|agent|effort|hooks|paths)$/;

/** A skill as the command that loads it. */
export type SkillCommand = Command & { skill: Skill };

/** The first skill of a name wins, and the user's come before the workspace's. `skills` are those for the model. */
export async function loadSkills(
  options: ProjectOptions,
  reader: DocumentReader,
  origins: Origin[],
): Promise<{ skills: Skill[]; skillCommands: SkillCommand[] }> {
  const skills: Skill[] = [];
  const skillCommands: SkillCommand[] = [];
  const taken = new Set<string>();
  for (const { folder, isUsers: trusted, needs, rules } of listSkillFolders(options, reader, origins)) {
    const file = join(folder, 'SKILL.md');
    const add = async (text: string, location: string): Promise<void> => {
      // The model may read all of a skill's folder, so a link above the workspace must not pass another folder off as one.
      const isOpenedByLink = rules && location !== file && !isInside(options.dir, location) && !options.mayRead(file);
      if (isOpenedByLink && !/\/skills?\//.test(location.slice(rules.dir.length))) {
        throw new Error(`it leads through a link to ${location}, which is in no skills folder`);
      }
      const { skill, body, userOnly, unused } = await parseSkill(text, basename(folder), location);
      const { name, description } = skill;
      if (taken.has(name)) throw new Error(`there is already a skill named ${name}; rename one`);
      taken.add(name);
      for (const key of unused) reader.noteUnused(file, key);
      skillCommands.push({ name, description, template: body, trusted, skill, needs });
      if (!userOnly) skills.push(skill);
    };
    const problem = await reader.read(file, 'skill', add, { rules });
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
    const known = [...indexByName(skills).keys()].join(', ');
    const fix = known ? `Choose from: ${known}.` : 'Add it as .truerun/skills/NAME/SKILL.md.';
    throw new Failure('invalid_input', [`There is no skill named "${name}".`, fix, ...reader.warnings].join(' '));
  }
  const allowed = options.skills ?? options.config.skills?.allow;
  const leftOut = new Set(skills.filter(({ name }) => allowed && !allowed.includes(name)));
  return {
    skills: skills.filter((skill) => !leftOut.has(skill)),
    skillCommands: skillCommands.filter(({ skill }) => !leftOut.has(skill)),
  };
}

/** Each skill's own folder, which may lie in a folder for its category. */
function listSkillFolders(options: ProjectOptions, reader: DocumentReader, origins: Origin[]): Origin[] {
  const { dir, env, config, base, trustWorkspace } = options;
  const isSkill = (folder: string): boolean => isPresent(join(folder, 'SKILL.md'));
  const findSkills = (origin: Origin): Origin[] =>
    ['skill', 'skills']
      .flatMap((name) => reader.find(join(origin.folder, name), isSkill, origin))
      .map((folder) => ({ ...origin, folder }));
  const named = (config.skills?.paths ?? []).flatMap((entry) => {
    const path = resolveFrom(dir, entry, env);
    if (base && [path, realPath(dir, path)].some((name) => isInside(base.root, name))) return [];
    if (!isPresent(path)) reader.warn(entry, 'is in "skills.paths" but does not exist. Correct or remove it');
    const needs = trustWorkspace ? undefined : '--trust-workspace';
    const folders = [...(isSkill(path) ? [path] : []), ...reader.find(path, isSkill)];
    return folders.map((folder) => ({ folder, isUsers: false, isClaudes: false, needs }));
  });
  const isOff = ['EXTERNAL_SKILLS', 'CLAUDE_CODE_SKILLS'].some((name) => isOn(env[`TRUERUN_DISABLE_${name}`]));
  const isOurs = ({ isUsers, isClaudes }: Origin): boolean => isUsers && !isClaudes;
  const others = origins.filter((origin) => !isOurs(origin) && (!isOff || basename(origin.folder) === '.truerun'));
  return [...origins.filter(isOurs).flatMap(findSkills), ...named, ...others.flatMap(findSkills)];
}

async function parseSkill(
  text: string,
  folderName: string,
  location: string,
): Promise<{ skill: Skill; body: string; userOnly: boolean; unused: string[] }> {
  const { parseBoolean, parseFrontMatter, splitFrontMatter } = await import('./front-matter.ts');
  const { yaml, body } = splitFrontMatter(text);
  const { name = folderName, description, ...rest } = await parseFrontMatter(yaml);
  if (typeof description !== 'string') throw new Error('its front matter needs a description that says when to use it');
  const forbidden = [rest['disallowed-tools'] ?? []].flat().map(String);
  if (forbidden.length > 0) {
    const { findPermission, splitToolList } = await import('../permissions/tool-limits.ts');
    if (splitToolList(forbidden).some((entry) => findPermission(entry.split('(')[0]!) ?? entry.startsWith('mcp__'))) {
      throw new Error("a skill's disallowed-tools cannot be enforced; make it a command or an agent");
    }
  }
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
  return { skill, body, userOnly, unused: Object.keys(rest).filter((key) => UNSUPPORTED.test(key)) };
}

/** What the model is told before a skill's text. */
export function describeSkillFolder({ location }: Skill): string {
  return `Paths in this skill start from its folder, ${dirname(location)}`;
}
