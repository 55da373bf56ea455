import type { ComponentChildren, VNode } from 'preact';
import { useContext, useMemo } from 'preact/hooks';
import { reasons } from '../../protocol/reasons.ts';
import { formatDuration, formatTokens, formatKnownCost } from '../../trace/format.ts';
import { countSpans, findWorkStart } from '../../trace/outline.ts';
import type { TraceSummary } from '../../trace/summary.ts';
import type { Trace } from '../../trace/tree.ts';
import { Markdown } from './markdown.tsx';
import { suggestNextStep } from './next-step.ts';
import { Icon, SpanLink } from './span-parts.tsx';
import { findEnd, ViewContext } from './view-context.ts';

function Entry({ name, children }: { name: string; children: ComponentChildren }): VNode {
  return (
    <div>
      <dt>{name}</dt>
      <dd>{children}</dd>
    </div>
  );
}

/** A message is no Markdown, but it puts a command between backticks. */
function Message({ text }: { text: string }): VNode {
  return (
    <p class="message">
      {text.split(/(?<!`)`([^`\n]+)`(?!`)/).map((part, at) => (at % 2 ? <code>{part}</code> : part))}
    </p>
  );
}

/** How the run ended, why, what to do about it, and what it took. */
export function Verdict({ trace, summary }: { trace: Trace; summary: TraceSummary }): VNode {
  const { now } = useContext(ViewContext);
  const { state, verdict, reason, messages, path, roots, root, queuedMs, usage } = summary;
  const spans = useMemo(() => countSpans(trace.spans), [trace]);
  const durationMs = roots.reduce((ms, span) => ms + findEnd(span, now) - findWorkStart(span), 0);
  const nextStep = suggestNextStep(summary);
  return (
    <section class={`card verdict ${state}`} aria-label="Verdict">
      <header>
        <Icon name={state} />
        <h2 aria-live="polite">{verdict}</h2>
        {reason && <p class="muted">{reasons[reason].meaning}</p>}
      </header>
      {(nextStep || roots.length > 1) && (
        <dl class="cause">
          {roots.length > 1 && (
            <Entry name="Run">
              This stream holds {roots.length} runs. This is number {roots.indexOf(root!) + 1}, and the totals cover
              all.
            </Entry>
          )}
          {messages.length > 0 && (
            <Entry name="Cause">
              {messages.map((message) => (
                <Message text={message} />
              ))}
            </Entry>
          )}
          {path.length > 1 && (
            <Entry name="Where">
              {path.map((span, at) => [at > 0 && ' › ', span ? <SpanLink span={span}>{span.name}</SpanLink> : '…'])}
            </Entry>
          )}
          {nextStep && (
            <Entry name="Next step">
              <Markdown text={nextStep} />
            </Entry>
          )}
        </dl>
      )}
      <dl class="totals">
        <Entry name="Time">{formatDuration(durationMs)}</Entry>
        {queuedMs > 0 && <Entry name="Queued">{formatDuration(queuedMs)}</Entry>}
        <Entry name="Cost">{formatKnownCost(usage)}</Entry>
        <Entry name="Tokens">{usage.status === 'missing' ? 'unknown' : formatTokens(usage)}</Entry>
        <Entry name="Work">{spans}</Entry>
        {Boolean(root?.run?.result?.denials) && <Entry name="Denied calls">{root!.run!.result!.denials}</Entry>}
      </dl>
    </section>
  );
}
