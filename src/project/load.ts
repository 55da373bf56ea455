import { basename, join } from 'node:path';
import { ignoredVariables } from '../options/config/variables.ts';
import { Failure } from '../protocol/failure.ts';
import { configFolder } from '../util/env.ts';
import { errorMessage } from '../util/errors.ts';
import { isPresent } from '../util/files.ts';
import { builtInAgents, builtInCommands } from './built-in.ts';
import type { Definition, DefinitionKind } from './definitions.ts';
import { loadInstructions } from './instructions.ts';
import { byName, checkName } from './names.ts';
import { DocumentReader } from './reader.ts';
import { DefinitionRegistry } from './registry.ts';
import { loadSkills } from './skills.ts';
import type { Project, ProjectOptions } from './types.ts';

/** Where people put a project's config, expecting it to be read. */
const CONFIG_FILES = ['truerun', '.truerun/config', '.truerun/truerun', 'aictrl'].flatMap((name) => [
  `${name}.json`,
  `${name}.jsonc`,
]);
const OTHER_FORMAT = /^([^.]+)(\.md)?\.(markdown|mdx|txt|ya?ml|jsonc?|toml)$/i;

/** Built-ins, then the user's files, then config, each over the last. The workspace may only add new names. */
export async function loadProject(options: ProjectOptions): Promise<Project> {
  const { dir, env, config, isolated } = options;
  const reader = new DocumentReader(options);
  const registry = new DefinitionRegistry(config.default_agent ?? 'build');
  const skipped: Project['skipped'] = { agent: new Map(), command: new Map() };

  const addFiles = async (root: string | undefined, trusted: boolean): Promise<void> => {
    if (!root || !isPresent(root)) return;
    for (const kind of ['agent', 'command'] as const) {
      for (const file of listDefinitions(reader, root, kind, trusted)) {
        const { parseDefinition } = await import('./definitions.ts');
        const name = basename(file).slice(0, -'.md'.length);
        const warn = (problem: string): void => reader.warn(file, problem);
        const add = async (text: string): Promise<void> => {
          const given = await parseDefinition(text, { kind, trusted }, warn);
          if (kind === 'agent') await registry.addAgent(checkName(name), given, trusted, warn);
          else registry.addCommand(checkName(name), given as Definition<'command'>, trusted);
        };
        const problem = await reader.read(file, `${kind} ${name}`, add, { required: trusted });
        if (problem) skipped[kind].set(name, problem);
      }
    }
  };

  await addFiles(configFolder(env), true);
  for (const [name, given] of Object.entries(config.agent ?? {})) {
    const place = `agent.${name} in config`;
    await registry
      .addAgent(name, given, true, (problem) => reader.warnings.push(`${place} ${problem}.`))
      .catch((error: unknown) => {
        throw new Failure('invalid_input', `Cannot use ${place}: ${errorMessage(error)}.`);
      });
  }
  for (const [name, given] of Object.entries(config.command ?? {})) registry.addCommand(name, given, true);
  const instructions = await loadInstructions(options, reader);
  const { skills, skillCommands } = await loadSkills(options, reader);
  for (const command of skillCommands) {
    if (!registry.commands.has(command.name)) registry.commands.set(command.name, command);
    else
      reader.warn(command.skill.location, `was skipped: there is already a command named ${command.name}; rename one`);
  }
  if (!isolated) await addFiles(join(dir, '.truerun'), false);

  if (!isolated && Object.keys(config).length === 0) {
    const unread = CONFIG_FILES.find((name) => isPresent(join(dir, name)));
    if (unread) reader.warn(unread, 'is not read unless you name it. If you trust it, pass it to --config');
  }
  return {
    instructions,
    agents: byName(registry.enabledAgents()),
    commands: byName(registry.commands.values()),
    skills: byName(skills),
    skipped,
    warnings: [...ignoredVariables(env), ...reader.warnings],
  };
}

/** Names that start with a dot are left out, since editors and macOS put such files beside the real ones. */
function listDefinitions(reader: DocumentReader, root: string, kind: DefinitionKind, trusted: boolean): string[] {
  const files = [kind, `${kind}s`].flatMap((name) => reader.list(join(root, name), { required: trusted }));
  const builtIn = kind === 'agent' ? builtInAgents : builtInCommands;
  for (const file of trusted ? files : []) {
    const name = OTHER_FORMAT.exec(basename(file))?.[1];
    if (!builtIn.some((definition) => definition.name === name)) continue;
    throw new Failure('invalid_input', `Cannot use ${file}: write it as Markdown with front matter, in ${name}.md.`);
  }
  return files.filter((file) => /^[^.].*\.md$/is.test(basename(file)));
}
