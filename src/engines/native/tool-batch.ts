// Runs the tool calls of one turn. A call that fails is a result for the model to handle.
import { setImmediate } from 'node:timers/promises';
import pLimit from 'p-limit';
import { Failure, type Outcome } from '../../protocol/failure.ts';
import type { ToolFacts } from '../../core/facts.ts';
import type { Scope } from '../../core/scope.ts';
import type { ToolResult } from '../../tools/tool.ts';
import type { MessagePart } from '../../project/types.ts';
import { admit, execute } from './tool-call.ts';
import { TurnAttachments } from './omitted-content.ts';
import { detached, jobOf, remindOfBackground, startedNote, track } from './background.ts';
import { giveUpTool } from './give-up.ts';
import type { Inbox } from './inbox.ts';
import type { AgentContext } from './context.ts';
import type { OfferedTools } from './offered-tools.ts';
import { type ToolCall, storeResult } from './transcript.ts';

const MAX_PARALLEL = 128;

/** What the model is shown of one call. */
interface Answer {
  text: string;
  media: MessagePart[];
  failed: boolean;
}

export interface CallResults {
  /** The text of each result. */
  outputs: string[];
  /** The turn gave a structured result, which was not taken because the model had yet to see something. */
  postponed: boolean;
}

/** Runs the calls, and stores each result as soon as it is there. A structured result goes last. */
export async function runCalls(
  scope: Scope,
  seat: AgentContext,
  toolbox: OfferedTools,
  calls: ToolCall[],
): Promise<CallResults> {
  const limit = pLimit(MAX_PARALLEL);
  const attachments = new TurnAttachments();
  const answer = async (call: ToolCall, objection?: string): Promise<Answer> => {
    // File tools are synchronous, so signals, timers and cancels would otherwise wait for the whole turn.
    await setImmediate();
    const outcome = scope.failure ? notRun() : await runCall(scope, seat, toolbox, call, objection);
    const result = outcome.reason === 'completed' ? outcome.value : undefined;
    return {
      text: storeResult(seat.session, call, outcome),
      media: attachments.take(call.id, result?.media ?? []),
      failed: !result || Boolean(result.metadata?.exit) || call.name === giveUpTool.name,
    };
  };

  const resultCalls = calls.filter(({ name }) => name === toolbox.result?.tool.name);
  const others = calls.filter((call) => !resultCalls.includes(call));
  const answers: Answer[] = [];
  for (const batch of batchesOf(others, toolbox)) answers.push(...(await limit.map(batch, (call) => answer(call))));
  const objection = resultCalls.length > 0 ? findUnseen(answers, seat.inbox) : undefined;
  for (const call of resultCalls) answers.push(await answer(call, objection));
  scope.signal.throwIfAborted();

  // Not every provider takes an image in a tool's result, but all take one from the user.
  const media = answers.flatMap((each) => each.media);
  if (media.length > 0) seat.inbox.note(media);
  return { outputs: answers.map(({ text }) => text), postponed: objection !== undefined };
}

/** What the model must see before its result can be believed, if anything. */
function findUnseen(answers: Answer[], inbox: Inbox): string | undefined {
  if (answers.some(({ failed }) => failed)) return 'another call of this turn failed';
  const isAwaited = [...inbox.jobs].some((job) => job.worthWaitingFor);
  if (isAwaited || remindOfBackground(inbox)) return 'background work is still running';
  return inbox.messages.length > 0 ? 'a message is waiting for you' : undefined;
}

/** Neighbours that may overlap share a batch. Any other call has one to itself. */
function batchesOf(calls: ToolCall[], { all }: OfferedTools): ToolCall[][] {
  const overlaps = (call: ToolCall | undefined): boolean => !!call && (all.get(call.name)?.parallel ?? true);
  const batches: ToolCall[][] = [];
  for (const [at, call] of calls.entries()) {
    if (overlaps(call) && overlaps(calls[at - 1])) batches.at(-1)!.push(call);
    else batches.push([call]);
  }
  return batches;
}

function notRun(): Failure {
  return new Failure('abandoned', 'The run stopped first, so this call was not run.');
}

/** Resolves when the call ends, or when it has gone into the background. */
function runCall(
  scope: Scope,
  seat: AgentContext,
  toolbox: OfferedTools,
  call: ToolCall,
  objection?: string,
): Promise<Outcome<ToolResult>> {
  const job = jobOf(call);
  const detach = seat.depth === 0 ? seat.crew.detach : undefined;
  const facts: ToolFacts = {
    kind: 'tool',
    tool: call.name,
    callID: call.id,
    input: call.input,
    known: toolbox.all.has(call.name),
    background: !!job && !detach,
  };
  return new Promise((answer) => {
    const ended: Promise<Outcome<ToolResult>> = scope.child(facts, async (span) => {
      span.capture('arguments', () => call.input);
      if (objection) {
        throw new Failure(
          'tool_error',
          `Not accepted yet, since ${objection}. Read the outcome, then call this again.`,
        );
      }
      const { tool, input } = await admit(span, seat, toolbox, call);
      const work = (own: Scope<ToolFacts>): Promise<ToolResult> => execute(own, seat, tool, input);
      if (job && detach) {
        void track(seat.inbox, job, detached(detach, seat, facts, work));
        span.root.facts.sideEffects ||= tool.sideEffects;
        facts.metadata = { background: true };
        return { output: (facts.output = startedNote(job, true)) };
      }
      if (job) {
        const stop = (): void => span.abort(new Failure('abandoned', 'The model stopped it.'));
        seat.inbox.jobs.add({ ...job, stop, ended: track(seat.inbox, job, ended) });
        answer({ reason: 'completed', value: { output: startedNote(job, false) } });
      }
      return work(span);
    });
    void ended.then(answer);
  });
}
