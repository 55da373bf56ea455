// Which agent and model answer a prompt.
import type { ModelChoice } from '../options/spec.ts';
import type { Agent } from '../project/types.ts';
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
