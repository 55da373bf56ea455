// Which agent and model answer a prompt.
import type { ModelChoice } from '../options/spec.ts';
import type { Agent, Project } from '../project/types.ts';
import { Failure } from '../protocol/failure.ts';
import type { Setup } from './setup.ts';

/** What the user, or the command that they ran, has chosen. What is left out falls to config and the stored session. */
export interface Selection {
  agent?: string | undefined;
  model?: ModelChoice | undefined;
}

/** The model that the selection, the agent, the environment or config names, in that order. */
export function findNamedModel({ env, config }: Setup, { model }: Selection, agent: Agent): ModelChoice | undefined {
  return model ?? agent.model ?? (env.TRUERUN_MODEL || undefined) ?? config.model;
}

/** Looks up an agent or a command. A wrong name is an error, never a silent fallback. */
export function findByName<T>(project: Project, kind: 'agent' | 'command', name: string, known: Map<string, T>): T {
  const found = known.get(name);
  if (found) return found;
  const missing = `There is no ${kind} "${name}". Use one of ${[...known.keys()].join(', ')}.`;
  throw new Failure('invalid_input', project.skipped[kind].get(name) ?? missing);
}

/** The agent of this name, or with no name the default one. */
export function findAgent({ project, config }: Setup, name: string | undefined): Agent {
  return findByName(project, 'agent', name ?? config.default_agent ?? 'build', project.agents);
}

/** The name that a session stored, unless that agent is gone. One whose file is broken stays, so that using it fails. */
export function keepStoredAgent({ project }: Setup, name: string | undefined): string | undefined {
  return name !== undefined && (project.agents.has(name) || project.skipped.agent.has(name)) ? name : undefined;
}
