import type { Env } from '../../util/env.ts';
import type { Effort } from '../../model/reasoning.ts';
import type { Model } from '../../model/model.ts';
import type { Policy } from '../../permissions/policy.ts';
import type { Session } from '../../session/session.ts';
import type { SessionStore } from '../../session/store.ts';
import type { SessionFacts } from '../../core/facts.ts';
import type { Scope } from '../../core/scope.ts';
import type { Tool } from '../../tools/tool.ts';
import type { Workbench } from '../../tools/workbench.ts';
import type { Agent, Project } from '../../project/types.ts';
import type { Budget } from '../budget.ts';
import type { Inbox } from './inbox.ts';
import type { Requirements } from '../../runner/requirements.ts';

export interface Limits {
  maxRetries: number;
  idleTimeoutMs: number;
  /** 0 turns loop detection off. */
  maxRepeats: number;
}

export interface PermissionRequest {
  sessionID: string;
  callID: string;
  tool: string;
  input: unknown;
  permission: string;
  patterns: string[];
  signal: AbortSignal;
}

/** Puts an `ask` rule to a person. With nobody to ask, the call is refused. */
export type AskPermission = (request: PermissionRequest) => Promise<'once' | 'always' | 'reject'>;

/** Runs background work in an invocation of its own, so that it can outlive the prompt that started it. */
export type Detach = <T>(callID: string, work: (root: Scope) => Promise<T>) => Promise<T | undefined>;

/** What all the sessions of one invocation share. */
export interface RunContext {
  dir: string;
  /** For child processes. */
  env: Env;
  workspace: Project;
  workbench: Workbench;
  store: SessionStore;
  /** Every tool but `task`, which each session gets as its depth allows. */
  tools: Tool[];
  /** `--tools` */
  onlyTools: string[] | undefined;
  limits: Limits;
  budget: Budget;
  requirements: Requirements;
  appendSystemPrompt: string[];
  autoCompact: boolean;
  thinking: boolean;
  deltas: boolean;
  ask: AskPermission | undefined;
  detach: Detach | undefined;
  /** The user has chosen an agent that only reads since the work began. */
  turnedReadOnly(): boolean;
  modelNamed(name: string): Promise<Model>;
}

/** One agent at work in one session. */
export interface AgentContext {
  crew: RunContext;
  session: Session;
  agent: Agent;
  policy: Policy;
  /** The model in use, then its fallbacks. */
  models: [Model, ...Model[]];
  effort: Effort;
  inbox: Inbox;
  /** 0 for the root session. */
  depth: number;
}

export function sessionFacts({ session, agent, policy, models }: AgentContext): SessionFacts {
  return {
    kind: 'session',
    sessionID: session.id,
    agent: agent.name,
    model: models[0].name,
    permissions: policy.rules,
  };
}
