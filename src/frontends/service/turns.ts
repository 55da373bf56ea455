import { isInside } from '../../util/paths.ts';

/** Lets those whose claims overlap go one at a time, in the order they came. A claim is a name or a real folder. */
export class Turns {
  /** For each claim, when its latest holder will be done. */
  readonly #last = new Map<string, Promise<unknown>>();

  /** When each of those who must go first will be done. */
  before(claims: string[]): Promise<unknown>[] {
    const earlier: Promise<unknown>[] = [];
    for (const claim of claims) {
      for (const [held, done] of this.#last) if (isInside(held, claim) || isInside(claim, held)) earlier.push(done);
    }
    return earlier;
  }

  async take<T>(claims: string[], work: () => Promise<T>): Promise<T> {
    const result = Promise.all(this.before(claims)).then(work);
    const done = result.catch(() => {});
    for (const claim of claims) this.#last.set(claim, done);
    await done;
    for (const claim of claims) if (this.#last.get(claim) === done) this.#last.delete(claim);
    return result;
  }
}
