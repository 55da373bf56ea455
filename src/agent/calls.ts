// Runs the tool calls of one turn. A call that fails is a result for the model to handle.
import pLimit from 'p-limit';
import { Failure, type Outcome } from '../contract/failure.ts';
import type { ToolFacts } from '../telemetry/facts.ts';
import type { Scope } from '../telemetry/scope.ts';
import type { ToolResult } from '../tools/tool.ts';
import type { Part } from '../workspace/types.ts';
import { admit } from './admit.ts';
import { detached, jobOf, startedNote, track } from './background.ts';
import { execute } from './execute.ts';
import type { Seat } from './seat.ts';
import type { Toolbox } from './toolbox.ts';
import { type Call, storeResult } from './transcript.ts';

const MAX_PARALLEL = 128;

/** What the model is shown of one call. */
interface Answer {
  text: string;
  media: Part[];
}

/** Stores each result as soon as it is there, and gives their texts in the calls' order. */
export async function runCalls(scope: Scope, seat: Seat, toolbox: Toolbox, calls: Call[]): Promise<string[]> {
  const limit = pLimit(MAX_PARALLEL);
  const answer = async (call: Call): Promise<Answer> =>
    store(seat, call, scope.failure ? notRun() : await runCall(scope, seat, toolbox, call));
  const answers: Answer[] = [];
  for (const batch of batchesOf(calls, toolbox)) answers.push(...(await limit.map(batch, answer)));
  scope.signal.throwIfAborted();

  // Not every provider takes an image in a tool's result, but all take one from the user.
  const media = answers.flatMap((each) => each.media);
  if (media.length > 0) seat.inbox.note(media);
  return answers.map(({ text }) => text);
}

/** Neighbours that may overlap share a batch. Any other call has one to itself. */
function batchesOf(calls: Call[], { all }: Toolbox): Call[][] {
  const overlaps = (call: Call | undefined): boolean => !!call && (all.get(call.name)?.parallel ?? true);
  const batches: Call[][] = [];
  for (const [at, call] of calls.entries()) {
    if (overlaps(call) && overlaps(calls[at - 1])) batches.at(-1)!.push(call);
    else batches.push([call]);
  }
  return batches;
}

function notRun(): Failure {
  return new Failure('abandoned', 'The run stopped first, so this call was not run.');
}

function store({ session }: Seat, call: Call, outcome: Outcome<ToolResult>): Answer {
  const media = (outcome.reason === 'completed' && outcome.value.media) || [];
  return {
    text: storeResult(session, call, outcome),
    media: media.flatMap(({ mediaType, data }): Part[] => [
      { type: 'text', text: `From call ${call.id}:` },
      { type: 'file', mediaType, data: { type: 'data', data } },
    ]),
  };
}

/** Resolves when the call ends, or when it has gone into the background. */
function runCall(scope: Scope, seat: Seat, toolbox: Toolbox, call: Call): Promise<Outcome<ToolResult>> {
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
      const { tool, input } = await admit(span, seat, toolbox, call);
      const work = (own: Scope<ToolFacts>): Promise<ToolResult> => execute(own, seat, tool, input);
      if (job && detach) {
        track(seat.inbox, job, detached(detach, seat, facts, work));
        span.root.facts.sideEffects ||= tool.sideEffects;
        facts.metadata = { background: true };
        return { output: (facts.output = startedNote(job, true)) };
      }
      if (job) {
        seat.inbox.jobs.add(job);
        track(seat.inbox, job, ended);
        answer({ reason: 'completed', value: { output: startedNote(job, false) } });
      }
      return work(span);
    });
    void ended.then(answer);
  });
}
