// What the user's hooks can do to a tool call. They can narrow the rules' decision, and never lift a denial.
import type { ToolFacts } from '../../core/facts.ts';
import type { Scope } from '../../core/scope.ts';
import type { Decision } from '../../permissions/decision.ts';
import type { Tool, ToolResult } from '../../tools/tool.ts';
import { isObject } from '../../util/json.ts';
import type { HookedCall, ToolVerdict } from '../hooks.ts';
import type { AgentContext } from './context.ts';
import { giveUpTool } from './give-up.ts';

const CANNOT_REWRITE = 'A hook wants other arguments for this change, which only works with edit and write. Use those.';

/** Asks the hooks about the call in this span. If they give other arguments, the span has those from then on. */
export async function askHooks(
  span: Scope<ToolFacts>,
  context: AgentContext,
  tool: Tool,
): Promise<ToolVerdict | undefined> {
  const verdicts: ToolVerdict[] = [];
  for (const call of await describeCalls(span, context, tool)) {
    const verdict = await context.run.hooks!.beforeTool(call);
    for (const note of verdict.notes) context.inbox.note(note);
    if (verdict.decision === 'deny') return verdict;
    if (verdict.input && call.partOf) return { decision: 'deny', reason: CANNOT_REWRITE, notes: [] };
    verdicts.push(verdict);
  }
  // A call is approved only if each of its parts is.
  const verdict =
    verdicts.find(({ decision }) => decision === 'ask') ?? verdicts.find(({ decision }) => !decision) ?? verdicts[0];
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

/** Runs the hooks that follow a successful call, and puts their notes in the inbox. */
export async function reportToHooks(
  span: Scope<ToolFacts>,
  context: AgentContext,
  tool: Tool,
  result: ToolResult,
): Promise<void> {
  if (tool.succeeded?.(result.metadata ?? {}) === false) return;
  for (const call of await describeCalls(span, context, tool)) {
    for (const note of await context.run.hooks!.afterTool(call, result)) context.inbox.note(note);
  }
}

/** The calls that the hooks are shown for this one. There are none for the two tools that only end the run. */
async function describeCalls(
  span: Scope<ToolFacts>,
  { run, session, agent }: AgentContext,
  tool: Tool,
): Promise<HookedCall[]> {
  const { input } = span.facts;
  if (!run.hooks || tool === giveUpTool || tool === run.result?.tool || !isObject(input)) return [];
  const call = { span, session, agent: agent.name, tool, input };
  if (!tool.asEdits) return [call];
  return (await tool.asEdits(await tool.parse(input))).map((edit) => ({ ...call, ...edit, partOf: tool.name }));
}
