import { IdleTimer } from './idle-timer.ts';

/** Throws the abort's cause at once, whether or not the work heeds the signal. */
export function unlessAborted<T>(signal: AbortSignal, work: () => Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const abort = (): void => reject(signal.reason);
    signal.addEventListener('abort', abort);
    void work()
      .then(resolve, reject)
      .finally(() => signal.removeEventListener('abort', abort));
  });
}

/** Aborts the work, and throws `late`, when time runs out. A time of 0 is no limit. */
export async function withTimeout<T>(
  ms: number,
  late: Error,
  signal: AbortSignal,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const limit = new AbortController();
  const timer = ms > 0 ? new IdleTimer(ms, () => limit.abort(late)) : undefined;
  const either = AbortSignal.any([signal, limit.signal]);
  try {
    return await unlessAborted(either, () => work(either));
  } finally {
    timer?.clear();
  }
}
