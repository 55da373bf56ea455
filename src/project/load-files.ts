import { basename, join, relative } from 'node:path';
import { ignoredVariables } from '../options/config/variables.ts';
import { Failure } from '../protocol/failure.ts';
import { configFolder } from '../util/env.ts';
import { errorMessage } from '../util/errors.ts';
import { isPresent } from '../util/files.ts';
import { realPath } from '../util/paths.ts';
import { builtInAgents, builtInCommands } from './built-in.ts';
import type { Definition, DefinitionKind } from './definitions.ts';
import { CONFIG_FILES, listOtherOrigins, type Origin, OTHER_CONFIG_FILES } from './folders.ts';
import { InstructionReader } from './instructions.ts';
import { checkName, indexByName } from './names.ts';
import { DocumentReader, isMarkdown } from './reader.ts';
import { DefinitionRegistry } from './registry.ts';
import { loadSkills } from './skills.ts';
import type { Project, ProjectOptions } from './types.ts';

const KINDS = ['agent', 'command'] as const;
/** What other agents read in a workspace and truerun does not, with what to do about it. */
const UNREAD: Record<string, string[]> = {
  'all of it (link or move it into .truerun)': ['.opencode', '.aictrl'].flatMap((folder) =>
    ['agent', 'command', 'skill'].flatMap((kind) => [`${folder}/${kind}`, `${folder}/${kind}s`]),
  ),
  'all of it': ['.codex/config.toml', '.codex/rules', '.claude/output-styles'],
};
const OTHER_FORMAT = /^([^.]+)(\.md)?\.(markdown|mdx|txt|ya?ml|jsonc?|toml)$/i;

/** Built-ins, then the user's files, then config, each over the last. Other files may only add new names. */
export async function loadProjectFiles(options: ProjectOptions): Promise<Project> {
  const { env, config, isolated } = options;
  const reader = new DocumentReader(options);
  const registry = new DefinitionRegistry(config.default_agent ?? 'build');
  const skipped: Project['skipped'] = { agent: new Map(), command: new Map() };

  const addFile = async (file: string, kind: DefinitionKind, origin: Origin): Promise<void> => {
    const { parseDefinition } = await import('./definitions.ts');
    const { folder, isUsers, isClaudes, needs, rules } = origin;
    // In ~/.claude an agent's own rules only narrow, since that folder gives no permissions.
    const trusted = isUsers && !(isClaudes && kind === 'agent');
    const path = isClaudes && kind === 'command' ? relative(join(folder, 'commands'), file) : basename(file);
    let name = path.slice(0, -'.md'.length).replaceAll('/', ':');
    const noteUnused = (what: string): void => reader.noteUnused(file, what);
    const add = async (text: string): Promise<void> => {
      const parsed = await parseDefinition(text, { kind, trusted, isClaudes, options, noteUnused });
      if (!parsed) return noteUnused('all of it (it has no front matter)');
      name = checkName(isClaudes && kind === 'agent' ? (parsed.name ?? name) : name);
      if (isClaudes && registry.has(kind, name)) {
        const longer = `${isUsers ? 'user' : 'project'}:${name}`;
        noteUnused(`the name ${name} (it is taken, so this ${kind} is ${longer})`);
        name = longer;
      }
      if (kind === 'command')
        registry.addCommand(name, { ...(parsed.given as Definition<'command'>), ...parsed.extras, needs }, trusted);
      else await registry.addAgent(name, parsed.given, trusted, (problem) => reader.warn(file, problem));
    };
    const problem = await reader.read(file, `${kind} ${name}`, add, { rules, required: isUsers && !isClaudes });
    if (problem) skipped[kind].set(name, problem);
  };
  const addFiles = async (origins: Origin[]): Promise<void> => {
    for (const kind of KINDS) {
      for (const origin of origins)
        for (const file of listDefinitions(reader, origin, kind)) await addFile(file, kind, origin);
    }
  };

  const own = configFolder(env);
  const users = own && isPresent(own) ? [{ folder: own, isUsers: true, isClaudes: false }] : [];
  await addFiles(users);
  for (const [name, given] of Object.entries(config.agent ?? {})) {
    const place = `agent.${name} in config`;
    await registry
      .addAgent(name, given, true, (problem) => reader.warnings.push(`${place} ${problem}.`))
      .catch((error: unknown) => {
        throw new Failure('invalid_input', `Cannot use ${place}: ${errorMessage(error)}.`);
      });
  }
  for (const [name, given] of Object.entries(config.command ?? {})) registry.addCommand(name, given, true);
  const instructionReader = new InstructionReader(options, reader);
  const instructions = await instructionReader.readForPrompt();
  const others = listOtherOrigins(options);
  const { skills, skillCommands } = await loadSkills(options, reader, [...users, ...others]);
  for (const command of skillCommands.filter(({ skill }) => !skills.includes(skill))) {
    if (!registry.commands.has(command.name)) registry.commands.set(command.name, command);
    else
      reader.warn(command.skill.location, `was skipped: there is already a command named ${command.name}; rename one`);
  }
  await addFiles(others.filter(({ folder }) => basename(folder) !== '.agents'));
  // A skill that the model can load anyway gives way to a command of its name, even a broken one.
  for (const command of skillCommands) {
    const isTaken = registry.commands.has(command.name) || skipped.command.has(command.name);
    if (!isTaken) registry.commands.set(command.name, command);
  }
  if (!isolated) noteUnreadFiles(options, reader);

  reader.warnings.unshift(...ignoredVariables(env));
  return {
    instructions,
    findInstructions: (path) => instructionReader.readForFile(path),
    agents: indexByName(registry.enabledAgents()),
    commands: indexByName(registry.commands.values()),
    skills: indexByName(skills),
    skipped,
    warnings: reader.warnings,
    unused: reader.unused,
  };
}

function listDefinitions(reader: DocumentReader, origin: Origin, kind: DefinitionKind): string[] {
  const { folder, isUsers, isClaudes, rules } = origin;
  if (isClaudes) return reader.find(join(folder, `${kind}s`), isMarkdown, { rules });
  const files = [kind, `${kind}s`].flatMap((name) => reader.list(join(folder, name), { rules, required: isUsers }));
  const builtIn = kind === 'agent' ? builtInAgents : builtInCommands;
  for (const file of isUsers ? files : []) {
    const name = OTHER_FORMAT.exec(basename(file))?.[1];
    if (!builtIn.some((definition) => definition.name === name)) continue;
    throw new Failure('invalid_input', `Cannot use ${file}: write it as Markdown with front matter, in ${name}.md.`);
  }
  return files.filter(isMarkdown);
}

function noteUnreadFiles({ dir, config, named }: ProjectOptions, reader: DocumentReader): void {
  const isUnread = (name: string): boolean => isPresent(join(dir, name)) && realPath(dir, name) !== named;
  const unread = Object.keys(config).length === 0 && CONFIG_FILES.find(isUnread);
  if (unread) reader.warn(unread, 'is not read unless you name it. If you trust it, pass it to --config');
  for (const name of OTHER_CONFIG_FILES.filter(isUnread))
    reader.noteUnused(name, 'all of it (only with --config naming it)');
  for (const [what, names] of Object.entries(UNREAD)) {
    // One that .truerun links to has been read.
    const isLinked = (name: string): boolean =>
      realPath(dir, name) === realPath(dir, name.replace(/^[^/]+/, '.truerun'));
    for (const name of names) if (isUnread(name) && !isLinked(name)) reader.noteUnused(name, what);
  }
}
