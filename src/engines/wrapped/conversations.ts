// Tells a wrapped program's main conversation from its side calls and its children. The agent's own headers say it
// best. Without them, it follows from which request continues which.
import type { SessionFacts } from '../../core/facts.ts';
import type { Scope } from '../../core/scope.ts';
import type { RunSpec } from '../../options/spec.ts';
import { newID } from '../../util/ids.ts';
import { isObject } from '../../util/json.ts';
import { oneLine } from '../../util/text.ts';
import type { Budget } from '../budget.ts';
import type { CallRole } from './agents/index.ts';
import { ObservedConversation, type ObservedToolCall } from './conversation.ts';
import { openSpan } from './external-span.ts';
import { asString, type CallRequest } from './wires/wire.ts';

/** The usual names of a tool that starts a child. */
const DELEGATING_TOOL = /agent|task|delegate/i;

export class Conversations {
  /** The conversation that decides how the run ends. */
  main: ObservedConversation;
  readonly #side: ObservedConversation;
  readonly #spec: RunSpec;
  readonly #budget: Budget;
  #children: ObservedConversation[] = [];
  /** False until a request has offered tools, or a header has named the main conversation. */
  #isMainKnown = false;
  /** Whether a side call has begun since the main conversation's last call ended, as one does for a summary. */
  #hadSideCall = false;

  constructor(scope: Scope<SessionFacts>, spec: RunSpec, budget: Budget) {
    this.#spec = spec;
    this.#budget = budget;
    this.main = new ObservedConversation('main', scope, spec);
    this.#side = new ObservedConversation('side', scope, spec);
  }

