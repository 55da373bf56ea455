// The orders in which the toolbar steps through the spans that deserve a look.
import { toTokenBuckets } from '../../protocol/usage.ts';
import type { TraceSpan } from '../../trace/tree.ts';
import { isFrame } from './rows.ts';
import { findEnd } from './view-context.ts';

function rank(spans: TraceSpan[], measure: (span: TraceSpan) => number): TraceSpan[] {
  return spans.toSorted((a, b) => measure(b) - measure(a));
}

/**
 * A session lasts as long as all the work in it, so it is left out, as is the call that only waits for one. So is a
 * wait in the queue.
 */
export function rankByTime(spans: TraceSpan[], now: number | undefined): TraceSpan[] {
  const isSession = (span: TraceSpan): boolean => isFrame(span) || span.kind === 'child';
  const work = spans.filter((span) => span.kind !== 'queue' && !isSession(span) && !span.children.some(isSession));
  return rank(work, (span) => findEnd(span, now) - span.start);
}

/** The model calls by cost. Where no price is known, tokens decide. */
export function rankByCost(spans: TraceSpan[]): TraceSpan[] {
  const calls = spans.filter(({ kind }) => kind === 'attempt');
  const byTokens = rank(calls, ({ usage }) => toTokenBuckets(usage)?.total ?? 0);
  return rank(byTokens, ({ usage }) => usage.costUSD ?? 0);
}
