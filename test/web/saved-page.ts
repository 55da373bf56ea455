import { loadTrace } from '../../src/web/run/saved-trace.ts';

/** The trace that a saved page's script would read from it. */
export function loadPage(html: string) {
  return loadTrace((name) => JSON.parse(new RegExp(`id="data-${name}">(.*)</script>`).exec(html)![1]!));
}
