// Random choices that follow from a seed alone.
import { createHash } from 'node:crypto';

export type Dice = ReturnType<typeof dice>;

export function dice(seed: string) {
  let throws = 0;
  const below = (bound: number) => createHash('sha256').update(`${seed}/${throws++}`).digest().readUInt32BE() % bound;
  return {
    below,
    percent: (chance: number) => below(100) < chance,
    pick: <T>(items: readonly T[]) => items[below(items.length)]!,
  };
}
