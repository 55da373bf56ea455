// The session span of a run: an engine does the work inside it, and the run's requirements are checked when it is done.
import type { Checks } from '../checks/checks.ts';
import { type Judge, runRounds } from '../checks/rounds.ts';
import type { SessionFacts } from '../core/facts.ts';
import type { Sink } from '../core/feed.ts';
import type { Scope } from '../core/scope.ts';
import type { Answer, RootEngine } from '../engines/engine.ts';
import { type OptionName, type RunSpec, spellOption } from '../options/spec.ts';
import type { RunEvent } from '../protocol/events.ts';
import { Failure, unwrap } from '../protocol/failure.ts';
import { findBuiltinTool } from '../tools/registry.ts';
import type { Root } from './invoke.ts';
import { type LateMessages, runRoundsWithMessages } from './late-messages.ts';

/** What can send the agent back to work after it has answered. */
export interface Supervision {
  checks?: Checks | undefined;
  stopHooks?: Judge | undefined;
  lateMessages?: LateMessages | undefined;
}

/** Runs the engine in a session span beneath `root`, and gives the root its answer. It throws the session's failure. */
export async function runEngine(
  root: Root,
  engine: RootEngine,
  spec: RunSpec,
  supervision: Supervision,
): Promise<void> {
  const requiredTools = new RequiredTools(spec.requireTool);
  const opening = await supervision.checks?.begin(root);
  if (opening?.isDone) return requiredTools.check(root);
  const unsubscribe = root.feed.subscribe(requiredTools);
  root.facts.phase = 'session';
  const outcome = await root.child(engine.facts, async (scope) => {
    const { text, output } = await workUntilAccepted(scope, engine, spec, supervision, opening?.note);
    scope.facts.text = text;
    root.facts.output = output;
    if (spec.failOnDenial) failIfDenied(root);
    requiredTools.check(root);
  });
  unsubscribe();
  root.facts.text = engine.facts.text;
  unwrap(outcome);
}

function workUntilAccepted(
  scope: Scope<SessionFacts>,
  engine: RootEngine,
  spec: RunSpec,
  { checks, stopHooks, lateMessages }: Supervision,
  note: string | undefined,
): Promise<Answer> {
  // Whatever can send an answer back is a judge. The checks stay last, since they must see the final files.
  const judges = [stopHooks, checks?.judge.bind(checks)].filter((judge) => judge !== undefined);
  const options = {
    judges,
    maxRepairs: spec.checkRounds,
    judgesAtTurnLimit: checks !== undefined && !findAnswerOption(spec),
    note,
  };
  return lateMessages ? runRoundsWithMessages(scope, engine, options, lateMessages) : runRounds(scope, engine, options);
}

/** The option, if any, that makes the agent's answer the run's result, and not only its changes. */
export function findAnswerOption(spec: RunSpec): OptionName | undefined {
  return (['outputSchema', 'sarif', 'failOn'] as const).find((name) => spec[name] !== undefined);
}

function failIfDenied(root: Root): void {
  const { denials } = root.facts;
  if (denials === 0) return;
  const message = `${denials} of the run's tool calls were refused, and ${spellOption(root, 'failOnDenial')} is set.`;
  throw new Failure('result_invalid', `${message} Allow them with --allow, or change the prompt.`);
}

/** `--require-tool`. It reads the run's events, so it holds for any engine. */
class RequiredTools implements Sink {
  readonly #missing: Set<string>;
  /** A wrapped program lists no tools, and its `bash` is not ours. */
  #hasOwnTools = false;

  constructor(names: readonly string[]) {
    this.#missing = new Set(names);
  }

  write(event: RunEvent): void {
    this.#hasOwnTools ||= event.type === 'tool_catalog';
    if (event.type !== 'tool_use' || event.status !== 'completed') return;
    const { tool, state } = event.part;
    const succeeded = !this.#hasOwnTools || (findBuiltinTool(tool)?.succeeded?.(state.metadata) ?? true);
    // Such a call has only been handed to another invocation.
    if (succeeded && !state.metadata.background) this.#missing.delete(tool);
  }

  check(root: Root): void {
    if (this.#missing.size === 0) return;
    const message = `The run ended, but no call to ${[...this.#missing].join(' or ')} had succeeded, as ${spellOption(root, 'requireTool')} demands.`;
    throw new Failure('result_invalid', `${message} Ask for it in the prompt, and check that it is allowed.`);
  }
}
