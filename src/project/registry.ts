import { mergePermissions } from '../options/config/merge.ts';
import { parseRules } from '../permissions/rules.ts';
import { builtInAgents, builtInCommands } from './built-in.ts';
import type { Definition, DefinitionKind } from './definitions.ts';
import { indexByName } from './names.ts';
import type { Agent, Command } from './types.ts';

/** Collects agents and commands. The user's adjust what is there; the workspace's may only add new names. */
export class DefinitionRegistry {
  readonly commands: Map<string, Command> = indexByName(builtInCommands);
  readonly #agents = indexByName(builtInAgents);
  readonly #disabled = new Set<string>();
  readonly #defaultAgent: string;

  constructor(defaultAgent: string) {
    this.#defaultAgent = defaultAgent;
  }

  enabledAgents(): Agent[] {
    return [...this.#agents.values()].filter(({ name }) => !this.#disabled.has(name));
  }

  has(kind: DefinitionKind, name: string): boolean {
    return (kind === 'agent' ? this.#agents : this.commands).has(name);
  }

  /** It throws, and adds nothing, if a restriction cannot be enforced. */
  async addAgent(
    name: string,
    given: Definition<'agent'>,
    trusted: boolean,
    warn: (problem: string) => void,
  ): Promise<void> {
    const before = this.#agents.get(name);
    if (before && !trusted) throw nameTaken('an agent', name);
    const { tools, disallowedTools, disable, permissionMode, maxSteps, maxTurns, ...fields } = given;
    const agent: Agent = { name, description: '', mode: 'all', trusted, ...before, ...fields };
    if (fields.permission) agent.permission = mergePermissions(before?.permission, fields.permission);
    if (permissionMode === 'plan') agent.readOnly = true;
    const steps = [fields.steps, maxSteps, maxTurns].filter((count) => count !== undefined);
    if (steps.length > 0) agent.steps = Math.min(...steps);

    if (tools !== undefined || disallowedTools !== undefined) {
      const { parseToolLimits } = await import('../permissions/tool-limits.ts');
      // A file's limits and config's both hold.
      agent.limits = [...(before?.limits ?? []), parseToolLimits({ tools, disallowedTools }, warn)];
    }
    // Rules that the policy would refuse are found now, while the file can be named.
    parseRules(agent.permission);

    this.#agents.set(name, agent);
    if (disable) this.#disabled.add(name);
    else if (disable === false) this.#disabled.delete(name);
  }

  addCommand(name: string, given: Definition<'command'> & Partial<Command>, trusted: boolean): void {
    if (this.commands.has(name) && !trusted) throw nameTaken('a command', name);
    if (given.agent && !trusted && widens(this.#agents.get(given.agent), this.#agents.get(this.#defaultAgent))) {
      throw new Error(`agent ${given.agent} may do more than the default one; remove that line and pass --agent`);
    }
    this.commands.set(name, { name, description: '', trusted, ...given });
  }
}

function nameTaken(what: string, name: string): Error {
  return new Error(`there is already ${what} named ${name}, and a workspace cannot replace it; rename the file`);
}

/** Whether a change from the usual agent to this one could gain a permission. */
function widens(chosen: Agent | undefined, usual: Agent | undefined): boolean {
  if (!chosen || chosen === usual) return false;
  const grants = chosen.trusted && parseRules(chosen.permission).some(({ action }) => action !== 'deny');
  return Boolean(grants || usual?.permission || usual?.limits?.flat().length || (usual?.readOnly && !chosen.readOnly));
}
