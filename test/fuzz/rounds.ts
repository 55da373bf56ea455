// How long the fuzz tests run. `FUZZ_SCALE=200 FUZZ_SEED=7 npx vitest run test/fuzz` makes a long round of them.
import fc from 'fast-check';

const scale = Number(process.env.FUZZ_SCALE ?? 1);
export const seed = Number(process.env.FUZZ_SEED ?? 1);

/** The options of a fuzz test, whose time limit grows with its round. */
export const limit = { timeout: 60_000 * scale };

/** The options of a property that a quick round tries this many times. */
export const round = (quick: number) => ({ seed, numRuns: Math.ceil(quick * scale) });

/** Text that is made of a format's own pieces, since random letters never get past its first rule. */
export const textFrom = (tokens: string[], maxLength = 30) =>
  fc.array(fc.constantFrom(...tokens), { maxLength, size: 'max' }).map((pieces) => pieces.join(''));

/** JSON that has a format's own names and words in the wrong places. */
export const jsonFrom = (names: string[], words: string[]) =>
  fc.letrec<Record<string, unknown>>((tie) => ({
    value: fc.oneof(
      { maxDepth: 4 },
      fc.constantFrom(null, true, 0, -1, 1e99, '', ...words),
      fc.array(tie('value'), { maxLength: 3 }),
      fc.dictionary(fc.constantFrom('toString', '__proto__', ...names), tie('value'), { maxKeys: 4 }),
    ),
  })).value!;

/** A copy of some JSON in which one value is replaced. `choice` is any whole number, and says which. */
export function replaceValue(json: unknown, choice: number, replacement: unknown): any {
  const root = { copy: structuredClone(json) };
  const places: [any, string][] = [];
  const visit = (parent: any) => {
    for (const [key, child] of Object.entries(parent)) {
      places.push([parent, key]);
      if (child && typeof child === 'object') visit(child);
    }
  };
  visit(root);
  const [parent, key] = places[choice % places.length]!;
  parent[key] = replacement;
  return root.copy;
}

/** The bytes in pieces that end at these offsets, which may be any whole numbers. */
export function splitBytes(bytes: Buffer, offsets: number[]): Buffer[] {
  const ends = [...offsets.map((offset) => offset % (bytes.length + 1)), bytes.length].toSorted((a, b) => a - b);
  return ends.map((end, at) => bytes.subarray(ends[at - 1] ?? 0, end));
}
