import type { LanguageModelV4FunctionTool } from '@ai-sdk/provider';
import type { Decision } from '../../permissions/decision.ts';
import type { Policy } from '../../permissions/policy.ts';
import { applyPatch } from '../../tools/apply-patch.ts';
import { deleteFile, move } from '../../tools/move-delete.ts';
import type { Tool } from '../../tools/tool.ts';
import { backgroundTool } from './background-tool.ts';
import type { RunContext, AgentContext } from './context.ts';
import { giveUpTool } from './give-up.ts';
import type { StructuredResult } from './structured-result.ts';

/** How far child sessions nest beneath the root. */
const MAX_DEPTH = 3;
/** OpenAI's models from GPT-4.1 and o3 on were trained on `apply_patch`. */
const KNOWS_PATCHES = /(?<![a-z\d])(gpt-(4\.1|[5-9]|oss)|o[34](?![a-z\d])|codex)/i;
/** These tools have the `edit` permission, and a rule that names one takes it away. A patch can also move and delete. */
const NAMES_IN_RULES = new Map([
  [move.name, [move.name]],
  [deleteFile.name, [deleteFile.name]],
  [applyPatch.name, [applyPatch.name, 'patch', move.name, deleteFile.name]],
]);

/** The tools of one session: those that its model is offered, and those that are left out. */
export interface OfferedTools {
  /** Every tool by name, so that a call to one that is off is a refusal and not an unknown tool. */
  all: Map<string, Tool>;
  offered: Tool[];
  definitions: LanguageModelV4FunctionTool[];
  /** The tools that the rules could never allow, each with the change that would allow it. */
  off: { name: string; fix: string }[];
  /** The tools that the allow list or a rule on their name leaves out, each with the change that would bring it back. */
  unlisted: Map<string, string>;
  /** Under `--output-schema`, the root session answers through this. No rule or list takes it away. */
  result: StructuredResult | undefined;
}

/** Chooses the tools of one session, by its rules, its depth and the run's options. */
export function offerTools({ run, policy, depth, inbox, models }: AgentContext): OfferedTools {
  const onlyTools = run.spec.tools ?? run.config.tool_allowlist;
  const tools = run.tools.filter(({ kind }) => kind !== 'delegate' || depth < MAX_DEPTH);
  const unlisted = new Map<string, string>();
  for (const { name } of tools) {
    const ruled = NAMES_IN_RULES.get(name)?.find((each) => isRestrictedByName(policy, each));
    if (ruled) unlisted.set(name, `Remove the rule on ${ruled}.`);
    else if (onlyTools && !onlyTools.includes(name)) unlisted.set(name, 'Add it to --tools.');
  }
  // Each model is offered one way to move and delete files, unless the user names another. A call of either still works.
  const patches = KNOWS_PATCHES.test(models[0].family) && !unlisted.has(applyPatch.name);
  const named = [...(onlyTools ?? []), ...run.spec.requireTool];
  const spare = (patches ? [move, deleteFile] : [applyPatch]).filter(({ name }) => !named.includes(name));
  const offered: Tool[] = [];
  const off: OfferedTools['off'] = [];
  for (const tool of tools.filter((each) => !unlisted.has(each.name) && !spare.includes(each))) {
    const best = policy.best(tool.permission);
    // Under --fail-on-denial the tool is still offered, so that a call to it counts as a denial.
    if (canBeAllowed(best, run) || run.spec.failOnDenial) offered.push(tool);
    else off.push({ name: tool.name, fix: best.fix });
  }
  const result = depth === 0 ? run.result : undefined;
  if (offered.some(({ kind }) => kind === 'execute')) offered.push(backgroundTool(inbox));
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

function isRestrictedByName(policy: Policy, name: string): boolean {
  return policy.listLayers(name).some(({ rules }) => {
    const last = rules.find(({ permission }) => permission.toLowerCase() === name);
    return last !== undefined && last.action !== 'allow';
  });
}

/** Whether a call with this decision could run, at once or after a question. */
export function canBeAllowed({ action }: Decision, { ask }: RunContext): boolean {
  return action === 'allow' || (action === 'ask' && ask !== undefined);
}
