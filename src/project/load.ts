// Gives a run its project. The code that reads instructions, agents, commands and skills loads only if there may be any.
import { dirname, join } from 'node:path';
import { ignoredVariables } from '../options/config/variables.ts';
import { configFolder } from '../util/env.ts';
import { isPresent } from '../util/files.ts';
import { isInside } from '../util/paths.ts';
import { builtInAgents, builtInCommands } from './built-in.ts';
import { CONFIG_FILES, findUserClaudeFolder, listFoldersFromRoot, OTHER_CONFIG_FILES } from './folders.ts';
import type { InstructionReader } from './instructions.ts';
import { indexByName } from './names.ts';
import type { Project, ProjectOptions } from './types.ts';

const INSTRUCTION_NAMES = ['AGENTS.md', 'AGENTS.override.md', 'CLAUDE.md', 'CLAUDE.local.md', '.claude'];
const OTHER_NAMES = ['.truerun', '.agents', '.opencode', '.aictrl', '.codex', ...CONFIG_FILES, ...OTHER_CONFIG_FILES];

export async function loadProject(options: ProjectOptions): Promise<Project> {
  if (mayHaveFiles(options)) return (await import('./load-files.ts')).loadProjectFiles(options);
  const { dir, env, isolated } = options;
  let reader: Promise<InstructionReader> | undefined;
  const createReader = async (): Promise<InstructionReader> => {
    const [{ InstructionReader }, { DocumentReader }] = await Promise.all([
      import('./instructions.ts'),
      import('./reader.ts'),
    ]);
    return new InstructionReader(options, new DocumentReader(options, project));
  };
  const project: Project = {
    instructions: [],
    async findInstructions(path) {
      const folders = !isolated && path !== dir && isInside(dir, path) ? listFoldersFromRoot(dirname(path), dir) : [];
      return holdAny(folders.slice(1), INSTRUCTION_NAMES) ? (await (reader ??= createReader())).readForFile(path) : [];
    },
    agents: indexByName(builtInAgents),
    commands: indexByName(builtInCommands),
    skills: new Map(),
    skipped: { agent: new Map(), command: new Map() },
    warnings: ignoredVariables(env),
    unused: [],
  };
  return project;
}

function mayHaveFiles({ dir, env, config, skills, base }: ProjectOptions): boolean {
  const own = configFolder(env);
  const isNamed = [config.agent, config.command, config.instructions, config.skills, skills, base].some(Boolean);
  if (isNamed || (own && isPresent(own)) || findUserClaudeFolder(env, dir)) return true;
  return holdAny(listFoldersFromRoot(dir), [...INSTRUCTION_NAMES, ...OTHER_NAMES]);
}

function holdAny(folders: string[], names: string[]): boolean {
  return folders.some((folder) => names.some((name) => isPresent(join(folder, name))));
}
