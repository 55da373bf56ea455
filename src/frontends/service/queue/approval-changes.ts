import type { PendingApproval } from '../../../protocol/service-api.ts';

/**
 * Returns a function that takes each new list of waiting calls, and stores only what has changed. To store the whole
 * list would bring back a call whose answer is still on its way to the worker.
 */
export function trackApprovals(
  store: (added: PendingApproval[], removed: string[]) => Promise<void>,
): (pending: PendingApproval[]) => Promise<void> {
  let known = new Set<string>();
  return (pending) => {
    const before = known;
    known = new Set(pending.map(({ callID }) => callID));
    return store(
      pending.filter(({ callID }) => !before.has(callID)),
      [...before].filter((callID) => !known.has(callID)),
    );
  };
}