  /** The conversation that a request belongs to. A new child's span is opened here. */
  assign(request: CallRequest, role: CallRole | undefined): ObservedConversation {
    this.#children = this.#children.filter(({ hasEnded }) => !hasEnded);
    const opening = this.#findOpening(request);
    const conversation = this.#find(request, opening, request.isSide ? { kind: 'side' } : role);
    if (conversation === this.main) this.#hadSideCall = false;
    if (conversation === this.#side) this.#hadSideCall ||= this.main.callsInFlight === 0;
    conversation.opening = opening;
    if (request.storedHistory) conversation.storedHistoryIDs.add(request.storedHistory.id);
    conversation.tools = request.tools.join();
    return conversation;
  }

  /** The conversation whose open tool calls a side call answers. A request for a summary may be the only one that does. */
  findAnswered(request: CallRequest): ObservedConversation | undefined {
    const opening = this.#findOpening(request);
    return [this.main, ...this.#children].find((each) => each.opening === opening && each.isAnsweredBy(request));
  }

  /** Ends every span that is still open, the innermost first. */
  async end(): Promise<void> {
    for (const child of this.#children.toReversed()) if (!child.hasEnded) await child.end();
    await this.main.end();
    await this.main.settled();
  }

  /** A request that adds to a stored history does not repeat the first messages. */
  #findOpening(request: CallRequest): string {
    const id = request.storedHistory?.id;
    const stored = id && [this.main, ...this.#children].find(({ storedHistoryIDs }) => storedHistoryIDs.has(id));
    return stored ? stored.opening : readOpening(request);
  }

  #find(request: CallRequest, opening: string, role: CallRole | undefined): ObservedConversation {
    const { main } = this;
    if (role?.kind === 'side') return this.#side;
    if (role?.kind === 'main') return this.#confirmMain(request, opening);
    if (role?.childID !== undefined) {
      const known = this.#children.find(({ childID }) => childID === role.childID);
      return known ?? this.#startChild(request, opening, role.childID);
    }
    const unnamed = this.#children.filter(({ childID }) => childID === undefined);
    const continued = findContinued(role ? unnamed : [main, ...unnamed], request, opening);
    if (role) return continued ?? this.#startChild(request, opening);

    // A forced tool is only a way to get one structured answer, such as a title.
    const offersTools = request.tools.length > 0 && request.forcedTool === undefined;
    if (!this.#isMainKnown) return offersTools ? this.#confirmMain(request, opening) : main;
    if (!offersTools) {
      // A request for a summary has the same history, but ends with an instruction.
      const { results = [], text } = request.messages.at(-1) ?? {};
      return continued && (request.forcedTool !== undefined || (results.length > 0 && !text)) ? continued : this.#side;
    }
    return continued ?? (this.#replacesHistory(request) ? main : this.#startChild(request, opening));
  }

  /** Calls without tools that came before the main conversation turn out to have been side calls. */
  #confirmMain(request: CallRequest, opening: string): ObservedConversation {
    const { main } = this;
    if (!this.#isMainKnown && main.opening !== opening && !main.isAnsweredBy(request)) {
      main.kind = 'side';
      this.#budget.refundTurns(main.turns);
      void main.end();
      this.main = new ObservedConversation('main', main.scope, this.#spec);
    }
    this.#isMainKnown = true;
    return this.main;
  }

  /** Whether a request with a new history is the main conversation going on, after a compaction or a failure. */
  #replacesHistory({ tools }: CallRequest): boolean {
    const { main } = this;
    if (main.tools !== tools.join() || main.callsInFlight > 0) return false;
    return this.#hadSideCall || main.callFailure !== undefined;
  }

  #startChild(request: CallRequest, opening: string, childID?: string): ObservedConversation {
    const calls = [this.main, ...this.#children].flatMap(({ openCalls }) => openCalls);
    const call = findDelegation(calls, opening, childID !== undefined);
    const parent = call?.span.scope ?? this.main.scope;
    const { input } = call?.span.scope.facts ?? {};
    const { description, subagent_type: type } = isObject(input) ? input : ({} as Record<string, unknown>);
    const title = asString(description) ?? request.messages.findLast(({ role }) => role === 'user')?.text ?? '';
    const facts: SessionFacts = {
      kind: 'session',
      sessionID: newID('ses'),
      agent: /^[\w-]{1,64}$/.exec(asString(type) ?? '')?.[0] ?? 'subagent',
      model: asString(request.modelID) ?? 'unknown',
      permissions: [],
      child: {
        parentSessionID: parent.sessionPosition.session.sessionID,
        title: oneLine(parent.feed.secrets.mask(title), 80),
      },
    };
    const span = openSpan(parent, facts) ?? openSpan(this.main.scope, facts);
    // The session has failed, so the call is about to be refused.
    if (!span) return this.#side;
    const child = new ObservedConversation('child', span, this.#spec);
    child.childID = childID;
    call?.children.push(child);
    if (call) call.span.scope.facts.metadata = { sessionId: facts.sessionID };
    this.#children.push(child);
    return child;
  }
}

/** What the user said before the model's first reply. System prompts are left out, since they may hold the time. */
function readOpening({ messages }: CallRequest): string {
  const replied = messages.findIndex(({ role }) => role === 'assistant');
  const first = replied < 0 ? messages : messages.slice(0, replied);
  return first.flatMap(({ role, text }) => (role === 'user' ? text : [])).join('\n');
}

/** Some servers use the same call ids in every conversation, so both signs together count for most. */
function findContinued(
  known: ObservedConversation[],
  request: CallRequest,
  opening: string,
): ObservedConversation | undefined {
  const answered = known.filter((conversation) => conversation.isAnsweredBy(request));
  const opensAlike = (conversation: ObservedConversation): boolean => conversation.opening === opening;
  return answered.find(opensAlike) ?? answered[0] ?? known.find(opensAlike);
}

/**
 * The tool call that started a child: the one whose longest argument is in the child's prompt, or else a likely one. A
 * child that a header names may work in the background, beside calls that have nothing to do with it.
 */
function findDelegation(
  calls: ObservedToolCall[],
  opening: string,
  mayBeBackground: boolean,
): ObservedToolCall | undefined {
  const unused = calls.filter(({ children }) => children.length === 0);
  const delegates = ({ span }: ObservedToolCall): boolean => DELEGATING_TOOL.test(span.scope.facts.tool);
  const isQuoted = ({ span }: ObservedToolCall): boolean => {
    const texts = Object.values(Object(span.scope.facts.input) as object).flatMap((value) => asString(value) ?? []);
    const [longest] = texts.toSorted((a, b) => b.length - a.length);
    return !!longest && opening.includes(longest);
  };
  const candidates = [...unused.filter(delegates), ...(mayBeBackground ? [] : [...unused, ...calls])];
  return candidates.find(isQuoted) ?? candidates[0];
}
