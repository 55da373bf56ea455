import { existsSync } from 'node:fs';
import { Failure } from '../contract/failure.ts';
import type { SessionFacts } from '../telemetry/facts.ts';
import type { Scope } from '../telemetry/scope.ts';
import { awaitBackground } from './background.ts';
import { runCalls } from './calls.ts';
import { Repeats } from './repeats.ts';
import { RESULT_TOOL } from './result.ts';
import type { Seat } from './seat.ts';
import { Speaker } from './speaker.ts';
import { type Toolbox, toolboxOf } from './toolbox.ts';

/** The agent: message after message, until the model gives its answer. Returning is success, and anything else throws. */
export async function runLoop(
  scope: Scope<SessionFacts>,
  seat: Seat,
  toolbox: Toolbox = toolboxOf(seat),
): Promise<void> {
  const { crew, inbox } = seat;
  const { result } = toolbox;
  const speaker = new Speaker(scope, seat, toolbox);
  const repeats = new Repeats(crew.limits.maxRepeats, inbox);
  const finish = (text: string): void => {
    for (const { callID } of inbox.jobs) scope.warn(`Abandoning background work that is still running: ${callID}.`);
    scope.facts.text = text;
  };

  for (;;) {
    const { text, calls } = await speaker.next();
    if (!existsSync(crew.dir)) throw workspaceGone(crew.dir);
    if (calls.length > 0) {
      const outputs = await runCalls(scope, seat, toolbox, calls);
      if (result?.accepted) return finish(text);
      if (calls.some(({ name }) => name === RESULT_TOOL)) result?.reject(scope);
      repeats.see(calls, outputs);
    } else if (await awaitBackground(scope, inbox)) {
      repeats.see([], []);
    } else if (result) {
      result.reject(scope);
      inbox.note(`Give your result by calling ${RESULT_TOOL}. Text is not accepted.`);
    } else {
      return finish(text);
    }
  }
}

/** The work so far went with it, and a later write would only make an empty folder in its place. */
function workspaceGone(dir: string): Failure {
  return new Failure('output_failed', `The workspace ${dir} was deleted during the run. Restore it, and run again.`);
}
