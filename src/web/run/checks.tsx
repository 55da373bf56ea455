import type { VNode } from 'preact';
import { spanOutcome } from '../../trace/outline.ts';
import type { TraceSpan } from '../../trace/tree.ts';
import { plural } from '../../util/text.ts';
import { Output } from './output.tsx';
import { Duration, Ending, Icon, SpanLink } from './span-parts.tsx';

export const formatRound = (round: number | undefined): string => (round ? `round ${round}` : 'before the agent');

/** A command and its output, which is open if it failed. */
export function CommandResult({ span }: { span: TraceSpan }): VNode {
  const outcome = spanOutcome(span);
  const hasFailed = outcome === 'failed';
  const output = span.content.texts.Output;
  return (
    <details class="item" open={hasFailed}>
      <summary>
        <Icon name="chevron" />
        <Icon name={outcome} />
        <code>{span.subject}</code>
        {span.exitCode ? <span class="badge failed">exit {span.exitCode}</span> : <Ending span={span} />}
        <Duration span={span} />
      </summary>
      {!span.exitCode && span.message && <p class="remark">{span.message}</p>}
      {output ? (
        <Output text={output} fromEnd hasFailed={hasFailed} />
      ) : (
        <p class="remark">{span.reason ? 'It printed nothing.' : 'Its output comes when it ends.'}</p>
      )}
    </details>
  );
}

/** The checks of the latest round, which decide the run, and a link to each earlier round. */
export function Checks({ checks }: { checks: TraceSpan[] }): VNode | null {
  const rounds = new Map<number | undefined, TraceSpan[]>();
  for (const check of checks) rounds.set(check.round, [...(rounds.get(check.round) ?? []), check]);
  const earlier = [...rounds.values()];
  const latest = earlier.pop();
  if (!latest) return null;
  const passed = latest.filter(({ reason }) => reason === 'completed').length;
  return (
    <section class="card panel" aria-label="Checks">
      <header>
        <h2>Checks</h2>
        <span class="muted">
          {passed} of {latest.length} passed, {formatRound(latest[0]!.round)}
        </span>
      </header>
      {latest.map((span) => (
        <CommandResult key={span.id} span={span} />
      ))}
      {earlier.length > 0 && (
        <p class="remark rounds">
          {plural(earlier.length, 'earlier round')}:
          {earlier.map((round) => {
            const failed = round.find(({ reason }) => reason !== 'completed');
            return (
              <SpanLink span={failed ?? round[0]!}>
                {formatRound(round[0]!.round)} ({failed ? 'failed' : 'passed'})
              </SpanLink>
            );
          })}
        </p>
      )}
    </section>
  );
}
