// Runs the hooks of one event side by side, each in a span of its own.
import type { HookFacts } from '../../core/facts.ts';
import type { Scope } from '../../core/scope.ts';
import type { Secrets } from '../../core/secrets.ts';
import { toTraceVariables } from '../../core/trace-context.ts';
import type { Environment } from '../../environment/environment.ts';
import type { HookEvent } from '../../options/config/hooks.ts';
import { Failure } from '../../protocol/failure.ts';
import type { Session } from '../../session/session.ts';
import { withTimeout } from '../../util/abort.ts';
import { errorMessage } from '../../util/errors.ts';
import { clip, oneLine } from '../../util/text.ts';
import { findBreakdown, type HookAnswer, parseAnswer } from './answer.ts';
import { type LineResult, runLine } from './process.ts';
import type { Hook } from './sources.ts';
import { Transcripts } from './transcript.ts';

const DEFAULT_SECONDS = 600;
const SESSION_END_SECONDS = 10;
/** A run that was aborted has only a few seconds left in which to end. */
const ABORTED_SECONDS = 1.5;
/** Of each text that goes to the model or into an event. */
const MAX_TEXT = 10_000;
/** At these events, a hook that gives no answer blocks. */
const FAILS_CLOSED: HookEvent[] = ['PreToolUse', 'Stop', 'SubagentStop'];

/** One occurrence of an event, for which hooks are run. */
export interface HookTrigger {
  scope: Scope;
  /** The event's own fields of the hook's input. */
  fields: Record<string, unknown>;
  /** The child session that has ended, whose transcript is given too. */
  child?: Session | undefined;
}

export class HookDispatcher {
  readonly #environment: Environment;
  readonly #session: Session;
  readonly #secrets: Secrets;
  readonly #transcripts = new Map<Environment, Transcripts>();

  constructor(environment: Environment, session: Session, secrets: Secrets) {
    this.#environment = environment;
    this.#session = session;
    this.#secrets = secrets;
  }

  /** Gives the answers in the order of the hooks. If one says to stop, this aborts the run and throws. */
  async dispatch(hooks: Hook[], trigger: HookTrigger): Promise<HookAnswer[]> {
    // The user's config and the workspace may both name a hook.
    const distinct = hooks.filter((hook, at) => at === hooks.findIndex((other) => isSame(hook, other)));
    const answers = await Promise.all(distinct.map((hook) => this.#ask(hook, trigger)));
    const stop = answers.findIndex(({ decision }) => decision === 'stop');
    if (stop < 0) return answers;
    const message = `${nameHook(distinct[stop]!)} ended the run: ${answers[stop]!.reason ?? 'it gave no reason.'}`;
    const failure = new Failure('check_failed', message, 'HOOK_STOPPED');
    trigger.scope.root.abort(failure);
    throw failure;
  }

  async close(): Promise<void> {
    await Promise.all([...this.#transcripts.values()].map((transcripts) => transcripts.remove()));
  }

  async #ask(hook: Hook, trigger: HookTrigger): Promise<HookAnswer> {
    const { scope } = trigger;
    const { event, command } = hook;
    const facts: HookFacts = { kind: 'hook', event, command };
    const failsClosed = FAILS_CLOSED.includes(event) && !hook.async;
    const work = async (span: Scope<HookFacts>): Promise<HookAnswer> => {
      facts.decision = failsClosed ? 'block' : undefined;
      const result = await this.#run(span, hook, trigger);
      const answer = hook.async ? { warnings: [] } : parseAnswer(event, result);
      facts.decision = answer.decision;
      for (const warning of answer.warnings) span.warn(`${nameHook(hook)} ${this.#limit(warning)}`);
      return { ...answer, reason: this.#limit(answer.reason), context: this.#limit(answer.context) };
    };
    const outcome = await (event === 'SessionEnd' ? scope.cleanUp(facts, work) : scope.child(facts, work));
    if (outcome.reason === 'completed') return outcome.value;
    if (event !== 'SessionEnd' && scope.failure) throw scope.failure;
    return failsClosed ? { decision: 'block', reason: outcome.message, warnings: [] } : { warnings: [] };
  }

  /** Throws if the hook gives no answer. */
  async #run(span: Scope<HookFacts>, hook: Hook, { fields, child }: HookTrigger): Promise<LineResult> {
    const environment = hook.sandbox === false ? this.#environment.host : this.#environment;
    const transcripts = this.#transcripts.get(environment) ?? new Transcripts(environment, this.#secrets);
    this.#transcripts.set(environment, transcripts);
    const wanted = hook.timeout ?? (hook.event === 'SessionEnd' ? SESSION_END_SECONDS : DEFAULT_SECONDS);
    const seconds = span.root.signal.aborted ? Math.min(wanted, ABORTED_SECONDS) : wanted;
    const late = new Failure('tool_timeout', `${nameHook(hook)} was stopped after ${seconds} s, which is its timeout.`);
    // A run whose stream can no longer be written must change nothing more.
    await span.waitForSinks();
    span.root.facts.sideEffects = true;
    try {
      const input = {
        session_id: this.#session.id,
        transcript_path: await transcripts.update(this.#session),
        agent_transcript_path: child && (await transcripts.update(child)),
        cwd: environment.dir,
        hook_event_name: hook.event,
        ...fields,
      };
      const request = {
        line: hook.command,
        stdin: `${this.#secrets.serialize(input).json}\n`,
        env: { CLAUDE_PROJECT_DIR: environment.dir, ...toTraceVariables(span.traceContext) },
      };
      const result = await withTimeout(seconds * 1000, late, span.signal, (signal) =>
        runLine(environment, { ...request, signal }),
      );
      span.facts.exitCode = result.exitCode;
      span.facts.output = this.#limit(result.stdout + result.stderr);
      const breakdown = findBreakdown(result);
      if (breakdown) throw new Error(breakdown);
      return result;
    } catch (error) {
      if (error === late) throw late;
      throw new Failure('tool_error', `${nameHook(hook)} gave no answer, since ${this.#limit(errorMessage(error))}`);
    }
  }

  /** Text is masked before it is cut, since half of a key would not be recognised later. */
  #limit(text: string | undefined): string | undefined {
    return text ? clip(this.#secrets.mask(text), MAX_TEXT) : undefined;
  }
}

function isSame(a: Hook, b: Hook): boolean {
  return a.command === b.command && !a.async === !b.async;
}

function nameHook({ event, command }: Hook): string {
  return `The ${event} hook \`${oneLine(command, 200)}\``;
}
