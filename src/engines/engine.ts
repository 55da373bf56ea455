import type { SessionFacts } from '../core/facts.ts';
import type { Scope } from '../core/scope.ts';

/** The agent's final answer. */
export interface Answer {
  text: string;
  /** The value that was accepted under an output schema. */
  output?: unknown;
}

/** Does a run's work. The runner opens the session span for it, and checks the run's requirements afterwards. */
export interface Engine {
  /** What the session span says about this agent. */
  readonly facts: SessionFacts;
  /**
   * Does the work that the engine was made for, inside the session span. `note` joins its prompt. It fails by throwing
   * a `Failure`.
   */
  run(scope: Scope<SessionFacts>, note?: string): Promise<Answer>;
  /** False for an agent that cannot be given another message, so that its first answer is final. */
  readonly canFollowUp?: boolean;
  /** Gives the agent another message after its answer, and works until it has answered that too. */
  followUp(scope: Scope<SessionFacts>, message: string): Promise<Answer>;
}

/** The engine of a run's root session, to which the user can speak. */
export interface RootEngine extends Engine {
  /** As `followUp`, with the messages that the user has sent since the job began and that are still unread. */
  answerMessages(scope: Scope<SessionFacts>): Promise<Answer>;
}
