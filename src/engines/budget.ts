import type { Scope } from '../core/scope.ts';
import type { Model } from '../model/model.ts';
import { type RunSpec, spellOption } from '../options/spec.ts';
import { Failure } from '../protocol/failure.ts';
import { sumTokens, type Usage } from '../protocol/usage.ts';
import { plural } from '../util/text.ts';
import { type ReadRemaining, SharedBudget } from './shared-budget.ts';

/** This counts children at all depths. Children that each start more would otherwise multiply until memory runs out. */
const MAX_CHILDREN = 500;

type Limits = Pick<RunSpec, 'maxTurns' | 'maxTotalTokens' | 'maxCost' | 'check'>;

/** The limits that a front end adds to those of the spec. */
export interface FrontendLimits {
  /** A budget that the run shares with others. */
  readRemaining?: ReadRemaining | undefined;
  /** US dollars, for a run with no `maxCost`. It counts the cost that is known, so a model needs no price. */
  defaultMaxCost?: number | undefined;
}

/** The limits on a whole run. Whichever session reaches one stops them all. */
export class Budget {
  readonly #limits: Limits;
  readonly #shared: SharedBudget | undefined;
  readonly #defaultMaxCost: number;
  #turns = 0;
  #children = 0;

  constructor(limits: Limits, { readRemaining, defaultMaxCost = Infinity }: FrontendLimits = {}) {
    this.#defaultMaxCost = defaultMaxCost;
    this.#limits = limits;
    this.#shared = readRemaining && new SharedBudget(readRemaining);
  }

  /** Returns the model, or throws if the run has a cost limit and no call's cost could be known. A cost is never guessed. */
  requirePrice(scope: Scope, model: Model): Model {
    if (this.#limits.maxCost === undefined || model.computeCost || model.readBilledCost) return model;
    const fix = `Set provider.${model.providerID}.models["${model.modelID}"].cost in config, or use ${spellOption(scope, 'maxTotalTokens')}.`;
    const problem = `${spellOption(scope, 'maxCost')} needs a price, and ${model.name} has none.`;
    throw new Failure('invalid_input', `${problem} ${fix}`);
  }

  get turnsLeft(): number {
    return (this.#limits.maxTurns ?? Infinity) - this.#turns;
  }

  get hasTurnLeft(): boolean {
    return this.turnsLeft > 0;
  }

  /** Throws an error for the parent's model once the run has started too many children. */
  startChild(): void {
    if (++this.#children <= MAX_CHILDREN) return;
    throw new Failure(
      'tool_error',
      `This run has started ${MAX_CHILDREN} children, the most that it may. Do the rest yourself.`,
    );
  }

  /** Counts a turn, and stops the run if it is one too many. */
  startTurn(scope: Scope): void {
    const { maxTurns = Infinity, check } = this.#limits;
    if (this.#turns++ < maxTurns) return;
    const message = `The run took ${plural(maxTurns, 'turn')} and was not done. Raise ${spellOption(scope, 'maxTurns')}.`;
    const failure = new Failure('turn_limit', message);
    // The checks may still find the work done, so the run must go on. Every other session ends at its next turn.
    if (check.length > 0) throw failure;
    stopRun(scope, failure);
  }

  /** Takes back turns that turned out to be none, as when a call failed and will be made again. */
  refundTurns(count: number): void {
    this.#turns -= count;
  }

  /** Makes a model call, or stops the run if nothing is left to spend. `call` must end the call's span. With no `model`, nothing is sent. */
  async spend<T>(scope: Scope, model: Model | undefined, call: () => Promise<T>): Promise<T> {
    const admitted = this.#shared && model && (await this.#shared.admit(scope, model));
    if (admitted instanceof Failure) stopRun(scope, admitted);
    try {
      this.#check(scope, (spent, limit) => spent >= limit);
      return await call();
    } finally {
      admitted?.();
    }
  }

  /** Stops the run if it has spent too much, or if the call's usage is unknown. */
  afterCall(scope: Scope, usage: Usage): void {
    const { maxTotalTokens, maxCost } = this.#limits;
    if ((maxTotalTokens ?? maxCost) !== undefined && usage.status !== 'reported') {
      const message = 'The provider did not report the usage of a turn, so the budget cannot be enforced.';
      const fix = `Use ${spellOption(scope, 'maxTurns')} or ${spellOption(scope, 'timeout')} with this provider.`;
      stopRun(scope, new Failure('budget_limit', `${message} ${fix}`));
    }
    if (maxCost !== undefined && usage.costUSD === null) {
      const message = `The provider did not report the cost of a turn, so ${spellOption(scope, 'maxCost')} cannot be enforced.`;
      const fix = `Set the model's cost in config, or use ${spellOption(scope, 'maxTotalTokens')}.`;
      stopRun(scope, new Failure('budget_limit', `${message} ${fix}`));
    }
    const uncounted = this.#shared?.findUncounted(usage);
    if (uncounted) stopRun(scope, uncounted);
    this.#check(scope, (spent, limit) => spent > limit);
  }

  #check(scope: Scope, isOver: (spent: number, limit: number) => boolean): void {
    const { maxTotalTokens = Infinity, maxCost = this.#defaultMaxCost } = this.#limits;
    const { costUSD } = scope.root.usage;
    const tokens = sumTokens(scope.root.usage);
    if (isOver(tokens, maxTotalTokens)) {
      const message = `The run used ${tokens} of ${maxTotalTokens} tokens. Raise ${spellOption(scope, 'maxTotalTokens')}.`;
      stopRun(scope, new Failure('budget_limit', message));
    }
    if (isOver(costUSD ?? 0, maxCost)) {
      const message = `The run spent $${costUSD?.toPrecision(3)} of $${maxCost}. Raise ${spellOption(scope, 'maxCost')}.`;
      stopRun(scope, new Failure('budget_limit', message));
    }
  }
}

function stopRun(scope: Scope, cause: Failure): never {
  scope.root.abort(cause);
  throw cause;
}
