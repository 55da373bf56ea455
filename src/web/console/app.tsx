import type { VNode } from 'preact';
import { useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import type { ApiAccount } from '../../protocol/service-api.ts';
import { followLink, useAddress } from './address.ts';
import { Api } from './api.ts';
import { NewRun } from './new-run.tsx';
import { Overview } from './overview.tsx';
import { usePoll } from './poll.ts';
import { RunPage } from './run-page.tsx';
import { SignIn } from './sign-in.tsx';
import { useToken } from './token.ts';

const ACCOUNT_POLL_MS = 5000;

export function App(): VNode {
  const { token, signIn, signOut } = useToken();
  const [wasRefused, setRefused] = useState(false);
  const leave = (isRefused: boolean): void => {
    setRefused(isRefused);
    signOut();
  };
  const api = useMemo(() => token && new Api(token, () => leave(true)), [token]);
  if (!api) return <SignIn wasRefused={wasRefused} onToken={signIn} />;
  return <Console key={token} api={api} onSignOut={() => leave(false)} />;
}

function Console({ api, onSignOut }: { api: Api; onSignOut: () => void }): VNode {
  const { query, runID } = useAddress();
  const account = usePoll(
    'account',
    (signal) => api.json<ApiAccount>('account', { signal }),
    () => ACCOUNT_POLL_MS,
  );
  useScrollForPage(runID);
  return (
    <>
      <header class="top-bar">
        <a class="brand" href={location.pathname} onClick={followLink}>
          truerun
        </a>
        {account.value && <span class="badge account">{account.value.tenant}</span>}
        {account.value && <NewRun api={api} account={account.value} />}
        <button onClick={onSignOut}>Sign out</button>
      </header>
      <main class="page">
        <Overview api={api} account={account} query={query} isShown={runID === undefined} />
        {runID !== undefined && <RunPage key={runID} api={api} id={runID} />}
      </main>
    </>
  );
}

/** A run opens at its top, and the list comes back where it was left. */
function useScrollForPage(runID: string | undefined): void {
  const listScroll = useRef(0);
  useLayoutEffect(() => {
    history.scrollRestoration = 'manual';
    scrollTo(0, runID === undefined ? listScroll.current : 0);
    if (runID !== undefined) return undefined;
    const remember = (): void => {
      listScroll.current = scrollY;
    };
    // Capturing puts this before the listener that replaces the list, which makes the page shorter.
    addEventListener('popstate', remember, { capture: true });
    return () => removeEventListener('popstate', remember, { capture: true });
  }, [runID]);
}
