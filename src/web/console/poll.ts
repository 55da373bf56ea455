// Keeps what the console shows up to date, by asking again and again.
import { useEffect, useState } from 'preact/hooks';

const RETRY_MS = 1000;
const HIDDEN_TAB_MS = 30_000;

export interface Polled<Value> {
  /** The latest answer. It stays while later requests fail. */
  value?: Value;
  /** When that answer came, in ms since 1970. */
  at?: number;
  error?: Error;
}

const refreshes = new EventTarget();

/** Makes every poll ask again now, as after an action. */
export function refreshNow(): void {
  refreshes.dispatchEvent(new Event('refresh'));
}

/**
 * Calls `load` until the component leaves, one call at a time. A new `key` starts afresh, and an answer for an earlier
 * key is never returned, however late it comes. A key of undefined stops the calls and keeps the answer.
 */
export function usePoll<Value>(
  key: string | undefined,
  load: (signal: AbortSignal) => Promise<Value>,
  getPauseMs: (value: Value) => number,
): Polled<Value> {
  const [state, setState] = useState<Polled<Value> & { key?: string }>({});
  useEffect(() => {
    if (key === undefined) return undefined;
    const stopped = new AbortController();
    const { signal } = stopped;
    const loadOnce = async (): Promise<number> => {
      try {
        const value = await load(signal);
        if (!signal.aborted) setState({ key, value, at: Date.now() });
        return getPauseMs(value);
      } catch (error) {
        if (!signal.aborted) setState((last) => ({ ...(last.key === key && last), key, error: error as Error }));
        return RETRY_MS;
      }
    };
    void repeat(loadOnce, signal);
    return () => stopped.abort();
  }, [key]);
  return key === undefined || state.key === key ? state : {};
}

async function repeat(loadOnce: () => Promise<number>, signal: AbortSignal): Promise<void> {
  let wake = (): void => {};
  refreshes.addEventListener('refresh', () => wake(), { signal });
  document.addEventListener('visibilitychange', () => wake(), { signal });
  while (!signal.aborted) {
    // This is made first, since a refresh during the request means that its answer may be out of date.
    const woken = new Promise<void>((resolve) => (wake = resolve));
    const pauseMs = await loadOnce();
    const timer = setTimeout(wake, document.hidden ? HIDDEN_TAB_MS : pauseMs);
    await woken;
    clearTimeout(timer);
  }
}
