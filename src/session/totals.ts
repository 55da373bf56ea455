// What `truerun sessions list` says of a session's runs. A run's verdict comes after its session is closed, so it is
// kept beside the transcript and not in it.
import type { Reason } from '../protocol/reasons.ts';
import { addUsage, asLowerBound, noUsage, type Usage } from '../protocol/usage.ts';
import { readSettings, type SessionEntry } from './session.ts';

export interface SessionTotals {
  model: string | null;
  /** How the latest run ended. Null if it has not ended, was killed, or was run by 1.0. */
  terminalReason: Reason | null;
  /** Of all the session's runs, with their children. */
  usage: Usage;
}

/** The totals as they were when a run ended. */
export interface StoredTotals extends SessionTotals {
  /** How many entries of the transcript they cover. */
  entries: number;
  /** When the transcript had last been added to. While that holds, a listing need not read it. */
  updated: number;
}

/** Brings stored totals up to date. Later messages are those of a run that left no totals, so they give a lower bound. */
export function updateTotals(stored: StoredTotals | undefined, entries: readonly SessionEntry[]): SessionTotals {
  const { terminalReason = null, usage = noUsage, entries: covered = 0 } = stored ?? {};
  const model = readSettings(entries).model ?? null;
  const later = entries.slice(covered).flatMap((entry) => (entry.type === 'message' && !entry.synthetic ? entry : []));
  if (later.length === 0) return { model, terminalReason, usage };
  const calls = later.filter(({ message }) => message.role === 'assistant').map(({ costUSD }) => toUsage(costUSD));
  return { model, terminalReason: null, usage: asLowerBound(calls.reduce(addUsage, usage)) };
}

/** A stored message knows its cost, but not its tokens. */
function toUsage(costUSD: number | null = null): Usage {
  const costStatus = costUSD === null ? 'missing' : 'reported';
  return { ...asLowerBound(noUsage), costUSD, costStatus, calls: 1, callsWithoutUsage: 1 };
}
