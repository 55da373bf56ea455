import type { RunResult } from './events.ts';

/** How long a run worked, which leaves out its wait in a queue. */
export function measureRunTime({ durationMs, queuedMs = 0 }: Pick<RunResult, 'durationMs' | 'queuedMs'>): number {
  return Math.max(0, durationMs - queuedMs);
}
