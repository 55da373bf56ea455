// Gets whole messages from the model: it makes room for each turn, and continues one that was cut or paused.
import { Failure } from '../../protocol/failure.ts';
import type { Model } from '../../model/model.ts';
import { buildHistory } from '../../session/history.ts';
import type { Message } from '../../session/session.ts';
import type { Scope } from '../../core/scope.ts';
import { callWithRetries, type Turn } from './model-call.ts';
import { compact, isNearlyFull } from './compaction.ts';
import { systemPrompt } from './system-prompt.ts';
import type { AgentContext } from './context.ts';
import type { OfferedTools } from './offered-tools.ts';
import { type ToolCall, storePendingMessages, storeTurn } from './transcript.ts';
import { OmittedContent } from './omitted-content.ts';

const MAX_CONTINUATIONS = 2;
/** The most turns that one message may take. */
const MAX_PIECES = 50;
const CONTINUE =
  'Your last message was cut by the output limit. Continue exactly where it stopped. No tool call in it was run: make any such call again, smaller.';

export class TurnRunner {
  readonly #scope: Scope;
  readonly #seat: AgentContext;
  readonly #toolbox: OfferedTools;
  readonly #system: string;
  readonly #unseen: OmittedContent;
  #turns = 0;
  /** Off once a summary has failed, so that it is not paid for on every turn. An overflow still gets its own try. */
  #compactsAhead: boolean;

  constructor(scope: Scope, seat: AgentContext, toolbox: OfferedTools) {
    this.#scope = scope;
    this.#seat = seat;
    this.#toolbox = toolbox;
    this.#system = scope.feed.secrets.mask(systemPrompt(seat, toolbox));
    this.#unseen = new OmittedContent(seat.session);
    this.#compactsAhead = seat.crew.autoCompact;
  }

  get hasTurnLeft(): boolean {
    return this.#turns !== this.#seat.agent.steps && this.#seat.crew.budget.hasTurnLeft;
  }

  /** The model's next message. It has been stored, after all that was waiting in the inbox. */
  async next(): Promise<{ text: string; calls: ToolCall[] }> {
    const { crew, session, inbox } = this.#seat;
    let text = '';
    for (let pieces = 0, cuts = 0; pieces < MAX_PIECES; pieces++) {
      await this.#startTurn();
      const turn = await this.#turnThatFits(cuts < MAX_CONTINUATIONS);
      const calls = storeTurn(session, turn);
      crew.budget.afterCall(this.#scope, turn.usage);
      text += turn.reply.text;
      if (turn.next !== 'cut' && turn.next !== 'paused') return { text, calls };
      if (turn.next === 'cut') inbox.note(CONTINUE);
      cuts = turn.next === 'cut' ? cuts + 1 : 0;
    }
    throw new Failure('turn_limit', `The model paused ${MAX_PIECES} times and never ended its message. Ask for less.`);
  }

  async #startTurn(): Promise<void> {
    const { crew, agent } = this.#seat;
    storePendingMessages(this.#scope, this.#seat);
    if (this.#turns++ === agent.steps) {
      const message = `The agent "${agent.name}" took ${agent.steps} turns and was not done. Raise its steps.`;
      throw new Failure('turn_limit', message);
    }
    crew.budget.startTurn(this.#scope);
    if (!this.#compactsAhead || !isNearlyFull(this.#seat)) return;
    if ((await compact(this.#scope, this.#seat, 'threshold')) instanceof Failure) this.#compactsAhead = false;
  }

  /** Each remedy for a refused request is tried once: a summary for an overflow, and leaving out what is to blame. */
  async #turnThatFits(mayBeCut: boolean): Promise<Turn> {
    const [scope, seat] = [this.#scope, this.#seat];
    const messages = ({ name }: Model): Message[] => this.#unseen.leaveOut(buildHistory(seat.session.entries, name));
    const question = { system: this.#system, tools: this.#toolbox.definitions, mayBeCut, messages };
    const tried = new Set(seat.crew.autoCompact ? [] : ['summary']);
    for (;;) {
      try {
        return await callWithRetries(scope, seat, question);
      } catch (error) {
        if (scope.signal.aborted) throw error;
        if (error instanceof Failure && error.reason === 'context_limit' && !tried.has('summary')) {
          tried.add('summary');
          const compacted = await compact(scope, seat, 'overflow');
          if (compacted instanceof Failure) throw compacted;
          if (compacted) continue;
        }
        const [model] = seat.models;
        const culprit = this.#unseen.blame(error, messages(model));
        if (!culprit || tried.has(culprit)) throw error;
        tried.add(culprit);
        scope.warn(`${model.name} refused a request with ${culprit} in it. Trying again without.`);
      }
    }
  }
}
