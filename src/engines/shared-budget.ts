// A budget that many runs draw on, such as a tenant's.
import type { Scope } from '../core/scope.ts';
import type { Model } from '../model/model.ts';
import { Failure } from '../protocol/failure.ts';
import type { Usage } from '../protocol/usage.ts';
import { unlessAborted } from '../util/abort.ts';
import { createDeferred } from '../util/deferred.ts';

/** US dollars and tokens. What the budget does not limit is left out. */
export interface Remaining {
  cost?: number | undefined;
  tokens?: number | undefined;
}

/** Gives what is left once the calls in the run's stored events are counted, or nothing if there is no budget. */
export type ReadRemaining = () => Promise<Remaining | undefined>;

/** What is set aside for a call that has not ended. */
const RESERVED = { cost: 25, tokens: 1_000_000 };

/** Lets the calls of one run overlap while plenty is left. Near the end they take turns, so only one can overspend. */
export class SharedBudget {
  readonly #readRemaining: ReadRemaining;
  /** Each resolves when its call has ended. */
  readonly #inFlight = new Set<Promise<void>>();
  #ended = 0;
  #needsUsage = false;
  #needsCost = false;

  constructor(readRemaining: ReadRemaining) {
    this.#readRemaining = readRemaining;
  }

  /** Waits until a call may start. It gives the function to call when the call's span has ended, or why it may not start. */
  async admit(scope: Scope, model: Model): Promise<(() => void) | Failure> {
    for (;;) {
      const endedBefore = this.#ended;
      await scope.waitForSinks();
      const remaining = await unlessAborted(scope.signal, this.#readRemaining);
      if (!remaining) return () => {};
      const { cost = Infinity, tokens = Infinity } = remaining;
      if (cost <= 0 || tokens <= 0) {
        const what = cost <= 0 ? 'cost' : 'tokens';
        return new Failure(
          'budget_limit',
          `The tenant's budget for ${what} is spent. Wait for its next period, or have it raised.`,
          'TENANT_BUDGET_SPENT',
        );
      }
      const refusal = this.#requireMetering(model, remaining);
      if (refusal) return refusal;
      const uncounted = this.#inFlight.size + this.#ended - endedBefore;
      if (cost > uncounted * RESERVED.cost && tokens > uncounted * RESERVED.tokens) return this.#start();
      if (this.#inFlight.size > 0) await unlessAborted(scope.signal, () => Promise.race(this.#inFlight));
    }
  }

  /** Why the run must stop, if a call's usage cannot be counted against the budget. */
  findUncounted({ status, costUSD }: Usage): Failure | undefined {
    const unknown = this.#needsUsage && status !== 'reported' ? 'usage' : this.#needsCost && costUSD === null && 'cost';
    if (!unknown) return undefined;
    const problem = `The provider did not report the ${unknown} of a call, so the tenant's budget cannot be enforced.`;
    return new Failure('budget_limit', `${problem} Use another model.`);
  }

  #requireMetering(model: Model, { cost }: Remaining): Failure | undefined {
    // Nobody bills for a script.
    if (model.providerID === 'script') return undefined;
    this.#needsUsage = true;
    this.#needsCost = cost !== undefined;
    if (!this.#needsCost || model.computeCost || model.readBilledCost) return undefined;
    const fix = `Use another model, or set provider.${model.providerID}.models["${model.modelID}"].cost in config.`;
    return new Failure('invalid_input', `The tenant's budget needs a price, and ${model.name} has none. ${fix}`);
  }

  #start(): () => void {
    const { promise: ended, resolve } = createDeferred();
    this.#inFlight.add(ended);
    return () => {
      this.#inFlight.delete(ended);
      this.#ended++;
      resolve();
    };
  }
}
