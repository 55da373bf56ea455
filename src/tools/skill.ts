import { realpathSync } from 'node:fs';
import { dirname } from 'node:path';
import { z } from 'zod';
import type { Skill } from '../project/types.ts';
import { Failure } from '../protocol/failure.ts';
import { decodeDocument } from '../util/files.ts';
import { isInside } from '../util/paths.ts';
import { readRealFile } from '../util/real-files.ts';
import { defineTool, type Tool } from './tool.ts';

/** Every request carries the list, so a description is held to the length that the Agent Skills format allows. */
const MAX_DESCRIPTION_CHARACTERS = 1024;

export const skill: Tool = defineTool({
  name: 'skill',
  description: 'Loads the instructions for one kind of task. When a skill fits the task, load it first.',
  listing: ({ skills }) =>
    [...skills.values()].map(({ name, description }) => `- ${name}: ${shortenDescription(description)}`),
  input: z.object({ name: z.string() }),
  permission: 'skill',
  kind: 'read',
  subject: 'name',
  sideEffects: false,
  parallel: true,
  access: ({ name }) => [{ permission: 'skill', patterns: [name] }],
  async run({ name }, context) {
    const { skills } = context.project;
    const found = skills.get(name);
    if (!found) {
      const known = [...skills.keys()].join(', ');
      throw new Failure('tool_invalid_input', `There is no skill named "${name}". Choose from: ${known}.`);
    }
    const { location } = found;
    if (realpathSync.native(location) !== location) throw new Error(`${location} became a link during this run.`);
    const { splitFrontMatter } = await import('../project/front-matter.ts');
    const { MAX_DOCUMENT_BYTES } = await import('../project/reader.ts');
    const { describeSkillFolder } = await import('../project/skills.ts');
    const { body } = splitFrontMatter(decodeDocument(readRealFile(location, MAX_DOCUMENT_BYTES)));
    context.emit({ type: 'skill_loaded', name, location });
    return { output: `${describeSkillFolder(found)}\n\n${body}` };
  },
});

/** The innermost skill whose folder holds this file. */
export function findSkillHolding(skills: Map<string, Skill>, realPath: string): Skill | undefined {
  const holders = [...skills.values()].filter(({ location }) => isInside(dirname(location), realPath));
  return holders.sort((a, b) => dirname(b.location).length - dirname(a.location).length)[0];
}

function shortenDescription(description: string): string {
  const line = description.replace(/\s+/g, ' ');
  return line.length > MAX_DESCRIPTION_CHARACTERS
    ? `${line.slice(0, MAX_DESCRIPTION_CHARACTERS).toWellFormed()}…`
    : line;
}
