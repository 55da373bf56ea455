// Inside an application that has its own OpenTelemetry, each of our spans is copied to that application's tracer.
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

export interface HostTracer extends Sink {
  /** The span that was active when the run began. */
  traceparent: string | undefined;
  adopt: AdoptHostSpan;
}

/** Every copy of the API shares this. Ours would refuse to use it when the host's copy is an older minor version. */
const REGISTRY = Symbol.for('opentelemetry.js.api.1');

/** Returns a sink for the host application's tracer, or undefined if it has registered none. */
export function joinHostTracer(): HostTracer | undefined {
  const registry = (globalThis as { [REGISTRY]?: { trace?: TracerProvider; context?: ContextManager } })[REGISTRY];
  const tracer = registry?.trace?.getTracer('truerun', version);
  if (!tracer) return undefined;
  const active = registry?.context?.active() ?? ROOT_CONTEXT;
  const caller = trace.getSpanContext(active);
  const copies = new Map<string, Span>();
  return {
    traceparent: caller && isSpanContextValid(caller) ? formatTraceparent(caller) : undefined,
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
      return ids;
    },
    write(event) {
      const copy = copies.get(event.spanID);
      if (!copy || !('terminalReason' in event)) return;
      copies.delete(event.spanID);
      endSpanCopy(copy, event.span);
    },
  };
}
