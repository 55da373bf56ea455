// The steps between a request and its first model call.
import { RESULT_TOOL } from '../engines/native/structured-result.ts';
import type { AgentContext } from '../engines/native/context.ts';
import { canBeAllowed, type OfferedTools } from '../engines/native/offered-tools.ts';
import { Failure } from '../protocol/failure.ts';
import type { ModelChoice } from '../model/resolve.ts';
import type { Policy } from '../permissions/policy.ts';
import { parseRuleFlag } from '../permissions/rules.ts';
import { wildcard } from '../permissions/wildcard.ts';
import type { Scope } from '../core/scope.ts';
import { legalName } from '../tools/mcp/names.ts';
import type { Tool } from '../tools/tool.ts';
import type { Agent } from '../project/types.ts';
import type { Setup } from './setup.ts';

const MAX_TITLE_LENGTH = 80;

/** Other agents have these and we do not, so a restriction on one already holds. Their configs and agents name them. */
const FOREIGN_PERMISSIONS = new Set(
  `apply_patch askuserquestion bashoutput batch codesearch doom_loop enterplanmode exitplanmode killbash killshell list ls
  lsp multiedit notebookedit notebookread patch plan_enter plan_exit question slashcommand todoread todowrite websearch`.split(
    /\s+/,
  ),
);

export function namedModel({ options, env, config }: Setup, agent: Agent): ModelChoice | undefined {
  return options.model ?? agent.model ?? (env.TRUERUN_MODEL || undefined) ?? config.model;
}

export function modelChoice(setup: Setup, agent: Agent, stored: string | undefined): ModelChoice {
  const choice = namedModel(setup, agent) ?? stored;
  if (choice !== undefined) return choice;
  const fix = 'Pass -m PROVIDER/MODEL, or set TRUERUN_MODEL or "model" in config. With no key, try -m script/demo.';
  throw new Failure('invalid_input', `No model was given. ${fix}`);
}

/** A misspelt name would otherwise leave a tool out in silence, or fail the run only after it was paid for. */
export function checkToolNames(
  setup: Setup,
  { crew, agent, policy }: AgentContext,
  { all, unlisted }: OfferedTools,
): void {
  const { config } = setup;
  const { owed } = crew.requirements;
  // One list can serve many runs, whether or not each has skills, a schema or all its optional servers.
  const absent = Object.keys(config.mcp ?? {}).filter((server) => !crew.tools.some((tool) => tool.server === server));
  const mayBeMissing = (name: string): boolean =>
    name === 'skill' || name === RESULT_TOOL || absent.some((server) => name.startsWith(legalName([server, ''])));

  checkRuleNames(setup, policy, [...all.values()], mayBeMissing);
  const named = [...(crew.onlyTools ?? []).filter((name) => !mayBeMissing(name)), ...owed];
  const unknown = named.find((name) => !all.has(name));
  if (unknown !== undefined) {
    throw badName(`There is no tool "${unknown}". Use one of ${[...all.keys()].join(', ')}.`);
  }
  for (const name of [...owed].filter((tool) => tool !== RESULT_TOOL)) {
    const best = policy.best(all.get(name)!.permission);
    const fix = unlisted.has(name) ? 'Add it to --tools.' : !canBeAllowed(best, crew) && best.fix;
    if (fix) throw badName(`--require-tool names ${name}, which is off for ${agent.name}. ${fix}`);
  }
}

/** A restriction on a name that nothing has is refused, since the tool that it was meant for would stay allowed. */
function checkRuleNames(
  { options, workspace }: Setup,
  policy: Policy,
  tools: Tool[],
  mayBeMissing: (name: string) => boolean,
): void {
  const permissions = [...new Set([...tools.map((tool) => tool.permission), 'external_directory', 'skill'])];
  const lowered = permissions.map((name) => name.toLowerCase());
  const isKnown = (name: string): boolean => lowered.some(wildcard(name.toLowerCase())) || mayBeMissing(name);
  // With no server's or caller's tools in the run, a rule such as `github_*` cannot be a misspelling of one.
  const hasOnlyBuiltIns = !options.extraTools?.length && tools.every((tool) => !tool.server);
  const isHarmless = (name: string): boolean =>
    FOREIGN_PERMISSIONS.has(name.toLowerCase()) || (hasOnlyBuiltIns && /^mcp_|_\*$/.test(name));

  policy.checkRules(({ permission, action }) => {
    if (action === 'allow' || isKnown(permission) || isHarmless(permission)) return;
    const fix = `Use one of ${permissions.join(', ')}, or remove the rule.`;
    throw badName(`The ${action} rule on "${permission}" names no permission, so it would restrict nothing. ${fix}`);
  });
  for (const rule of [...(options.allow ?? []), ...(options.deny ?? [])]) {
    if (isKnown(parseRuleFlag('allow', rule).permission)) continue;
    workspace.warnings.push(`The rule "${rule}" names no tool, so it does nothing. Check its spelling.`);
  }
}

/** It is the arguments that are wrong, though that shows only once the servers have started. */
function badName(message: string): Failure {
  return new Failure('invalid_input', message, 'INVOCATION_INVALID_ARGUMENTS');
}

/** Stores the title, model and agent if they are new, so that a continued session goes on as it was. */
export function remember(
  { session, inbox, agent, models }: AgentContext,
  { options: { title }, secrets }: Setup,
): void {
  const stored = session.settings;
  const [first] = inbox.messages;
  // Half of a key would not be masked later.
  const words = secrets.mask(first?.typed ?? first?.parts.find((part) => part.type === 'text')?.text ?? '');
  const settings = {
    title: title ?? stored.title ?? words.trimStart().slice(0, MAX_TITLE_LENGTH).split('\n')[0]!.toWellFormed(),
    model: models[0].name,
    agent: agent.name,
  };
  if (settings.title === stored.title && settings.model === stored.model && settings.agent === stored.agent) return;
  session.append({ type: 'settings', ...settings });
}

export function announce(scope: Scope, { crew: { workspace } }: AgentContext, { offered, off }: OfferedTools): void {
  scope.emit({
    type: 'tool_catalog',
    tools: offered.map(({ name, server }) => ({ name, source: server ? 'mcp' : 'builtin', server })),
    skills: [...workspace.skills.values()].map(({ name, version }) => ({ name, version })),
    off,
  });
  for (const warning of workspace.warnings.splice(0)) scope.warn(warning);
}
