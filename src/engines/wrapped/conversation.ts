// One conversation of a wrapped program, as its requests and replies show it: its tool spans, and how it stands.
import type { SessionFacts, ToolFacts } from '../../core/facts.ts';
import type { Scope } from '../../core/scope.ts';
import type { TurnEnding } from '../../model/classify.ts';
import type { ModelResponse } from '../../model/response.ts';
import type { RunSpec } from '../../options/spec.ts';
import { Failure, type Outcome } from '../../protocol/failure.ts';
import { tryParseJSON } from '../../util/json.ts';
import { LoopDetector } from '../loop-detector.ts';
import type { CallRole } from './agents/index.ts';
import { type ExternalSpan, openSpan } from './external-span.ts';
import { type CallRequest, readText, type RequestToolResult } from './wires/wire.ts';

/** Claude Code and opencode take a structured result through this tool. */
const RESULT_TOOL = 'StructuredOutput';

/** A reply that the classifier accepted. */
export interface AcceptedReply {
  response: ModelResponse;
  next: TurnEnding;
}

export interface ObservedToolCall {
  span: ExternalSpan<ToolFacts>;
  /** The call carries the program's result, so it needs no answer. */
  isFinal: boolean;
  /** The conversations that the call started. Its span stays open until theirs have ended. */
  children: ObservedConversation[];
}

export class ObservedConversation {
  /** A conversation without tools is the main one until another offers some. */
  kind: CallRole['kind'];
  readonly scope: Scope<SessionFacts>;
  /** The id that the program's own headers give a child. */
  childID: string | undefined;
  /** The first messages and the tools of its last request, by which the next one is recognised. */
  opening = '';
  tools = '';
  /** The ids by which a request can refer to its history at the provider, instead of sending it again. */
  readonly storedHistoryIDs: Set<string> = new Set();
  callsInFlight = 0;
  /** The turns that it has been charged for. */
  turns = 0;
  /** How its last call ended. */
  last: TurnEnding | Failure | undefined;
  /** The calls in a row that failed or were cut. */
  failures = 0;
  /** Why its further calls are refused. */
  refusal: Failure | undefined;
  /** The text of its last reply, joined to those that were cut before it. */
  text = '';
  /** The model's calls that await a result. */
  openCalls: ObservedToolCall[] = [];
  hasEnded = false;
  readonly #spec: RunSpec;
  readonly #span: ExternalSpan<SessionFacts> | undefined;
  readonly #loops: LoopDetector;
  /** Its spans that end once a child has. */
  readonly #background = new Set<Promise<unknown>>();
  /** The ids of the calls in its last reply, and the length of the history that it replied to. */
  #callIDs = new Set<string>();
  #historyLength = 0;
  #isContinuing = false;
  #lastReplyID: string | undefined;
  #unanswered: string[] = [];

