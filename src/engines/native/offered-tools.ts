import type { LanguageModelV4FunctionTool } from '@ai-sdk/provider';
import type { Decision } from '../../permissions/policy.ts';
import type { Tool } from '../../tools/tool.ts';
import { backgroundTool } from './background.ts';
import type { RunContext, AgentContext } from './context.ts';
import { giveUpTool } from './give-up.ts';
import type { StructuredResult } from './structured-result.ts';

/** How far child sessions nest beneath the root. */
const MAX_DEPTH = 3;

/** The tools of one session: those that its model is offered, and those that are left out. */
export interface OfferedTools {
  /** Every tool by name, so that a call to one that is off is a refusal and not an unknown tool. */
  all: Map<string, Tool>;
  offered: Tool[];
  definitions: LanguageModelV4FunctionTool[];
  /** The tools that the rules could never allow, each with the change that would allow it. */
  off: { name: string; fix: string }[];
  /** The names of the tools that the allow list leaves out. */
  unlisted: Set<string>;
  /** Under `--output-schema`, the root session answers through this. No rule or list takes it away. */
  result: StructuredResult | undefined;
}

/** Chooses the tools of one session, by its rules, its depth and the run's options. */
export function offerTools({ run, policy, depth, inbox }: AgentContext): OfferedTools {
  const onlyTools = run.spec.tools ?? run.config.tool_allowlist;
  const tools = run.tools.filter(({ kind }) => kind !== 'delegate' || depth < MAX_DEPTH);
  const unlisted = new Set(tools.map(({ name }) => name).filter((name) => onlyTools && !onlyTools.includes(name)));
  const offered: Tool[] = [];
  const off: OfferedTools['off'] = [];
  for (const tool of tools.filter(({ name }) => !unlisted.has(name))) {
    const best = policy.best(tool.permission);
    // Under --fail-on-denial the tool is still offered, so that a call to it counts as a denial.
    if (canBeAllowed(best, run) || run.spec.failOnDenial) offered.push(tool);
    else off.push({ name: tool.name, fix: best.fix });
  }
  const result = depth === 0 ? run.result : undefined;
  // Where background work outlives the prompt, its results come by themselves and an answer stops nothing.
  const outlivesPrompt = depth === 0 && run.detach;
  if (!outlivesPrompt && offered.some(({ kind }) => kind === 'execute')) offered.push(backgroundTool(inbox));
  if (result) offered.push(result.tool);
  if (offered.length > 0) offered.push(giveUpTool);
  return {
    all: new Map([...tools, ...offered].map((tool) => [tool.name, tool])),
    offered,
    definitions: offered.map(({ name, description, parameters }) => {
      return { type: 'function', name, description, inputSchema: parameters };
    }),
    off,
    unlisted,
    result,
  };
}

/** Whether a call with this decision could run, at once or after a question. */
export function canBeAllowed({ action }: Decision, { ask }: RunContext): boolean {
  return action === 'allow' || (action === 'ask' && ask !== undefined);
}
