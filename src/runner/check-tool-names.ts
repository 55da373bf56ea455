// Checks that the tools which a run's options and rules name exist.
import type { AgentContext } from '../engines/native/context.ts';
import { canBeAllowed, type OfferedTools } from '../engines/native/offered-tools.ts';
import { RESULT_TOOL } from '../engines/native/structured-result.ts';
import { spellOption } from '../options/spec.ts';
import { legalToolName } from '../permissions/mcp-names.ts';
import { SANDBOX_ONLY_PERMISSIONS } from '../permissions/patterns.ts';
import type { Policy } from '../permissions/policy.ts';
import { formatFlag, parseRuleFlag, parseRules, type Rule } from '../permissions/rules.ts';
import { wildcard } from '../permissions/wildcard.ts';
import { Failure } from '../protocol/failure.ts';
import { findBuiltinTool } from '../tools/registry.ts';
import type { Tool } from '../tools/tool.ts';
import type { Root } from './invoke.ts';
import type { Setup } from './setup.ts';

/** Other agents have these and we do not, so a restriction on one already holds. Their configs and agents name them. */
const FOREIGN_PERMISSIONS = new Set(
  `askuserquestion bashoutput batch codesearch doom_loop enterplanmode exitplanmode killbash killshell list ls
  lsp multiedit notebookedit notebookread patch plan_enter plan_exit question slashcommand todoread todowrite websearch`.split(
    /\s+/,
  ),
);

/** Throws for an unknown tool name, which would otherwise be ignored or fail the run only after it was paid for. */
export function checkToolNames(
  root: Root,
  setup: Setup,
  { run, agent, policy }: AgentContext,
  { all, unlisted }: OfferedTools,
  servers: string[],
): void {
  const { spec, config } = setup;
  // One list can serve many runs, whether or not each has skills, a schema or all its optional servers.
  const absent = servers.filter((server) => !run.tools.some((tool) => tool.server === server));
  const mayBeMissing = (name: string): boolean =>
    !!findBuiltinTool(name) ||
    name === RESULT_TOOL ||
    absent.some((server) => name.startsWith(legalToolName([server, ''])));

  if (canBeAllowed(policy.best('bash'), run)) refuseSandboxDenials(setup);
  checkRuleNames(setup, policy, [...all.values()], mayBeMissing);
  const named = [
    ...(spec.tools ?? config.tool_allowlist ?? []).filter((name) => !mayBeMissing(name)),
    ...spec.requireTool,
  ];
  const unknown = named.find((name) => !all.has(name));
  if (unknown !== undefined) {
    throw badName(`There is no tool "${unknown}". Use one of ${[...all.keys()].join(', ')}.`);
  }
  for (const name of spec.requireTool.filter((tool) => tool !== RESULT_TOOL)) {
    const best = policy.best(all.get(name)!.permission);
    const fix = unlisted.get(name) ?? (!canBeAllowed(best, run) && best.fix);
    if (fix) throw badName(`${spellOption(root, 'requireTool')} names ${name}, which is off for ${agent.name}. ${fix}`);
  }
}

/** Only the sandbox can keep a command from a host or a variable, so with none such a rule would be ignored. */
export function refuseSandboxDenials({ spec, config, environment }: Setup): void {
  if (environment.isSandboxed) return;
  const needsSandbox = ({ permission, action }: Rule): boolean =>
    action !== 'allow' && SANDBOX_ONLY_PERMISSIONS.includes(permission.toLowerCase());
  const flag = spec.deny.find((each) => needsSandbox(parseRuleFlag('deny', each)));
  const rule = parseRules(config.permission).find(needsSandbox);
  const name = flag ? formatFlag('deny', flag) : rule && `The config's ${rule.action} rule on ${rule.permission}`;
  if (name) throw badName(`${name} needs the sandbox, which is off. Pass --sandbox on, or leave the rule out.`);
}

/** A restriction on a name that nothing has is refused, since the tool that it was meant for would stay allowed. */
function checkRuleNames(
  { spec, project, extraTools }: Setup,
  policy: Policy,
  tools: Tool[],
  mayBeMissing: (name: string) => boolean,
): void {
  const permissions = [
    ...new Set([...tools.map((tool) => tool.permission), 'external_directory', 'skill', ...SANDBOX_ONLY_PERMISSIONS]),
  ];
  const lowered = permissions.map((name) => name.toLowerCase());
  const isKnown = (name: string): boolean => lowered.some(wildcard(name.toLowerCase())) || mayBeMissing(name);
  // With no server's or caller's tools in the run, a rule such as `github_*` cannot be a misspelling of one.
  const hasOnlyBuiltIns = !extraTools?.length && tools.every((tool) => !tool.server);
  const isHarmless = (name: string): boolean =>
    FOREIGN_PERMISSIONS.has(name.toLowerCase()) || (hasOnlyBuiltIns && /^mcp_|_\*$/.test(name));

  policy.checkRules(({ permission, action, server }) => {
    const isServerAbsent =
      server !== undefined &&
      !tools.some((tool) => tool.server && legalToolName([tool.server]) === legalToolName([server]));
    if (action === 'allow' || isServerAbsent || isKnown(permission) || isHarmless(permission)) return;
    const fix = `Use one of ${permissions.join(', ')}, or remove the rule.`;
    throw badName(`The ${action} rule on "${permission}" names no permission, so it would restrict nothing. ${fix}`);
  });
  for (const rule of [...spec.allow, ...spec.deny]) {
    if (isKnown(parseRuleFlag('allow', rule).permission)) continue;
    project.warnings.push(`The rule "${rule}" names no tool, so it does nothing. Check its spelling.`);
  }
}

/** These count as bad arguments, although they are found only after the servers have started. */
function badName(message: string): Failure {
  return new Failure('invalid_input', message, 'INVOCATION_INVALID_ARGUMENTS');
}
