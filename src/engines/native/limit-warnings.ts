// Tells the model of the run's limits, and warns it while it can still finish or say what is left undone.
import type { Scope } from '../../core/scope.ts';
import { sumTokens } from '../../protocol/usage.ts';
import { plural } from '../../util/text.ts';
import type { AgentContext } from './context.ts';

/** A warning comes when about this many turns are left. */
const TURNS_AHEAD = 3;
/** It comes at the latest when this share of a budget or of the time is used. */
const WARNING_SHARE = 0.8;
const ADVICE =
  'Finish what matters most, then answer. If the task cannot be done by then, call give_up and say what is left.';

/** A sentence for the system prompt, if the run has a limit on turns or time. */
export function describeLimits({ run: { spec }, agent }: AgentContext): string | undefined {
  const turns = Math.min(spec.maxTurns ?? Infinity, agent.steps ?? Infinity);
  const limits = [
    turns < Infinity && plural(turns, 'turn'),
    spec.timeout > 0 && `${spec.timeout / 1000} seconds`,
  ].filter(Boolean);
  return limits.length > 0 ? `Limits, your answer included: ${limits.join(' and ')}.` : undefined;
}

/** Watches one session's approach to the limits, and gives each warning once. */
export class LimitWarnings {
  readonly #scope: Scope;
  readonly #context: AgentContext;
  readonly #given = new Set<string>();
  /** How much of each limit was used before the last turn. */
  readonly #used = new Map<string, number>();

  constructor(scope: Scope, context: AgentContext) {
    this.#scope = scope;
    this.#context = context;
  }

  /** The warning for the coming turn, if one is due. `taken` counts this session's turns so far. */
  next(taken: number): string | undefined {
    const { run, agent } = this.#context;
    const { maxTotalTokens, maxCost, timeout } = run.spec;
    const { usage, startedAt } = this.#scope.root;
    const turns = Math.min(run.budget.turnsLeft, (agent.steps ?? Infinity) - taken);
    const elapsed = performance.now() - startedAt;
    const tokens = sumTokens(usage);
    const isNear = {
      tokens: this.#isNear('tokens', tokens, maxTotalTokens),
      cost: this.#isNear('cost', usage.costUSD ?? 0, maxCost),
      time: this.#isNear('time', elapsed, timeout || undefined),
    };
    // Before the first turn, the system prompt has just said what the limits are.
    if (taken === 0 || turns < 1) return undefined;
    if (turns === 1) return 'This is your last turn. Give your answer now, or call give_up and say what is left.';
    const warnings = [
      turns <= TURNS_AHEAD && this.#isFirst('turns') && `Only ${turns} turns are left.`,
      (isNear.tokens || isNear.cost) && this.#isFirst('budget') && "The run's budget will last only a few more turns.",
      isNear.time && this.#isFirst('time') && `About ${Math.round((timeout - elapsed) / 1000)} seconds are left.`,
    ].filter(Boolean);
    return warnings.length > 0 ? `${warnings.join(' ')} ${ADVICE}` : undefined;
  }

  #isNear(name: string, used: number, limit: number | undefined): boolean {
    const lastTurn = used - (this.#used.get(name) ?? used);
    this.#used.set(name, used);
    if (limit === undefined) return false;
    // One slow or costly turn early in a run says little about the next ones.
    return used >= limit * WARNING_SHARE || (used >= limit / 2 && used + lastTurn * TURNS_AHEAD >= limit);
  }

  #isFirst(name: string): boolean {
    return !this.#given.has(name) && !!this.#given.add(name);
  }
}
