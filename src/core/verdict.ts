import type { Attributes, Verdict } from '../protocol/events.ts';
import type { Failure } from '../protocol/failure.ts';
import { exitCodeFor, type Reason, reasons } from '../protocol/reasons.ts';
import type { Usage } from '../protocol/usage.ts';
import { genAIUsageAttributes, REASON_ATTRIBUTE, usageAttributes } from './attributes.ts';
import type { Facts } from './facts.ts';

/** The status and attributes with which a span ends. */
export function endAttributes(
  kind: Facts['kind'],
  failure: Failure | undefined,
  usage: Usage,
): { status: 'OK' | 'ERROR'; attributes: Attributes } {
  const reason = failure?.reason ?? 'completed';
  const status = failure ? 'ERROR' : 'OK';
  const attributes: Attributes = {
    [REASON_ATTRIBUTE]: reason,
    ...usageAttributes(usage),
    ...(kind === 'attempt' && genAIUsageAttributes(usage)),
    ...(kind === 'invocation' && { 'process.exit.code': exitCodeFor(status, reason) }),
    ...(failure && { 'error.type': reason }),
    ...(failure?.code && { 'truerun.error.code': failure.code }),
  };
  return { status, attributes };
}

/** Reads the verdict back from an ended span, which is the only place that it is kept. */
export function readVerdict(kind: Facts['kind'], span: Verdict['span'], usage: Usage): Verdict {
  const terminalReason = span.attributes[REASON_ATTRIBUTE] as Reason;
  const aborted = kind === 'attempt' && reasons[terminalReason].stop === 'cancelled';
  return {
    status: span.status === 'OK' ? 'completed' : aborted ? 'aborted' : 'error',
    terminalReason,
    usage,
    durationMs: Math.round(Number(BigInt(span.endTimeUnixNano) - BigInt(span.startTimeUnixNano)) / 1e6),
    span,
  };
}

/** The OTLP status message of a failed span. It holds no content. */
export function statusMessage(attributes: Attributes): string {
  const code = attributes['truerun.error.code'];
  return `${reasons[attributes[REASON_ATTRIBUTE] as Reason].meaning}${code ? ` (${String(code)})` : ''}`;
}
