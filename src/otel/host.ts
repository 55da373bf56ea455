// Inside an application that has its own OpenTelemetry, our spans are copied to its tracer and our metrics go to its meter.
import {
  type Context,
  type ContextManager,
  defaultTextMapSetter,
  isSpanContextValid,
  type MeterProvider,
  ROOT_CONTEXT,
  type Span,
  trace,
  type Tracer,
  type TracerProvider,
} from '@opentelemetry/api';
import { W3CBaggagePropagator, W3CTraceContextPropagator } from '@opentelemetry/core';
import type { Sink } from '../core/feed.ts';
import type { TraceContext } from '../core/trace-context.ts';
import type { AdoptHostSpan } from '../core/tracer.ts';
import { version } from '../util/version.ts';
import { createMetricsRecorder } from './metrics.ts';
import { endSpanCopy } from './span-copy.ts';

/** What one run needs to join the host's telemetry. It is empty if the host has registered none. */
export interface HostTelemetry {
  sinks: Sink[];
  /** The span and the baggage that were active when the run began. */
  caller: TraceContext;
  adopt: AdoptHostSpan | undefined;
}

interface Registry {
  trace?: TracerProvider;
  metrics?: MeterProvider;
  context?: ContextManager;
}

/** Every copy of the API shares this. Ours would refuse to use it when the host's copy is an older minor version. */
const REGISTRY = Symbol.for('opentelemetry.js.api.1');

const metricSinks = new WeakMap<MeterProvider, Sink>();

export function joinHost(): HostTelemetry {
  const registry = (globalThis as { [REGISTRY]?: Registry })[REGISTRY] ?? {};
  const active = registry.context?.active() ?? ROOT_CONTEXT;
  const caller: TraceContext = {};
  for (const propagator of [new W3CTraceContextPropagator(), new W3CBaggagePropagator()]) {
    propagator.inject(active, caller, defaultTextMapSetter);
  }
  const tracer = registry.trace && joinTracer(registry.trace.getTracer('truerun', version), active, registry.context);
  const meter = registry.metrics && joinMeter(registry.metrics);
  return { sinks: [tracer, meter].filter((sink) => sink !== undefined), caller, adopt: tracer?.adopt };
}

function joinMeter(provider: MeterProvider): Sink {
  if (!metricSinks.has(provider)) {
    const record = createMetricsRecorder(provider.getMeter('truerun', version));
    record.startAtZero();
    metricSinks.set(provider, { write: record });
  }
  return metricSinks.get(provider)!;
}

function joinTracer(tracer: Tracer, active: Context, contexts?: ContextManager): Sink & { adopt: AdoptHostSpan } {
  const caller = trace.getSpanContext(active);
  const copies = new Map<string, Span>();
  return {
    adopt({ name, parent, ...options }) {
      const copy = parent && copies.get(parent.spanId);
      const context = copy
        ? trace.setSpan(active, copy)
        : parent && parent.spanId !== caller?.spanId
          ? trace.setSpanContext(active, parent)
          : active;
      const span = tracer.startSpan(name, options, context);
      const ids = span.spanContext();
      // A tracer that is switched off gives no ids, or its parent's again.
      if (!isSpanContextValid(ids) || ids.spanId === parent?.spanId) return undefined;
      copies.set(ids.spanId, span);
      return { ids, activate: (work) => (contexts ? contexts.with(trace.setSpan(active, span), work) : work()) };
    },
    write(event) {
      const copy = copies.get(event.spanID);
      if (!copy || !('terminalReason' in event)) return;
      copies.delete(event.spanID);
      endSpanCopy(copy, event.span);
    },
  };
}
