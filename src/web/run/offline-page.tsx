// The page that `truerun trace --html` writes. This runs in Node, and offline-main.tsx in the browser.
import { summarizeTrace } from '../../trace/summary.ts';
import type { Trace } from '../../trace/tree.ts';
import { renderPage } from '../page.tsx';
import { findRunTitle } from './header.tsx';
import script from './offline-main.tsx?bundle';
import { Overview } from './overview.tsx';
import { saveTrace } from './saved-trace.ts';
import styles from './run.css?bundle';

/** The pieces of one file that loads nothing. Without scripts it shows the overview, and with them the whole view. */
export function renderOfflinePage(trace: Trace, patch: string | undefined): Iterable<string> {
  const summary = summarizeTrace(trace);
  function* data(): Iterable<[string, unknown]> {
    yield* saveTrace(trace);
    yield ['patch', patch ?? null];
  }
  const body = (
    <main class="page">
      <article class="run">
        <Overview trace={trace} summary={summary} patch={patch} />
        <p class="muted">The conversation and the waterfall need scripts. Open this file in a browser to see them.</p>
      </article>
    </main>
  );
  const title = `${summary.verdict} · ${findRunTitle(summary.root)} · truerun`;
  return renderPage({ title, body, styles: [styles], script, data: data() }).pieces;
}
