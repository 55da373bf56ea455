// Gives the agent a turn for each message that reaches a job while it runs, however late it comes.
import { type Judge, type RoundsOptions, runRounds } from '../checks/rounds.ts';
import type { SessionFacts } from '../core/facts.ts';
import type { Scope } from '../core/scope.ts';
import type { Answer, Engine, RootEngine } from '../engines/engine.ts';
import type { Mailbox } from '../engines/mailbox.ts';

/** The messages that reach a job while it runs, and how to resume its workspace for them. */
export interface LateMessages {
  mailbox: Mailbox;
  /** Called when the agent goes back to work that the judges had accepted. */
  reopen: () => Promise<void> | undefined;
}

/** As `runRounds`, but no answer is final while a message is unread. What the agent does for one is judged too. */
export async function runRoundsWithMessages(
  scope: Scope<SessionFacts>,
  engine: RootEngine,
  options: RoundsOptions,
  { mailbox, reopen }: LateMessages,
): Promise<Answer> {
  const hasMessages = (): boolean => mailbox.unread.size > 0 && engine.canFollowUp !== false;
  const thenAnswerMessages = async (work: Promise<Answer>): Promise<Answer> => {
    let answer = await work;
    while (hasMessages()) answer = await engine.answerMessages(scope);
    return answer;
  };
  // Rounds are numbered through the whole run.
  let [lastRound, isOutOfTurns] = [0, false];
  for (
    let start = (): Promise<Answer> => engine.run(scope, options.note);
    ;
    start = () => engine.answerMessages(scope)
  ) {
    const earlierRounds = lastRound;
    const judges = options.judges.map((judge): Judge => (_scope, { round, answer }) => {
      [lastRound, isOutOfTurns] = [earlierRounds + round, answer === undefined];
      return judge(scope, { round: lastRound, answer });
    });
    const engineWithMessages: Engine = {
      facts: engine.facts,
      canFollowUp: engine.canFollowUp,
      run: () => thenAnswerMessages(start()),
      followUp: (_scope, message) => thenAnswerMessages(engine.followUp(scope, message)),
    };
    const answer = await runRounds(scope, engineWithMessages, { ...options, judges });
    if (isOutOfTurns || !hasMessages()) return answer;
    await reopen();
  }
}
