import type { CheckResult } from '../protocol/events.ts';
import type { CheckFacts } from './facts.ts';

/** Sums up the check spans of the latest round, with one result for each command. */
export class CheckRound {
  #round: number | undefined;
  readonly #results = new Map<string, CheckResult>();

  /** A command that runs more than once in a round keeps its first failure. */
  add({ command, round, exitCode }: Omit<CheckFacts, 'kind'>, passed: boolean): void {
    if (round !== this.#round) this.#results.clear();
    this.#round = round;
    if (this.#results.get(command)?.passed === false) return;
    this.#results.set(command, { command, passed, exitCode: exitCode ?? null });
  }

  /** Undefined if no check has ended. */
  get results(): CheckResult[] | undefined {
    return this.#results.size > 0 ? [...this.#results.values()] : undefined;
  }
}
