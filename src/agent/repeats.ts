import { Failure } from '../contract/failure.ts';

/** The longest cycle that is noticed, in turns. */
const MEMORY = 16;

/** Notices a model that goes round in a circle. Any turn with a new call or a new result is progress. */
export class Repeats {
  readonly #max: number;
  #recent: { turn: string; count: number }[] = [];
  #warned = false;

  constructor(max: number) {
    this.#max = max;
  }

  /** `turn` stands for a turn's calls and results. Gives a warning for the model when one is due, and then throws. */
  see(turn: string): string | undefined {
    if (this.#max === 0) return undefined;
    const same = this.#recent.find((earlier) => earlier.turn === turn);
    if (!same) {
      this.#recent = [...this.#recent.slice(1 - MEMORY), { turn }].map((earlier) => ({ turn: earlier.turn, count: 1 }));
      this.#warned = false;
      return undefined;
    }
    const what = `the same calls with the same results ${++same.count} times`;
    if (this.#warned && same.count >= this.#max) {
      throw new Failure(
        'loop_detected',
        `The model made ${what}, in spite of a warning. Change the prompt, or raise --max-repeats.`,
      );
    }
    if (this.#warned || same.count < this.#max / 2) return undefined;
    this.#warned = true;
    return `You have made ${what}. Try something else, or stop and say what blocks you. More repeats will end the run.`;
  }
}
