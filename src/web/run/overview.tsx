// What happened in a run. A saved page renders this in Node too, for readers without scripts, so it needs no DOM.
import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import type { TraceSummary } from '../../trace/summary.ts';
import type { Trace, TraceSpan } from '../../trace/tree.ts';
import { Changes } from './changes.tsx';
import { Checks, CommandResult } from './checks.tsx';
import { Header, type HeaderProps } from './header.tsx';
import { Markdown } from './markdown.tsx';
import { Output } from './output.tsx';
import { Verdict } from './verdict.tsx';

export interface OverviewProps extends Omit<HeaderProps, 'root'> {
  trace: Trace;
  summary: TraceSummary;
  patch: string | undefined;
}

/** The spans of one run, in a stream that may hold several. */
function listRunSpans({ spans }: Trace, { roots, root }: TraceSummary): TraceSpan[] {
  const next = root && roots[roots.indexOf(root) + 1];
  return root ? spans.slice(spans.indexOf(root), next && spans.indexOf(next)) : [];
}

function Answer({ root }: { root: TraceSpan }): VNode | null {
  const { Answer: text, Result: result } = root.content.texts;
  if (!text && !result) return null;
  return (
    <section class="card panel" aria-label="Answer">
      <header>
        <h2>Answer</h2>
      </header>
      {text && <Markdown text={text} />}
      {result && <Output text={result} />}
    </section>
  );
}

export function Overview({ trace, summary, patch, title, actions }: OverviewProps): VNode {
  const { root, state, path } = summary;
  const spans = useMemo(() => listRunSpans(trace, summary), [trace, summary]);
  const checks = useMemo(() => spans.filter(({ kind }) => kind === 'check'), [spans]);
  const cause = path.at(-1);
  return (
    <>
      <Header root={root} title={title} actions={actions} />
      {root && <Verdict trace={trace} summary={summary} />}
      {root && state === 'ok' && <Answer root={root} />}
      <div class="panels">
        {(cause?.kind === 'setup' || cause?.kind === 'hook') && (
          <section class="card panel" aria-label="Failed command">
            <header>
              <h2>Failed {cause.kind === 'setup' ? 'set-up command' : 'hook'}</h2>
            </header>
            <CommandResult span={cause} />
          </section>
        )}
        <Checks checks={checks} />
        <Changes spans={spans} changes={root?.run?.result?.changes} patch={patch} />
      </div>
    </>
  );
}
