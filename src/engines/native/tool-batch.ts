// Runs the tool calls of one turn, in order or side by side. A call that fails is a result for the model to handle.
import { setImmediate } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { Scope } from '../../core/scope.ts';
import type { MessagePart } from '../../project/types.ts';
import { Failure } from '../../protocol/failure.ts';
import { coerceArguments } from '../../tools/coerce.ts';
import { remindOfBackground } from './background.ts';
import type { AgentContext } from './context.ts';
import type { Inbox } from './inbox.ts';
import type { OfferedTools } from './offered-tools.ts';
import { TurnAttachments } from './omitted-content.ts';
import type { StructuredResult } from './structured-result.ts';
import { runToolCall } from './tool-call.ts';
import { storeResult, type ToolCall } from './transcript.ts';

const MAX_PARALLEL = 128;

/** What the model is shown of one call, and whether the call succeeded. */
interface ShownResult {
  text: string;
  media: MessagePart[];
  succeeded: boolean;
  /** Whether it is a command's or a child's output, which may describe a failure though the call succeeded. */
  isReport: boolean;
}

/** What came of the tool calls of one turn. */
export interface BatchResult {
  /** The text of each result. */
  outputs: string[];
  /** Whether the turn gave a structured result that was not accepted because the model had yet to see something. */
  postponed: boolean;
}

/** Runs the calls, and stores each result as soon as it is there. A structured result goes last. */
export async function runToolCalls(
  scope: Scope,
  context: AgentContext,
  tools: OfferedTools,
  calls: ToolCall[],
): Promise<BatchResult> {
  const limit = pLimit(MAX_PARALLEL);
  const attachments = new TurnAttachments();
  const runAndStore = async (call: ToolCall, refusal?: Failure): Promise<ShownResult> => {
    // File tools are synchronous, so signals, timers and cancels would otherwise wait for the whole turn.
    await setImmediate();
    const outcome = scope.failure ? notRun() : await runToolCall(scope, context, tools, call, refusal);
    const result = outcome.reason === 'completed' ? outcome.value : undefined;
    // A call that has only gone into the background has no metadata to judge yet.
    const { metadata } = result ?? {};
    const tool = tools.all.get(call.name);
    return {
      isReport: tool?.kind === 'execute' || tool?.kind === 'delegate',
      text: storeResult(context.session, call, outcome),
      media: attachments.take(call.id, result?.media ?? []),
      succeeded: !!result && (!metadata || (tool?.succeeded?.(metadata) ?? true)),
    };
  };

  const resultCalls = calls.filter(({ name }) => name === tools.result?.tool.name);
  const others = calls.filter((call) => !resultCalls.includes(call)).map((call) => withDeclaredTypes(call, tools));
  const results: ShownResult[] = [];
  for (const group of groupParallel(others, tools))
    results.push(...(await limit.map(group, (call) => runAndStore(call))));
  const reason = resultCalls.length > 0 ? await findReasonToPostpone(results, context.inbox, tools.result!) : undefined;
  const refusal = reason
    ? new Failure('tool_error', `Not accepted yet, since ${reason}. Read the outcome, then call this again.`)
    : undefined;
  for (const call of resultCalls) results.push(await runAndStore(call, refusal));
  scope.signal.throwIfAborted();

  // Not every provider takes an image in a tool's result, but all take one from the user.
  const media = results.flatMap((each) => each.media);
  if (media.length > 0) context.inbox.note(media);
  return { outputs: results.map(({ text }) => text), postponed: refusal !== undefined };
}

/** This comes first, so that the events, the hooks and the tool all see the same arguments. */
function withDeclaredTypes(call: ToolCall, { all }: OfferedTools): ToolCall {
  if (typeof call.input === 'string') return call;
  return { ...call, input: coerceArguments(all.get(call.name)?.parameters, call.input) as object };
}

/** The reason why the model's result cannot be accepted yet, if there is something that it has not seen. */
async function findReasonToPostpone(
  results: ShownResult[],
  inbox: Inbox,
  result: StructuredResult,
): Promise<string | undefined> {
  if (!results.every(({ succeeded }) => succeeded)) return 'another call of this turn failed';
  const isAwaited = [...inbox.jobs].some((job) => job.awaited);
  if (isAwaited || (await remindOfBackground(inbox))) return 'background work is still running';
  const reports = results.flatMap(({ isReport, text }) => (isReport ? text : []));
  if (result.noteReports(reports)) return 'you have not read the output of this turn';
  return inbox.messages.length > 0 ? 'a message is waiting for you' : undefined;
}

/** Consecutive calls that may run in parallel share a group. Any other call has a group to itself. */
function groupParallel(calls: ToolCall[], { all }: OfferedTools): ToolCall[][] {
  const overlaps = (call: ToolCall | undefined): boolean => !!call && (all.get(call.name)?.parallel ?? true);
  const groups: ToolCall[][] = [];
  for (const [at, call] of calls.entries()) {
    if (overlaps(call) && overlaps(calls[at - 1])) groups.at(-1)!.push(call);
    else groups.push([call]);
  }
  return groups;
}

function notRun(): Failure {
  return new Failure('abandoned', 'The run stopped first, so this call was not run.');
}
