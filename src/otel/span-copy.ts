// Helpers for the copy of one of our spans in another tracer: the exporter's, or a host application's.
import { type HrTime, type Span, SpanStatusCode } from '@opentelemetry/api';
import { REASON_ATTRIBUTE } from '../core/attributes.ts';
import { statusMessage } from '../core/verdict.ts';
import type { Verdict } from '../protocol/events.ts';

export const parseUnixNano = (unixNano: string): HrTime => [Number(unixNano.slice(0, -9)), Number(unixNano.slice(-9))];

/** Ends the copy with the attributes, status and time with which our own span ended. */
export function endSpanCopy(copy: Span, { attributes, status, endTimeUnixNano }: Verdict['span']): void {
  // A limit on the count of attributes drops the latest, so the reason goes first.
  copy.setAttributes({ [REASON_ATTRIBUTE]: attributes[REASON_ATTRIBUTE], ...attributes });
  copy.setStatus({ code: SpanStatusCode[status], ...(status === 'ERROR' && { message: statusMessage(attributes) }) });
  copy.end(parseUnixNano(endTimeUnixNano));
}
