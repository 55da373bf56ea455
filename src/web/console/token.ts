// The token lives in the tab's session storage, so it is gone when the tabs are closed. A new tab asks the open ones
// for it, which lets a run be opened in a tab of its own.
import { useEffect, useState } from 'preact/hooks';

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
  const store = (next: string | null): void => {
    if (next === null) sessionStorage.removeItem(KEY);
    else sessionStorage.setItem(KEY, next);
    setToken(next);
  };
  useEffect(() => {
    otherTabs.addEventListener('message', ({ data }: MessageEvent<TabMessage>) => {
      const own = sessionStorage.getItem(KEY);
      if (data.type === 'ask' && own) tell({ type: 'give', token: own });
      else if (data.type === 'give' && !own) store(data.token);
      else if (data.type === 'forget' && data.token === own) store(null);
    });
    if (!token) tell({ type: 'ask' });
  }, []);
  const signOut = (): void => {
    if (token) tell({ type: 'forget', token });
    store(null);
  };
  return { token, signIn: store, signOut };
}
