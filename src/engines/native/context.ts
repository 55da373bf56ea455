// What the native agent works with: the parts that a whole run shares, and the parts that belong to one session.
import type { SessionFacts } from '../../core/facts.ts';
import type { Scope } from '../../core/scope.ts';
import type { Environment } from '../../environment/environment.ts';
import type { Effort, Model } from '../../model/model.ts';
import type { Config } from '../../options/config/schema.ts';
import type { RunSpec } from '../../options/spec.ts';
import type { Policy } from '../../permissions/policy.ts';
import type { Agent, Project } from '../../project/types.ts';
import type { Session } from '../../session/session.ts';
import type { SessionStore } from '../../session/store.ts';
import type { Tool } from '../../tools/tool.ts';
import type { Budget } from '../budget.ts';
import type { AgentHooks } from '../hooks.ts';
import type { Inbox } from './inbox.ts';
import type { StructuredResult } from './structured-result.ts';

/** A tool call that a rule says to ask about. */
export interface PermissionRequest {
  sessionID: string;
  callID: string;
  tool: string;
  input: unknown;
  permission: string;
  patterns: string[];
  signal: AbortSignal;
}

/** Asks a person whether a call may run. In a run that has no such function, the call is refused. */
export type AskPermission = (request: PermissionRequest) => Promise<'once' | 'always' | 'reject' | 'expired'>;

/** Runs background work in an invocation of its own, so that it can outlive the prompt that started it. */
export type Detach = <T>(callID: string, work: (root: Scope) => Promise<T>) => Promise<T | undefined>;

/** What the root session and all its children share. */
export interface RunContext {
  spec: RunSpec;
  config: Config;
  project: Project;
  environment: Environment;
  store: SessionStore;
  /** As they were when the prompt began. */
  tools: Tool[];
  /** The tools as they are now. It is the same array until an MCP server changes its own. */
  refreshTools(scope: Scope): Promise<Tool[]>;
  editJournal: string | undefined;
  budget: Budget;
  /** Under an output schema, the root session answers through this. */
  result: StructuredResult | undefined;
  /** Says why a file tool may not write a real path, although the rules allow it. */
  refuseEdit: ((path: string) => string | undefined) | undefined;
  ask: AskPermission | undefined;
  /** Rules in the form of `--deny`. No answer can allow a call that they match, so nobody is asked. */
  neverAsk: readonly string[] | undefined;
  detach: Detach | undefined;
  hooks: AgentHooks | undefined;
  /** Whether the user has switched to an agent that only reads since the work began. */
  turnedReadOnly(): boolean;
  resolveModel(name: string): Promise<Model>;
}

/** What one agent works with in one session. */
export interface AgentContext {
  run: RunContext;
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

/** What a session's span says about it. */
export function sessionFacts({ session, agent, policy, models }: AgentContext): SessionFacts {
  return {
    kind: 'session',
    sessionID: session.id,
    agent: agent.name,
    model: models[0].name,
    permissions: policy.rules,
  };
}
