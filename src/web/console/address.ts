// The address holds all that a link should carry: the filters in its query, and the run and span after the `#`.
import { useEffect, useState } from 'preact/hooks';

export interface ConsoleAddress {
  query: URLSearchParams;
  /** As the link gives it, so it may name no run. */
  runID: string | undefined;
}

function readAddress(): ConsoleAddress {
  return { query: new URLSearchParams(location.search), runID: location.hash.slice(1).split('/')[0] || undefined };
}

export function useAddress(): ConsoleAddress {
  const [address, setAddress] = useState(readAddress);
  useEffect(() => {
    const update = (): void => setAddress(readAddress());
    update();
    // This event also follows a click on a link to a `#`.
    addEventListener('popstate', update);
    return () => removeEventListener('popstate', update);
  }, []);
  return address;
}

/** Goes to another address of the console without loading the page again. */
export function navigate(href: string): void {
  history.pushState(null, '', href);
  dispatchEvent(new PopStateEvent('popstate'));
}

/** The click handler of a link within the console. A click that opens a new tab is left to the browser. */
export function followLink(event: MouseEvent): void {
  if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  navigate((event.currentTarget as HTMLAnchorElement).href);
}

/** The address of the list with these parameters replaced. An empty value removes one. It starts at the first page. */
export function linkToList(query: URLSearchParams, changes: Record<string, string | string[]>): string {
  const next = new URLSearchParams(query);
  for (const [name, values] of Object.entries({ after: '', ...changes })) {
    next.delete(name);
    for (const value of [values].flat()) if (value) next.append(name, value);
  }
  return next.size > 0 ? `?${next}` : location.pathname;
}
