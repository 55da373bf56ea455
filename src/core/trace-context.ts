// The W3C trace context that a run takes from its caller, and passes on to what it starts.
import { parseTraceParent } from '@opentelemetry/core';
import type { Env } from '../util/env.ts';
import type { Secrets } from './secrets.ts';
import type { SpanIDs } from './tracer.ts';

/** The fields have the names of the HTTP headers, which MCP and ACP also use in `_meta`. */
export interface TraceContext {
  traceparent?: string | undefined;
  tracestate?: string | undefined;
  baggage?: string | undefined;
}

/** The W3C's limit for baggage, which is above what it asks for `tracestate`. */
const USABLE_HEADER = /^[\t -~]{1,8192}$/;

/** As the W3C asks, a value that does not parse starts a new trace. */
export function parseParent(traceparent: string | undefined): SpanIDs | undefined {
  return parseTraceParent(traceparent?.trim() ?? '') ?? undefined;
}

/** What can be passed on of a caller's context. `tracestate` belongs to the caller's trace, so it needs a parent. */
export function selectPassedOn(caller: TraceContext, secrets: Secrets): Omit<TraceContext, 'traceparent'> {
  const keep = (value = ''): string | undefined =>
    USABLE_HEADER.test(value) && !secrets.withholds(value) ? value : undefined;
  return { tracestate: parseParent(caller.traceparent) && keep(caller.tracestate), baggage: keep(caller.baggage) };
}

export function readTraceVariables(env: Env): TraceContext {
  return { traceparent: env.TRACEPARENT, tracestate: env.TRACESTATE, baggage: env.BAGGAGE };
}

/** The variables for a process. One that is undefined is unset, so that no part of another trace is inherited. */
export function toTraceVariables({ traceparent, tracestate, baggage }: TraceContext): Env {
  return { TRACEPARENT: traceparent, TRACESTATE: tracestate, ...(baggage && { BAGGAGE: baggage }) };
}

/** Whether the settings ask for this process's spans to be exported. */
export function exportsTraces(env: Env): boolean {
  if (/^true$/i.test(env.OTEL_SDK_DISABLED ?? '')) return false;
  const { OTEL_TRACES_EXPORTER: exporter, OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: own } = env;
  return exporter ? exporter !== 'none' : !!(own || env.OTEL_EXPORTER_OTLP_ENDPOINT);
}
