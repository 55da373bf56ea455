// Gets whole messages from the model. It compacts the history when it must, and continues a turn that was cut or paused.
import type { Scope } from '../../core/scope.ts';
import { ProviderFailure } from '../../model/errors.ts';
import type { Model, SystemPrompt } from '../../model/model.ts';
import { Failure } from '../../protocol/failure.ts';
import { buildHistory } from '../../session/history.ts';
import type { Message, SessionEntry, SummaryEntry } from '../../session/session.ts';
import { plural } from '../../util/text.ts';
import {
  CHARS_PER_TOKEN,
  compact,
  contextTokens,
  isNearlyFull,
  mayBeOverflow,
  rememberOverflow,
} from './compaction.ts';
import type { AgentContext } from './context.ts';
import type { PendingMessage } from './inbox.ts';
import { LimitWarnings } from './limit-warnings.ts';
import { callWithRetries, type Turn } from './model-call.ts';
import type { OfferedTools } from './offered-tools.ts';
import { OmittedContent } from './omitted-content.ts';
import { buildSystemPrompt } from './system-prompt.ts';
import { type ToolCall, maskForModel, storePendingMessages, storeTurn } from './transcript.ts';

const MAX_CONTINUATIONS = 2;
const MAX_TURNS_PER_MESSAGE = 50;
const CONTINUE =
  'Your last message was cut by the output limit. Continue exactly where it stopped. No tool call in it was run: make any such call again, smaller.';

/** Runs the turns of one session, within its limits. */
export class TurnRunner {
  readonly #scope: Scope;
  readonly #context: AgentContext;
  readonly #tools: OfferedTools;
  readonly #system: SystemPrompt;
  readonly #warnings: LimitWarnings;
  readonly #omitted: OmittedContent;
  #turns = 0;
  /** This is turned off once a summary has failed, so that one is not paid for on every turn. An overflow still tries one. */
  #compactsAhead: boolean;

  static async create(scope: Scope, context: AgentContext, tools: OfferedTools): Promise<TurnRunner> {
    const { cached, varying } = await buildSystemPrompt(context, tools, scope.signal);
    const mask = (text: string): string => maskForModel(scope, context, text);
    return new TurnRunner(scope, context, tools, { cached: mask(cached), varying: mask(varying) });
  }

  private constructor(scope: Scope, context: AgentContext, tools: OfferedTools, system: SystemPrompt) {
    this.#scope = scope;
    this.#context = context;
    this.#tools = tools;
    this.#system = system;
    this.#warnings = new LimitWarnings(scope, context);
    this.#omitted = new OmittedContent(context.session);
    this.#compactsAhead = mayCompact(context);
  }

