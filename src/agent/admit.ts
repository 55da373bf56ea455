import { Failure } from '../contract/failure.ts';
import type { Secrets } from '../contract/secrets.ts';
import type { Decision } from '../permissions/policy.ts';
import type { ToolFacts } from '../telemetry/facts.ts';
import type { Scope } from '../telemetry/scope.ts';
import type { Tool } from '../tools/tool.ts';
import { authorize } from './authorize.ts';
import { toolFailure } from './execute.ts';
import type { Seat } from './seat.ts';
import type { Toolbox } from './toolbox.ts';
import type { Call } from './transcript.ts';

export interface Admitted {
  tool: Tool;
  /** The parsed arguments. */
  input: unknown;
}

/** Checks a call's name, its arguments and the rules. What may not run throws. */
export async function admit(span: Scope<ToolFacts>, seat: Seat, toolbox: Toolbox, call: Call): Promise<Admitted> {
  const tool = toolbox.all.get(call.name);
  if (!tool) {
    const names = toolbox.offered.map(({ name }) => name).join(', ') || 'none';
    throw new Failure('tool_invalid_input', `There is no tool "${call.name}". The tools are: ${names}.`);
  }
  const { input, decision } = await judge(seat, toolbox, tool, call, span.feed.secrets).catch((error: unknown) => {
    const failure = toolFailure(error);
    if (failure.reason !== 'tool_denied') throw failure;
    // What no rule decides, such as a shell line that does not parse, counts as any other refusal.
    const refusal: Decision = { action: 'deny', permission: tool.permission, patterns: ['*'], fix: failure.message };
    return { input: undefined, decision: refusal };
  });
  await authorize(span, seat, decision);
  return { tool, input };
}

async function judge(
  { policy, crew }: Seat,
  { unlisted }: Toolbox,
  tool: Tool,
  call: Call,
  secrets: Secrets,
): Promise<{ input: unknown; decision: Decision }> {
  if (unlisted.has(tool.name)) throw new Failure('tool_denied', `${tool.name} is off. Add it to --tools.`);
  if (typeof call.input === 'string') {
    const start = secrets.mask(call.input).slice(0, 200);
    throw new Failure('tool_invalid_input', `The arguments were not a JSON object: ${start}`);
  }
  const input = await tool.parse(call.input);
  const rules = crew.turnedReadOnly() ? policy.forChild({ trusted: true, readOnly: true }) : policy;
  return { input, decision: rules.decide(await tool.access(input, crew.dir)) };
}
