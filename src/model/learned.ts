// What the runs of one process have learnt from a server's refusals, so that only the first has to pay for it.
import type { Workaround } from './wire.ts';

/** A server may be upgraded, and a guess may have been wrong, so new runs start afresh after this long. */
const MAX_AGE_MS = 60 * 60_000;
/** The callers of a service choose the names of models. */
const MAX_MODELS = 1000;

/** What one model on one server has been found to need. */
export interface Learned {
  readonly workarounds: Set<Workaround>;
  /** The guesses that the server's first accepted request showed to be needless. */
  needless?: Workaround[];
  /** The highest output limit that may be asked for. */
  outputLimit?: number | undefined;
  /** The size of a prompt that did not fit, in tokens. */
  inputLimit?: number;
  /** The size of a prompt that was refused once, with no reason given. */
  suspectedInputLimit?: number;
}

const byModel = new Map<string, { learned: Learned; since: number }>();

/** The record that all runs with the same `identity` share. */
export function getLearned(...identity: unknown[]): Learned {
  const key = JSON.stringify(identity);
  const known = byModel.get(key);
  if (known && Date.now() - known.since < MAX_AGE_MS) return known.learned;
  if (byModel.size >= MAX_MODELS) byModel.clear();
  const learned = { workarounds: new Set<Workaround>() };
  byModel.set(key, { learned, since: Date.now() });
  return learned;
}
