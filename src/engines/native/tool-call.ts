import { Failure } from '../../protocol/failure.ts';
import { errorMessage } from '../../util/errors.ts';
import type { Secrets } from '../../core/secrets.ts';
import type { Decision } from '../../permissions/policy.ts';
import type { ToolFacts } from '../../core/facts.ts';
import type { Scope } from '../../core/scope.ts';
import type { Tool, ToolContext, ToolResult } from '../../tools/tool.ts';
import type { AgentContext } from './context.ts';
import type { OfferedTools } from './offered-tools.ts';
import { type ToolCall, storeMasking } from './transcript.ts';
import { unlessAborted } from '../../util/abort.ts';
import { findViews } from '../../session/session.ts';
import { skillHolding } from '../../tools/skill.ts';
import { runChild } from './child-session.ts';

export interface Admitted {
  tool: Tool;
  /** The parsed arguments. */
  input: unknown;
}

/** Checks a call's name, its arguments and the rules. What may not run throws. */
export async function admit(
  span: Scope<ToolFacts>,
  seat: AgentContext,
  toolbox: OfferedTools,
  call: ToolCall,
): Promise<Admitted> {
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
  { policy, crew }: AgentContext,
  { unlisted }: OfferedTools,
  tool: Tool,
  call: ToolCall,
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

/** Acts on the policy's decision, asking if there is someone to ask. A refusal is counted, and throws. */
export async function authorize(span: Scope<ToolFacts>, seat: AgentContext, decision: Decision): Promise<void> {
  const { signal, facts } = span;
  const { action, permission, patterns, fix } = decision;
  const about = { callID: facts.callID, tool: facts.tool, permission, patterns, input: facts.input };
  const { ask } = seat.crew;
  const answer =
    action === 'ask' &&
    ask &&
    (await unlessAborted(signal, () => ask({ ...about, sessionID: seat.session.id, signal })));
  if (answer === 'always') seat.policy.grant(decision);
  if (action === 'allow' || answer === 'once' || answer === 'always') {
    span.emit({ type: 'permission_granted', ...about });
    return;
  }
  span.root.facts.denials++;
  span.emit({ type: 'permission_rejected', ...about });
  throw new Failure('tool_denied', answer === 'reject' ? 'The user refused this call.' : fix);
}

/** These say that the run itself cannot go on, so they are not left to the model to handle. */
const FATAL = new Set<Failure['reason']>(['lost', 'output_failed']);

/** Runs a call that has been allowed. */
export async function execute(
  span: Scope<ToolFacts>,
  seat: AgentContext,
  tool: Tool,
  input: unknown,
): Promise<ToolResult> {
  // A run whose stream can no longer be written, as when it was given up for lost, must change nothing more.
  if (tool.sideEffects) await span.waitForSinks();
  span.signal.throwIfAborted();
  if (tool.sideEffects) span.root.facts.sideEffects = true;
  // All that a tool gives passes here on its way to the model, from the background too.
  const { secrets } = span.feed;
  secrets.hasMasked ||= seat.session.hasMasked;
  try {
    const given = await tool.run(input, contextOf(span, seat));
    const result = { ...given, output: secrets.mask(given.output) };
    span.signal.throwIfAborted();
    span.facts.output = result.output;
    span.facts.metadata = result.metadata;
    span.capture('result', () => result.output);
    seat.crew.requirements.noteResult(tool.name, result);
    if (tool.name === 'read') noteSkillResource(span, seat, String(result.metadata?.path));
    return result;
  } catch (error) {
    const { reason, message, code } = toolFailure(error);
    const failure = new Failure(reason, secrets.mask(message), code);
    if (FATAL.has(reason)) span.root.abort(failure);
    throw failure;
  } finally {
    storeMasking(seat.session, secrets);
  }
}

export function toolFailure(error: unknown): Failure {
  return error instanceof Failure ? error : new Failure('tool_error', errorMessage(error));
}

function contextOf(span: Scope<ToolFacts>, seat: AgentContext): ToolContext {
  const { crew, policy } = seat;
  return {
    callID: span.facts.callID,
    dir: crew.dir,
    get env() {
      return { ...crew.env, TRACEPARENT: span.traceparent };
    },
    signal: span.signal,
    workbench: crew.workbench,
    mayShow: (path, approved) => policy.mayShow(path, approved),
    authorize: (access) => authorize(span, seat, policy.decide(access)),
    fileViews: (path) => findViews(seat.session.entries, path),
    secrets: span.feed.secrets,
    emit: (event) => span.emit(event),
    delegate: (task) => runChild(span, seat, task),
  };
}

function noteSkillResource(span: Scope, { crew }: AgentContext, filePath: string): void {
  const skill = skillHolding(crew.workspace.skills, filePath);
  if (skill) span.emit({ type: 'skill_resource_loaded', skillName: skill.name, filePath });
}
