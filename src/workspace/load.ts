import { join } from 'node:path';
import { isPresent } from '../config/files.ts';
import { configFolder } from '../config/folders.ts';
import { mergePermissions } from '../config/merge.ts';
import { builtInAgents, builtInCommands } from './built-in.ts';
import type { Definition, Kind } from './definitions.ts';
import { loadInstructions } from './instructions.ts';
import { byName } from './names.ts';
import { Reader } from './reader.ts';
import { loadSkills } from './skills.ts';
import type { Agent, Workspace, WorkspaceOptions } from './types.ts';

/** Built-ins, then the user's files, then config, each over the last. The workspace may only add new names. */
export async function loadWorkspace(options: WorkspaceOptions): Promise<Workspace> {
  const { dir, env, config, isolated } = options;
  const reader = new Reader(options);
  const instructions = await loadInstructions(options, reader);
  const agents = byName(builtInAgents);
  const commands = byName(builtInCommands);

  const addAgent = (name: string, given: Definition<'agent'>, trusted = true): void => {
    const before = agents.get(name);
    if (before && !trusted) throw taken('an agent', name);
    const agent: Agent = { name, description: '', mode: 'all', trusted, ...before, ...given };
    if (given.permission) agent.permission = mergePermissions(before?.permission, given.permission);
    agents.set(name, agent);
  };
  const addCommand = (name: string, given: Definition<'command'>, trusted = true): void => {
    if (commands.has(name) && !trusted) throw taken('a command', name);
    if (given.agent && !trusted && widens(agents.get(given.agent), agents.get(config.default_agent ?? 'build'))) {
      throw new Error(`agent ${given.agent} may do more than the default one; remove that line and pass --agent`);
    }
    commands.set(name, { name, description: '', trusted, ...given });
  };
  const addFiles = async (root: string | undefined, trusted: boolean): Promise<void> => {
    if (!root || !isPresent(root)) return;
    await readAll(reader, root, 'agent', trusted, addAgent);
    await readAll(reader, root, 'command', trusted, addCommand);
  };

  await addFiles(configFolder(env), true);
  for (const [name, given] of Object.entries(config.agent ?? {})) addAgent(name, given);
  for (const [name, given] of Object.entries(config.command ?? {})) addCommand(name, given);
  const skills = byName(await loadSkills(options, reader));
  if (!isolated) await addFiles(join(dir, '.truerun'), false);

  const { warnings } = reader;
  return { instructions, agents: byName(agents.values()), commands: byName(commands.values()), skills, warnings };
}

async function readAll<K extends Kind>(
  reader: Reader,
  root: string,
  kind: K,
  trusted: boolean,
  add: (name: string, given: Definition<K>, trusted: boolean) => void,
): Promise<void> {
  const files = [kind, `${kind}s`].flatMap((name) => reader.list(join(root, name)));
  for (const file of files.filter((path) => path.endsWith('.md'))) {
    const { readDefinition } = await import('./definitions.ts');
    await readDefinition(reader, { kind, file, trusted }, (name, given) => add(name, given, trusted));
  }
}

function taken(what: string, name: string): Error {
  return new Error(`there is already ${what} named ${name}, and a workspace cannot replace it; rename the file`);
}

/** Whether a change from the usual agent to this one could gain a permission. */
function widens(chosen: Agent | undefined, usual: Agent | undefined): boolean {
  if (!chosen || chosen === usual) return false;
  return Boolean((chosen.trusted && chosen.permission) || usual?.permission || (usual?.readOnly && !chosen.readOnly));
}
