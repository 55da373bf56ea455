// Inside an application that has its own OpenTelemetry, each of our spans has a twin in that application's tracer.
import {
  type ContextManager,
  isSpanContextValid,
  ROOT_CONTEXT,
  type Span,
  trace,
  type TracerProvider,
} from '@opentelemetry/api';
import type { Sink } from '../core/feed.ts';
import { type AdoptHostSpan, formatTraceparent } from '../core/tracer.ts';
import { version } from '../util/version.ts';
import { endSpanCopy } from './span-copy.ts';

export interface Host extends Sink {
  /** The span that was active when the run began. */
  traceparent: string | undefined;
  adopt: AdoptHostSpan;
}

/** Every copy of the API shares this. Ours would refuse to use it when the host's copy is an older minor version. */
const REGISTRY = Symbol.for('opentelemetry.js.api.1');

export function joinHost(): Host | undefined {
  const registry = (globalThis as { [REGISTRY]?: { trace?: TracerProvider; context?: ContextManager } })[REGISTRY];
  const tracer = registry?.trace?.getTracer('truerun', version);
  if (!tracer) return undefined;
  const active = registry?.context?.active() ?? ROOT_CONTEXT;
  const caller = trace.getSpanContext(active);
  const twins = new Map<string, Span>();
  return {
    traceparent: caller && isSpanContextValid(caller) ? formatTraceparent(caller) : undefined,
    adopt({ name, parent, ...options }) {
      const twin = parent && twins.get(parent.spanId);
      const context = twin
        ? trace.setSpan(active, twin)
        : parent && parent.spanId !== caller?.spanId
          ? trace.setSpanContext(active, parent)
          : active;
      const span = tracer.startSpan(name, options, context);
      const ids = span.spanContext();
      // A tracer that is switched off gives no ids, or its parent's again.
      if (!isSpanContextValid(ids) || ids.spanId === parent?.spanId) return undefined;
      twins.set(ids.spanId, span);
      return ids;
    },
    write(event) {
      const twin = twins.get(event.spanID);
      if (!twin || !('terminalReason' in event)) return;
      twins.delete(event.spanID);
      endSpanCopy(twin, event.span);
    },
  };
}
