// The token lives in the tab's session storage, so it is gone when the tabs are closed. A new tab asks the open ones
// for it, which lets a run be opened in a tab of its own.
import { useLayoutEffect, useRef, useState } from 'preact/hooks';

const KEY = `truerun token ${location.pathname}`;
const otherTabs = new BroadcastChannel(KEY);

type TabMessage = { type: 'ask' } | { type: 'give' | 'forget'; token: string };

// oxlint-disable-next-line require-post-message-target-origin -- A channel reaches only its own origin.
const tell = (message: TabMessage): void => otherTabs.postMessage(message);

export interface TokenState {
  token: string | null;
  signIn: (token: string) => void;
  /** Signs out every tab that has the same token. */
  signOut: () => void;
}

export function useToken(): TokenState {
  const [token, setToken] = useState(() => sessionStorage.getItem(KEY));
  // Only the first answer is taken, since a slow tab's answer can come after a sign-out.
  const isAsking = useRef(!token);
  const store = (next: string | null): void => {
    isAsking.current = false;
    if (next === null) sessionStorage.removeItem(KEY);
    else sessionStorage.setItem(KEY, next);
    setToken(next);
  };
  useLayoutEffect(() => {
    otherTabs.addEventListener('message', ({ data }: MessageEvent<TabMessage>) => {
      const own = sessionStorage.getItem(KEY);
      if (data.type === 'ask' && own) tell({ type: 'give', token: own });
      else if (data.type === 'give' && isAsking.current) store(data.token);
      else if (data.type === 'forget' && data.token === own) store(null);
    });
    if (!token) tell({ type: 'ask' });
  }, []);
  const signOut = (): void => {
    // The refusal of an earlier token can arrive after the reader has signed in with another.
    if (!token || token !== sessionStorage.getItem(KEY)) return;
    tell({ type: 'forget', token });
    store(null);
  };
  return { token, signIn: store, signOut };
}
