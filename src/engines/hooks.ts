// What an engine tells the user's hooks, and what they can answer. A hook that ends the run does so by aborting it.
import type { SessionFacts, ToolFacts } from '../core/facts.ts';
import type { Scope } from '../core/scope.ts';
import type { Session } from '../session/session.ts';
import type { Tool, ToolResult } from '../tools/tool.ts';
import type { Answer, Engine } from './engine.ts';

/** A tool call whose arguments are valid, in its own span. */
export interface HookedCall {
  span: Scope<ToolFacts>;
  session: Session;
  /** The name of the agent that made it. */
  agent: string;
  tool: Tool;
  input: Record<string, unknown>;
  /** The tool that the model called, if this is one of the edits and writes that its call amounts to. */
  partOf?: string;
}

/** What the hooks said of a tool call before it runs. */
export interface ToolVerdict {
  /** The strictest that any hook gave. */
  decision?: 'allow' | 'ask' | 'deny' | undefined;
  /** Why the call is denied or asked about, for the model. */
  reason: string;
  /** Arguments to use in place of the model's. They have yet to be checked. */
  input?: Record<string, unknown> | undefined;
  notes: string[];
}

/** Notes are for the model to read before its next turn. */
export interface AgentHooks {
  /** Gives notes, or throws if the user's message may not reach the model. */
  beforePrompt(scope: Scope, prompt: string): Promise<string[]>;
  beforeTool(call: HookedCall): Promise<ToolVerdict>;
  /** Gives notes on a call that succeeded. */
  afterTool(call: HookedCall, result: ToolResult): Promise<string[]>;
  /** Runs a child until it gives an answer that no hook blocks. It throws `check_failed` when the rounds are used up. */
  superviseChild(scope: Scope<SessionFacts>, session: Session, child: Engine): Promise<Answer>;
}
