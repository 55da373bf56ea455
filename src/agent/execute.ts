import { Failure, messageOf } from '../contract/failure.ts';
import { findViews } from '../session/session.ts';
import type { ToolFacts } from '../telemetry/facts.ts';
import type { Scope } from '../telemetry/scope.ts';
import { skillHolding } from '../workspace/skill-tool.ts';
import type { Tool, ToolContext, ToolResult } from '../tools/tool.ts';
import { authorize } from './authorize.ts';
import { runChild } from './child.ts';
import type { Seat } from './seat.ts';
import { storeMasking } from './transcript.ts';

/** These say that the run itself cannot go on, so they are not left to the model to handle. */
const FATAL = new Set<Failure['reason']>(['lost', 'output_failed']);

/** Runs a call that has been allowed. */
export async function execute(span: Scope<ToolFacts>, seat: Seat, tool: Tool, input: unknown): Promise<ToolResult> {
  // A run whose stream can no longer be written, as when it was given up for lost, must change nothing more.
  if (tool.sideEffects) await span.room();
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
  return error instanceof Failure ? error : new Failure('tool_error', messageOf(error));
}

function contextOf(span: Scope<ToolFacts>, seat: Seat): ToolContext {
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

function noteSkillResource(span: Scope, { crew }: Seat, filePath: string): void {
  const skill = skillHolding(crew.workspace.skills, filePath);
  if (skill) span.emit({ type: 'skill_resource_loaded', skillName: skill.name, filePath });
}
