// Which callbacks a run owes, and when one that failed is tried again.
import type { Callback } from './backend.ts';
import type { RunMeta } from './run-meta.ts';

/** With the waits below, the last try comes about a day after the first. */
export const CALLBACK_TRIES = 36;
/** How many of one tenant's callbacks a server sends at once. A receiver that hangs then holds up no other tenant. */
export const CALLBACKS_PER_TENANT = 16;
const FIRST_WAIT_MS = 1000;
const LONGEST_WAIT_MS = 3_600_000;

/** The wait before the next try. It doubles with each failure, up to an hour. */
export function callbackWaitMs(failedTries: number): number {
  return Math.min(LONGEST_WAIT_MS, FIRST_WAIT_MS * 2 ** (failedTries - 1));
}

/** The id has the run's time in it, since an Idempotency-Key gives the same run id again after a deletion. */
export function endCallback({ id, tenant, createdAt, callback }: RunMeta): Callback | undefined {
  return callback === undefined ? undefined : { id: `msg_${id}_${createdAt}`, runID: id, tenant, kind: 'ended' };
}

export function approvalCallback({ id, tenant, callback }: RunMeta): Callback | undefined {
  return callback === undefined ? undefined : { id: `msg_${crypto.randomUUID()}`, runID: id, tenant, kind: 'approval' };
}
