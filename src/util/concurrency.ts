import { readFileSync } from 'node:fs';
import pLimit, { type LimitFunction } from 'p-limit';
import { unlessAborted } from './abort.ts';
import { orUndefined } from './errors.ts';

/** Runs work when its turn comes. An abort ends the wait. */
export type WorkQueue = <T>(signal: AbortSignal, work: () => Promise<T>) => Promise<T>;

/**
 * A queue for work that holds `descriptors` open files. All runs in this process share it, as they share `ulimit -n`.
 * One kind of work gets a sixth of that limit, which leaves room for the other kinds, for sessions and for model calls.
 */
export function createQueue(descriptors: number, maxAtOnce: number = Infinity): WorkQueue {
  let limit: LimitFunction | undefined;
  return (signal, work) =>
    new Promise((resolve, reject) => {
      limit ??= pLimit(Math.max(1, Math.min(maxAtOnce, Math.floor(readOpenFileLimit() / 6 / descriptors))));
      // An abort ends the wait at once. Work that has started is left to clean up after itself.
      const turn = new Promise<void>((start) => {
        void limit!(() => (signal.aborted ? undefined : (start(), work().then(resolve, reject))));
      });
      unlessAborted(signal, () => turn).catch(reject);
    });
}

/** Only Linux says what the limit is. On macOS, Node raises it to thousands when it starts. */
function readOpenFileLimit(): number {
  const limits = orUndefined(() => readFileSync('/proc/self/limits', 'latin1'));
  return Number(/^Max open files +(\d+)/m.exec(limits ?? '')?.[1] ?? Infinity);
}
