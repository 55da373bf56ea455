import { existsSync } from 'node:fs';
import type { SessionFacts } from '../../core/facts.ts';
import type { Scope } from '../../core/scope.ts';
import { Failure } from '../../protocol/failure.ts';
import type { Answer } from '../engine.ts';
import { LoopDetector } from '../loop-detector.ts';
import { awaitBackground, remindOfBackground } from './background.ts';
import type { AgentContext } from './context.ts';
import { failIfGivenUp } from './give-up.ts';
import type { OfferedTools } from './offered-tools.ts';
import { followToolChanges } from './server-tools.ts';
import { RESULT_TOOL } from './structured-result.ts';
import { hasTextCall } from './text-calls.ts';
import { runToolCalls } from './tool-batch.ts';
import type { ToolCall } from './transcript.ts';
import { TurnRunner } from './turn-runner.ts';

const MAX_TEXT_CALLS = 2;
const CALL_AS_TEXT =
  'You wrote a tool call as text, so nothing ran. Make it as a real tool call. If you only meant to quote it, put it in a code fence.';
const EMPTY_ANSWER = 'Your message was empty. If the task is not done, go on with it. If it is, give your answer.';

/** Gets messages from the model and runs their tool calls until it gives its answer. Every other ending throws. */
export async function runLoop(scope: Scope<SessionFacts>, context: AgentContext, tools: OfferedTools): Promise<Answer> {
  const { run, inbox } = context;
  const { result } = tools;
  const turns = await TurnRunner.create(scope, context, tools);
  const updateTools = followToolChanges(scope, context, tools);
  const loopDetector = new LoopDetector(run.spec.maxRepeats);
  const checkProgress = (calls: ToolCall[], outputs: string[]): void => {
    const asked = calls.map(({ name, input }) => [name, input]);
    const pending = inbox.messages.map(({ id, parts, synthetic }) => (synthetic ? parts : id));
    const warning = loopDetector.recordTurn([asked, outputs, pending]);
    if (warning) inbox.note(warning);
  };
  const finish = (text: string): Answer => {
    for (const { callID, isDetached } of inbox.jobs) {
      if (!isDetached) scope.warn(`Abandoning background work that is still running: ${callID}.`);
    }
    return { text, output: result?.accepted?.value };
  };

  // These three describe the answers since the model's last real call.
  let textCalls = 0;
  let wasEmpty = false;
  let heldAnswer = '';
  for (;;) {
    await updateTools();
    const { text, calls } = await turns.next();
    if (!existsSync(run.environment.dir)) throw workspaceGone(run.environment.dir);
    const isEmpty = text.trim() === '';
    if (calls.length > 0) {
      [textCalls, wasEmpty, heldAnswer] = [0, false, ''];
      const { outputs, postponed } = await runToolCalls(scope, context, tools, calls);
      failIfGivenUp(calls);
      if (result?.accepted) return finish(text);
      if (postponed) await awaitBackground(scope, inbox);
      else if (calls.some(({ name }) => name === RESULT_TOOL)) result?.reject(scope);
      checkProgress(calls, outputs);
    } else if (hasTextCall(text, tools.offered)) {
      if (++textCalls > MAX_TEXT_CALLS) throw keptWritingCalls(context);
      inbox.note(CALL_AS_TEXT);
    } else if (await awaitBackground(scope, inbox)) {
      heldAnswer = '';
      checkProgress([], []);
    } else if (result) {
      result.reject(scope);
      inbox.note(`Give your result by calling ${RESULT_TOOL}. Text is not accepted.`);
    } else if (await remindOfBackground(inbox)) {
      heldAnswer = text;
    } else if (isEmpty && !heldAnswer && !wasEmpty && turns.hasTurnLeft) {
      wasEmpty = true;
      inbox.note(EMPTY_ANSWER);
    } else {
      return finish(isEmpty ? heldAnswer : text);
    }
  }
}

/** The work so far was deleted with the workspace, and a later write would only make an empty folder in its place. */
function workspaceGone(dir: string): Failure {
  return new Failure('output_failed', `The workspace ${dir} was deleted during the run. Restore it, and run again.`);
}

function keptWritingCalls({ models: [model] }: AgentContext): Failure {
  const fix = "Check that the server has the model's tool-call template, or try another model.";
  return new Failure('model_error', `${model.name} kept writing its tool calls as text, so they did not run. ${fix}`);
}