  /** A child has a span of its own. The others record their calls in the run's session. */
  constructor(kind: CallRole['kind'], place: Scope<SessionFacts> | ExternalSpan<SessionFacts>, spec: RunSpec) {
    this.kind = kind;
    [this.scope, this.#span] = 'scope' in place ? [place.scope, place] : [place, undefined];
    this.#spec = spec;
    this.#loops = new LoopDetector(spec.maxRepeats, { warns: false });
    void this.#span?.ended.then(() => (this.hasEnded = true));
  }

  /** Whether the request has a result for a call of this conversation's last reply. */
  isAnsweredBy({ messages }: CallRequest): boolean {
    return messages.some(({ results }) => results.some(({ id }) => id !== undefined && this.#callIDs.has(id)));
  }

  /** Ends the spans of the calls that this request of the conversation answers. It throws if the model is in a loop. */
  async takeResults({ messages }: CallRequest): Promise<void> {
    const calls = this.openCalls.splice(0);
    if (calls.length === 0) return;
    const byID = new Map(messages.flatMap(({ results }) => results).map((result) => [result.id, result]));
    const found = calls.map(({ span }) => byID.get(span.scope.facts.callID));
    // Gemini's calls need no ids, and some programs rewrite them. Such results are paired by name and order.
    const isNew = messages.length !== this.#historyLength || messages.every(({ role }) => role !== 'assistant');
    const latest = isNew ? messages.slice(messages.findLastIndex(({ role }) => role === 'assistant') + 1) : [];
    const spare = latest.flatMap(({ results }) => results).filter((result) => !found.includes(result));
    const turn: unknown[] = [];
    for (const [at, call] of calls.entries()) {
      const { tool, input } = call.span.scope.facts;
      const place = found[at] ? -1 : spare.findIndex(({ name = tool }) => name === tool);
      const result = place < 0 ? found[at] : spare.splice(place, 1)[0];
      const output = result && formatResult(result);
      turn.push([tool, input, output]);
      await this.#endToolCall(call, output, result?.isError);
    }
    this.#loops.recordTurn(turn);
  }

  /** Notes how a call ended, and opens a span for each tool that the model called. */
  recordOutcome(request: CallRequest, outcome: Outcome<AcceptedReply>): void {
    this.last = outcome instanceof Failure ? outcome : outcome.value.next;
    this.failures = outcome instanceof Failure || this.last === 'cut' ? this.failures + 1 : 0;
    if (outcome instanceof Failure || this.kind === 'side') return;
    const { response, next } = outcome.value;
    this.text = (this.#isContinuing && this.#asksForRest(request) ? this.text : '') + response.text;
    this.#lastReplyID = response.metadata.id;
    if (this.#lastReplyID !== undefined) this.storedHistoryIDs.add(this.#lastReplyID);
    this.#isContinuing = next === 'cut' || next === 'paused';
    this.#historyLength = request.messages.length;
    this.#callIDs = new Set(response.calls.map(({ toolCallId }) => toolCallId));
    const finalTools = new Set([RESULT_TOOL, request.forcedTool, ...this.#spec.finalTool]);
    this.#unanswered = response.calls.map(({ toolName }) => toolName).filter((name) => !finalTools.has(name));
    for (const { toolCallId: callID, toolName: tool, input: json } of response.calls) {
      const input = tryParseJSON(json || '{}') ?? json;
      const known = request.tools.includes(tool);
      const span = openSpan<ToolFacts>(this.scope, { kind: 'tool', tool, callID, input, known, background: false });
      span?.scope.capture('arguments', () => input);
      if (span) this.openCalls.push({ span, isFinal: finalTools.has(tool), children: [] });
    }
  }

  /** The failure of its last call, if that failed or was cut. */
  get callFailure(): Failure | undefined {
    if (this.last !== 'cut') return this.last instanceof Failure ? this.last : undefined;
    const fix = "Ask for less, or raise the program's output limit.";
    return new Failure('output_limit', `The model's last answer was cut by its output limit. ${fix}`);
  }

  /** What the model was still waiting for, as words to follow "The program ended". */
  get unfinished(): string | undefined {
    if (this.last === 'paused') return 'while the model had only paused its turn.';
    if (this.last !== 'tools' || this.#unanswered.length === 0) return undefined;
    const names = [...new Set(this.#unanswered)].join(', ');
    return `without answering the model's call to ${names}. If that tool takes the result, name it with --final-tool.`;
  }

  /** Ends its open spans. `delivered` says that its parent got a result, so that its last calls needed no answer. */
  async end(delivered = false): Promise<void> {
    for (const call of this.openCalls.splice(0)) await this.#endToolCall(call, delivered ? '' : undefined);
    const span = this.#span;
    if (!span) return;
    this.hasEnded = true;
    this.scope.facts.text = this.text;
    const isUnfinished = !delivered && this.unfinished !== undefined;
    const unfinished = isUnfinished ? new Failure('abandoned', 'The program left this child unfinished.') : undefined;
    await this.#afterBackground(this.#background, () => span.end(this.refusal ?? this.callFailure ?? unfinished));
  }

  /** Resolves once no span of it waits for a child any more. */
  async settled(): Promise<void> {
    await Promise.all(this.#background);
  }

  /** Whether the request builds on the last reply. One that asks again, or asks something else, replaces it. */
  #asksForRest({ messages, storedHistory }: CallRequest): boolean {
    if (storedHistory) return storedHistory.kind === 'conversation' || storedHistory.id === this.#lastReplyID;
    return messages.length > this.#historyLength || messages.at(-1)?.role === 'assistant';
  }

  /** `output` is undefined if the program sent no result. */
  async #endToolCall(
    { span, isFinal, children }: ObservedToolCall,
    output: string | undefined,
    isError = false,
  ): Promise<void> {
    let failure: Failure | undefined;
    if (isError) failure = new Failure('tool_error', output || 'The tool failed.');
    else if (output === undefined && !isFinal)
      failure = new Failure('abandoned', 'The program sent the model no result.');
    else span.scope.facts.output = output ?? '';
    span.scope.capture('result', () => output);
    for (const child of children) {
      // A child that a header names may go on after the call that started it has returned.
      const isAtWork = child.callsInFlight > 0 || (child.childID !== undefined && child.openCalls.length > 0);
      if (!isAtWork && !child.hasEnded) await child.end(output !== undefined);
    }
    const waiting = children.filter((child) => !child.hasEnded || child.#background.size > 0);
    await this.#afterBackground(new Set(waiting.map((child) => child.#span!.ended)), () => span.end(failure));
  }

  /** Ending a span would break off the model calls beneath it, so it waits for that work. Its caller does not. */
  async #afterBackground(work: Set<Promise<unknown>>, end: () => Promise<unknown>): Promise<void> {
    if (work.size === 0) {
      await end();
      return;
    }
    const ended: Promise<unknown> = Promise.all(work)
      .then(end)
      .then(() => this.#background.delete(ended));
    this.#background.add(ended);
  }
}

function formatResult({ content = '' }: RequestToolResult): string {
  return typeof content === 'string' ? content : readText(content) || JSON.stringify(content);
}
