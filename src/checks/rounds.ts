// Lets an engine work, has each answer judged, and sends what is wrong with it back to the agent.
import type { SessionFacts } from '../core/facts.ts';
import type { Scope } from '../core/scope.ts';
import type { Answer, Engine } from '../engines/engine.ts';
import { Failure } from '../protocol/failure.ts';

/** Why the work is not done. */
export interface Objection {
  /** What the agent is told. */
  feedback: string;
  /** The run's error, if no round is left. */
  summary: string;
}

/** What a judge is asked about. */
export interface Submission {
  /** 1 for the first answer, and one more after each objection. */
  round: number;
  /** Undefined if the agent ran out of turns before it answered. */
  answer: Answer | undefined;
}

/** Gives an objection to send the agent back to work, or nothing to accept its work. */
export type Judge = (scope: Scope<SessionFacts>, submission: Submission) => Promise<Objection | undefined>;

export interface RoundsOptions {
  /** They are asked in order, until one objects. */
  judges: Judge[];
  /** How often an objection goes back to the agent. */
  maxRepairs: number;
  /** Whether the judges alone can tell that the work is done, so that it counts even if the agent ran out of turns. */
  judgesAtTurnLimit: boolean;
  /** Joins the first prompt. */
  note?: string | undefined;
}

/** Gives the answer that every judge accepted. It throws `check_failed` if one still objects after the last round. */
export async function runRounds(scope: Scope<SessionFacts>, engine: Engine, options: RoundsOptions): Promise<Answer> {
  const { judges, maxRepairs, judgesAtTurnLimit, note } = options;
  const keepTurnLimit = (error: unknown): Failure => {
    if (judgesAtTurnLimit && error instanceof Failure && error.reason === 'turn_limit' && !scope.failure) return error;
    throw error;
  };
  let work = engine.run(scope, note);
  for (let round = 1; ; round++) {
    const ending = await work.catch(keepTurnLimit);
    const answer = ending instanceof Failure ? undefined : ending;
    scope.facts.text = answer?.text ?? scope.facts.text;
    let objection: Objection | undefined;
    for (const judge of judges) objection ??= await judge(scope, { round, answer });
    scope.signal.throwIfAborted();
    if (!objection) return answer ?? { text: '' };
    if (ending instanceof Failure) throw ending;
    if (round > maxRepairs || engine.canFollowUp === false) throw new Failure('check_failed', objection.summary);
    work = engine.followUp(scope, objection.feedback);
  }
}
