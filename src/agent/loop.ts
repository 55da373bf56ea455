import { Failure } from '../contract/failure.ts';
import { historyOf } from '../session/history.ts';
import type { SessionFacts } from '../telemetry/facts.ts';
import type { Scope } from '../telemetry/scope.ts';
import type { Question, Turn } from './attempt.ts';
import { awaitBackground } from './background.ts';
import { runCalls } from './calls.ts';
import { compact, isNearlyFull } from './compact.ts';
import { systemPrompt } from './prompt.ts';
import { Repeats } from './repeats.ts';
import { RESULT_TOOL } from './result.ts';
import { takeTurn } from './retry.ts';
import type { Seat } from './seat.ts';
import { type Toolbox, toolboxOf } from './toolbox.ts';
import { storeLetters, storeTurn } from './transcript.ts';

const MAX_CONTINUATIONS = 2;
const MAX_PAUSES = 50;
const CONTINUE =
  'Your last message was cut by the output limit. Continue exactly where it stopped. No tool call in it was run: make any such call again, smaller.';

/** The agent: turn after turn, until the model gives its answer. Returning is success, and anything else throws. */
export async function runLoop(
  scope: Scope<SessionFacts>,
  seat: Seat,
  toolbox: Toolbox = toolboxOf(seat),
): Promise<void> {
  const { crew, session, inbox, agent } = seat;
  const system = systemPrompt(seat, toolbox);
  const result = seat.depth === 0 ? crew.requirements.result : undefined;
  const repeats = new Repeats(crew.limits.maxRepeats);
  /** The text of the turns that the next one continues. */
  let pieces: string[] = [];
  let cuts = 0;
  let mayCompact = crew.autoCompact;

  for (let turns = 0; ; turns++) {
    storeLetters(scope, seat);
    if (turns === agent.steps || pieces.length > MAX_PAUSES) {
      throw new Failure(
        'turn_limit',
        `The agent "${agent.name}" took ${turns} turns and was not done. Raise its steps.`,
      );
    }
    crew.budget.startTurn(scope);
    // A summary that failed is not asked for again on every turn. An overflow still gets its own try.
    if (mayCompact && isNearlyFull(seat)) mayCompact = !((await compact(scope, seat, 'threshold')) instanceof Failure);

    const turn = await turnThatFits(scope, seat, {
      system,
      tools: toolbox.definitions,
      mayBeCut: cuts < MAX_CONTINUATIONS,
    });
    const calls = storeTurn(session, turn);
    crew.budget.afterCall(scope, turn.usage);
    cuts = turn.next === 'cut' ? cuts + 1 : 0;
    pieces.push(turn.reply.text);
    if (turn.next === 'cut') inbox.note(CONTINUE);
    if (turn.next === 'cut' || turn.next === 'paused') continue;
    const text = pieces.join('');
    pieces = [];

    if (turn.next === 'tools') {
      const outputs = await runCalls(scope, seat, toolbox, calls);
      if (!result?.accepted) {
        if (calls.some(({ name }) => name === RESULT_TOOL)) result?.reject(scope);
        const warning = repeats.see(JSON.stringify(calls.map(({ name, input }) => [name, input])) + outputs.join());
        if (warning) inbox.note(warning);
        continue;
      }
    } else if (await awaitBackground(scope, inbox)) {
      continue;
    } else if (result) {
      result.reject(scope);
      inbox.note(`Give your result by calling ${RESULT_TOOL}. Text is not accepted.`);
      continue;
    }
    for (const { callID } of inbox.jobs) scope.warn(`Abandoning background work that is still running: ${callID}.`);
    scope.facts.text = text;
    return;
  }
}

/** On an overflow, compacts and tries once more. */
async function turnThatFits(scope: Scope, seat: Seat, question: Omit<Question, 'messages'>): Promise<Turn> {
  const ask = (): Promise<Turn> => takeTurn(scope, seat, { ...question, messages: historyOf(seat.session.entries) });
  try {
    return await ask();
  } catch (error) {
    const overflowed = error instanceof Failure && error.reason === 'context_limit' && seat.crew.autoCompact;
    const compacted = overflowed ? await compact(scope, seat, 'overflow') : undefined;
    if (compacted?.reason !== 'completed') throw compacted ?? error;
    return ask();
  }
}
