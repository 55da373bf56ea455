import { existsSync } from 'node:fs';
import { Failure } from '../../protocol/failure.ts';
import type { SessionFacts } from '../../core/facts.ts';
import type { Scope } from '../../core/scope.ts';
import { awaitBackground, remindOfBackground } from './background.ts';
import { runCalls } from './tool-batch.ts';
import { failIfGivenUp } from './give-up.ts';
import { LoopDetector } from '../loop-detector.ts';
import { RESULT_TOOL } from './structured-result.ts';
import type { AgentContext } from './context.ts';
import { TurnRunner } from './turn-runner.ts';
import { hasTextCall } from './text-calls.ts';
import { type OfferedTools, offerTools } from './offered-tools.ts';

const MAX_TEXT_CALLS = 2;
const CALL_AS_TEXT =
  'You wrote a tool call as text, so nothing ran. Make it as a real tool call. If you only meant to quote it, put it in a code fence.';
const EMPTY_ANSWER = 'Your message was empty. If the task is not done, go on with it. If it is, give your answer.';

/** The agent: message after message, until the model gives its answer. Returning is success, and anything else throws. */
export async function runLoop(
  scope: Scope<SessionFacts>,
  seat: AgentContext,
  toolbox: OfferedTools = offerTools(seat),
): Promise<void> {
  const { crew, inbox } = seat;
  const { result } = toolbox;
  const speaker = new TurnRunner(scope, seat, toolbox);
  const repeats = new LoopDetector(crew.limits.maxRepeats, inbox);
  const finish = (text: string): void => {
    for (const { callID } of inbox.jobs) scope.warn(`Abandoning background work that is still running: ${callID}.`);
    scope.facts.text = text;
  };

  // These three describe the answers since the model's last real call.
  let textCalls = 0;
  let wasEmpty = false;
  let heldAnswer = '';
  for (;;) {
    const { text, calls } = await speaker.next();
    if (!existsSync(crew.dir)) throw workspaceGone(crew.dir);
    const isEmpty = text.trim() === '';
    if (calls.length > 0) {
      [textCalls, wasEmpty, heldAnswer] = [0, false, ''];
      const { outputs, postponed } = await runCalls(scope, seat, toolbox, calls);
      failIfGivenUp(calls);
      if (result?.accepted) return finish(text);
      if (postponed) await awaitBackground(scope, inbox);
      else if (calls.some(({ name }) => name === RESULT_TOOL)) result?.reject(scope);
      repeats.see(calls, outputs);
    } else if (hasTextCall(text, [...toolbox.all.keys()])) {
      if (++textCalls > MAX_TEXT_CALLS) throw keptWritingCalls(seat);
      inbox.note(CALL_AS_TEXT);
    } else if (await awaitBackground(scope, inbox)) {
      heldAnswer = '';
      repeats.see([], []);
    } else if (result) {
      result.reject(scope);
      inbox.note(`Give your result by calling ${RESULT_TOOL}. Text is not accepted.`);
    } else if (remindOfBackground(inbox)) {
      heldAnswer = text;
    } else if (isEmpty && !heldAnswer && !wasEmpty && speaker.hasTurnLeft) {
      wasEmpty = true;
      inbox.note(EMPTY_ANSWER);
    } else {
      return finish(isEmpty ? heldAnswer : text);
    }
  }
}

/** The work so far went with it, and a later write would only make an empty folder in its place. */
function workspaceGone(dir: string): Failure {
  return new Failure('output_failed', `The workspace ${dir} was deleted during the run. Restore it, and run again.`);
}

function keptWritingCalls({ models: [model] }: AgentContext): Failure {
  const fix = "Check that the server has the model's tool-call template, or try another model.";
  return new Failure('model_error', `${model.name} kept writing its tool calls as text, so they did not run. ${fix}`);
}
