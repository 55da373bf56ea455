// Runs the tool calls of one turn. A call that fails is a result for the model to handle.
import pLimit from 'p-limit';
import { Failure, type Outcome } from '../contract/failure.ts';
import type { Decision } from '../permissions/policy.ts';
import type { ToolFacts } from '../telemetry/facts.ts';
import type { Scope } from '../telemetry/scope.ts';
import type { Tool, ToolResult } from '../tools/tool.ts';
import type { Part } from '../workspace/types.ts';
import { authorize } from './authorize.ts';
import { detached, jobOf, startedNote, track } from './background.ts';
import { execute, toolFailure } from './execute.ts';
import type { Seat } from './seat.ts';
import type { Toolbox } from './toolbox.ts';
import { type Call, storeResult } from './transcript.ts';

const MAX_PARALLEL = 128;

/** Gives the text of each result, in the calls' order. */
export async function runCalls(scope: Scope, seat: Seat, toolbox: Toolbox, calls: Call[]): Promise<string[]> {
  const limit = pLimit(MAX_PARALLEL);
  const media: Part[] = [];
  const runOne = async (call: Call): Promise<string> => {
    const unstarted = scope.failure && new Failure('abandoned', 'The run stopped first, so this call was not run.');
    const outcome = unstarted ?? (await runCall(scope, seat, toolbox, call));
    const text = outcome.reason === 'completed' ? outcome.value.output : outcome.message;
    const shown = scope.feed.secrets.mask(text).toWellFormed() || '(no output)';
    storeResult(seat.session, call, outcome.reason === 'completed' ? 'text' : 'error-text', shown);
    for (const { mediaType, data } of (outcome.reason === 'completed' && outcome.value.media) || []) {
      media.push(
        { type: 'text', text: `From call ${call.id}:` },
        { type: 'file', mediaType, data: { type: 'data', data } },
      );
    }
    return shown;
  };

  const results: string[] = [];
  const overlaps = (call: Call | undefined): boolean => !!call && (toolbox.all.get(call.name)?.parallel ?? true);
  for (let from = 0, to = 1; to <= calls.length; to++) {
    if (overlaps(calls[to - 1]) && overlaps(calls[to])) continue;
    results.push(...(await limit.map(calls.slice(from, to), runOne)));
    from = to;
  }
  // Not every provider takes an image in a tool's result, but all take one from the user.
  if (media.length > 0) seat.inbox.note(media);
  scope.signal.throwIfAborted();
  return results;
}

/** Resolves when the call ends, or when it has gone into the background. */
function runCall(scope: Scope, seat: Seat, toolbox: Toolbox, call: Call): Promise<Outcome<ToolResult>> {
  const tool = toolbox.all.get(call.name);
  const job = jobOf(call);
  const detach = seat.depth === 0 ? seat.crew.detach : undefined;
  const facts: ToolFacts = {
    kind: 'tool',
    tool: call.name,
    callID: call.id,
    input: call.input,
    known: !!tool,
    background: !!job && !detach,
  };

  let started!: (outcome: Outcome<ToolResult>) => void;
  const inBackground = new Promise<Outcome<ToolResult>>((resolve) => (started = resolve));
  const ended: Promise<Outcome<ToolResult>> = scope.child(facts, async (span) => {
    span.capture('arguments', () => call.input);
    if (!tool) throw unknownTool(call, toolbox);
    const input = await admit(span, seat, toolbox, tool, call);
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
      started({ reason: 'completed', value: { output: startedNote(job, false) } });
    }
    return work(span);
  });
  return Promise.race([inBackground, ended]);
}

function unknownTool(call: Call, { offered }: Toolbox): Failure {
  const names = offered.map(({ name }) => name).join(', ') || 'none';
  return new Failure('tool_invalid_input', `There is no tool "${call.name}". The tools are: ${names}.`);
}

/** Checks the arguments and the rules, and gives the parsed input. */
async function admit(span: Scope<ToolFacts>, seat: Seat, toolbox: Toolbox, tool: Tool, call: Call): Promise<unknown> {
  const refusal = (fix: string): Decision => ({ action: 'deny', permission: tool.permission, patterns: ['*'], fix });
  if (toolbox.unlisted.has(tool.name)) await authorize(span, seat, refusal(`${tool.name} is off. Add it to --tools.`));
  if (typeof call.input === 'string') {
    throw new Failure('tool_invalid_input', `The arguments were not a JSON object: ${call.input.slice(0, 200)}`);
  }
  let input: unknown;
  let decision: Decision;
  try {
    input = await tool.parse(call.input);
    decision = seat.policy.decide(await tool.access(input, seat.crew.dir));
  } catch (error) {
    const failure = toolFailure(error);
    if (failure.reason !== 'tool_denied') throw failure;
    // What cannot be judged, such as a shell line that does not parse, counts as any other refusal.
    decision = refusal(failure.message);
  }
  await authorize(span, seat, decision);
  return input;
}
