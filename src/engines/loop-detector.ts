import { Failure } from '../protocol/failure.ts';

/** The longest cycle that is noticed, in turns. */
const MAX_CYCLE_TURNS = 16;
/** We give each child and each background call a new id, which is no sign of progress. */
const OUR_IDS = /(?:task_id: |in the background as |Background call )[\w.:-]+/g;

/** Notices a model that keeps repeating itself. Any turn with a new call, a new result or a new message is progress. */
export class LoopDetector {
  readonly #max: number;
  readonly #warns: boolean;
  #recent: { turn: string; count: number }[] = [];
  #warned = false;

  /** `warns` is false where the model cannot be sent a warning. */
  constructor(max: number, { warns = true }: { warns?: boolean } = {}) {
    this.#max = max;
    this.#warns = warns;
  }

  /** Takes one turn's calls and results. Halfway to the limit it returns a warning for the model, and at the limit it throws. */
  recordTurn(turn: unknown): string | undefined {
    if (this.#max === 0) return undefined;
    const count = this.#count(JSON.stringify(turn).replace(OUR_IDS, ''));
    const what = `the same calls with the same results ${count} times`;
    if (count >= this.#max && (this.#warns ? this.#warned : count > 1)) {
      const message = `The model made ${what}${this.#warns ? ', in spite of a warning' : ''}. Change the prompt, or raise --max-repeats.`;
      throw new Failure('loop_detected', message);
    }
    if (this.#warned || count < Math.max(2, this.#max / 2)) return undefined;
    this.#warned = true;
    return `You have made ${what}. Try something else, or call give_up and say what blocks you. More repeats will end the run.`;
  }

  /** How often this turn has occurred since the last progress. */
  #count(turn: string): number {
    const same = this.#recent.find((earlier) => earlier.turn === turn);
    if (same) return ++same.count;
    for (const earlier of this.#recent) earlier.count = 0;
    this.#recent = [...this.#recent.slice(1 - MAX_CYCLE_TURNS), { turn, count: 1 }];
    this.#warned = false;
    return 1;
  }
}
