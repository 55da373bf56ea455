// What the user's hooks can do to a tool call. They can narrow the rules' decision, and never lift a denial.
import type { ToolFacts } from '../../core/facts.ts';
import type { Scope } from '../../core/scope.ts';
import type { Decision } from '../../permissions/policy.ts';
import type { Tool, ToolResult } from '../../tools/tool.ts';
import { isObject } from '../../util/json.ts';
import type { HookedCall, ToolVerdict } from '../hooks.ts';
import type { AgentContext } from './context.ts';
import { giveUpTool } from './give-up.ts';

/** Asks the hooks about the call in this span. If they give other arguments, the span has those from then on. */
export async function askHooks(
  span: Scope<ToolFacts>,
  context: AgentContext,
  tool: Tool,
): Promise<ToolVerdict | undefined> {
  const call = describeCall(span, context, tool);
  const verdict = call && (await context.run.hooks!.beforeTool(call));
  for (const note of verdict?.notes ?? []) context.inbox.note(note);
  if (verdict?.input) {
    span.facts.input = verdict.input;
    span.capture('arguments', () => verdict.input);
  }
  return verdict;
}

/** A hook's `allow` only answers a question that a person would have been asked. With nobody there, `ask` is a denial. */
export function applyVerdict(decision: Decision, verdict: ToolVerdict | undefined, canAsk: boolean): Decision {
  if (!verdict?.decision) return decision;
  if (verdict.decision === 'deny') return { ...decision, action: 'deny', fix: verdict.reason };
  if (decision.action === 'deny') return decision;
  if (verdict.decision === 'ask') return { ...decision, action: 'ask', fix: verdict.reason };
  return canAsk ? { ...decision, action: 'allow' } : decision;
}

export async function reportToHooks(
  span: Scope<ToolFacts>,
  context: AgentContext,
  tool: Tool,
  result: ToolResult,
): Promise<void> {
  const call = describeCall(span, context, tool);
  if (!call || tool.succeeded?.(result.metadata ?? {}) === false) return;
  for (const note of await context.run.hooks!.afterTool(call, result)) context.inbox.note(note);
}

/** Undefined if there are no hooks, or for the two tools that only end the run. */
function describeCall(
  span: Scope<ToolFacts>,
  { run, session, agent }: AgentContext,
  tool: Tool,
): HookedCall | undefined {
  const { input } = span.facts;
  if (!run.hooks || tool === giveUpTool || tool === run.result?.tool || !isObject(input)) return undefined;
  return { span, session, agent: agent.name, tool, input };
}