  /** The estimated size of the system prompt and the tools. */
  get #fixedTokens(): number {
    return JSON.stringify([this.#system, this.#tools.definitions]).length / CHARS_PER_TOKEN;
  }

  get hasTurnLeft(): boolean {
    return this.#turns !== this.#context.agent.steps && this.#context.run.budget.hasTurnLeft;
  }

  /** Stores what waits in the inbox, then gets the model's next message and stores that too. */
  async next(): Promise<{ text: string; calls: ToolCall[] }> {
    const { run, session, inbox } = this.#context;
    let text = '';
    for (let turns = 0, cuts = 0; turns < MAX_TURNS_PER_MESSAGE; turns++) {
      await this.#startTurn();
      const turn = await this.#callWithRemedies(cuts < MAX_CONTINUATIONS);
      const calls = storeTurn(session, turn, this.#scope.feed.secrets);
      run.budget.afterCall(this.#scope, turn.usage);
      text += turn.response.text;
      if (turn.next !== 'cut' && turn.next !== 'paused') return { text, calls };
      if (turn.next === 'cut') inbox.note(CONTINUE);
      cuts = turn.next === 'cut' ? cuts + 1 : 0;
    }
    throw new Failure(
      'turn_limit',
      `The model paused ${MAX_TURNS_PER_MESSAGE} times and never ended its message. Ask for less.`,
    );
  }

  async #startTurn(): Promise<void> {
    const { run, agent, inbox } = this.#context;
    // A message may arrive while the hooks run.
    for (let message; (message = this.#findUnscreened());) await this.#screen(message);
    const warning = this.#warnings.next(this.#turns);
    if (warning) inbox.note(warning);
    storePendingMessages(this.#scope, this.#context);
    if (this.#turns++ === agent.steps) {
      const message = `The agent "${agent.name}" took ${plural(agent.steps, 'turn')} and was not done. Raise its steps.`;
      throw new Failure('turn_limit', message);
    }
    run.budget.startTurn(this.#scope);
    if (!this.#compactsAhead || !isNearlyFull(this.#context)) return;
    if ((await compact(this.#scope, this.#context, 'threshold')) instanceof Failure) this.#compactsAhead = false;
  }

  #findUnscreened(): PendingMessage | undefined {
    const { run, inbox, depth } = this.#context;
    if (!run.hooks || depth > 0) return undefined;
    return inbox.messages.find(({ synthetic, isScreened }) => !synthetic && !isScreened);
  }

  /** Shows a user's message to the hooks before it is stored, so that one which they refuse leaves no trace. */
  async #screen(message: PendingMessage): Promise<void> {
    const { run, inbox } = this.#context;
    const text = message.typed ?? message.parts.flatMap((part) => (part.type === 'text' ? part.text : [])).join('\n\n');
    for (const note of await run.hooks!.beforePrompt(this.#scope, text)) inbox.note(note);
    message.isScreened = true;
  }

  /** Each remedy for a refused request is tried once: a summary for an overflow, and leaving out what may have caused it. */
  async #callWithRemedies(mayBeCut: boolean): Promise<Turn> {
    const [scope, context] = [this.#scope, this.#context];
    const { session } = context;
    const tried = new Set(mayCompact(context) ? [] : ['summary']);
    let overflowed: SessionEntry[] | undefined;
    for (;;) {
      try {
        const turn = await this.#call(session.entries, mayBeCut);
        if (overflowed) rememberOverflow(turn.model, overflowed);
        return turn;
      } catch (error) {
        if (scope.signal.aborted) throw error;
        if (error instanceof Failure && error.reason === 'context_limit' && !tried.has('summary')) {
          tried.add('summary');
          overflowed = [...session.entries];
          const compacted = await compact(scope, context, 'overflow');
          if (compacted instanceof Failure) throw compacted;
          if (compacted) continue;
        }
        const [model] = context.models;
        const omitted = this.#omitted.omitRejected(error, this.#listMessages(session.entries, model));
        if (omitted && !tried.has(omitted)) {
          tried.add(omitted);
          scope.warn(`${model.name} refused a request with ${omitted} in it. Trying again without.`);
        } else if (!tried.has('summary') && error instanceof ProviderFailure && mayBeOverflow(error, context)) {
          return this.#callWithTrialSummary(error, mayBeCut);
        } else {
          throw error;
        }
      }
    }
  }

  /** Finds out whether a refusal was an overflow. The summary is stored only if it helps, so a real refusal loses nothing. */
  async #callWithTrialSummary(refusal: ProviderFailure, mayBeCut: boolean): Promise<Turn> {
    const { session } = this.#context;
    let summary: SummaryEntry | undefined;
    await compact(this.#scope, this.#context, 'overflow', (entry) => (summary = entry));
    this.#scope.signal.throwIfAborted();
    if (!summary) throw refusal;
    const turn = await this.#call([...session.entries, summary], mayBeCut).catch((error: unknown) => {
      this.#scope.warn('The request failed after a summary too, so the session keeps its whole history.');
      throw error;
    });
    rememberOverflow(turn.model, session.entries, refusal);
    session.append(summary);
    return turn;
  }

  #call(entries: readonly SessionEntry[], mayBeCut: boolean): Promise<Turn> {
    return callWithRetries(this.#scope, this.#context, {
      system: this.#system,
      tools: this.#tools.definitions,
      messages: (model) => this.#listMessages(entries, model),
      cacheKey: this.#context.session.id,
      promptTokens: this.#fixedTokens + contextTokens(entries),
      mayBeCut,
    });
  }

  #listMessages(entries: readonly SessionEntry[], { name }: Model): Message[] {
    return this.#omitted.apply(buildHistory(entries, name));
  }
}

function mayCompact({ run }: AgentContext): boolean {
  return run.config.compaction?.auto ?? true;
}
