// Turns events back into spans and log records in the SDK, which then applies the user's sampler and limits.
import {
  type Context,
  createTraceState,
  type Logger,
  ROOT_CONTEXT,
  type Span,
  SpanKind,
  trace,
  type Tracer,
} from '@opentelemetry/api';
import { defaultResource, type Resource, resourceFromAttributes } from '@opentelemetry/resources';
import type { IdGenerator } from '@opentelemetry/sdk-trace';
import { CONTENT_ATTRIBUTES, TRUNCATED_ATTRIBUTE } from '../core/attributes.ts';
import { fitContent } from '../core/capture.ts';
import { Secrets } from '../core/secrets.ts';
import type { Attributes, RunEvent, StartEvent } from '../protocol/events.ts';
import { isEnd, isStart } from '../trace/spans.ts';
import { tryParseJSON } from '../util/json.ts';
import { type LogLevel, severities, toLogRecord } from './log.ts';
import { endSpanCopy, parseUnixNano } from './span-copy.ts';

const JSON_CONTENT = ['instructions', 'input', 'output', 'tools', 'arguments'] as const;

export const toResource = (attributes: Attributes): Resource =>
  defaultResource().merge(resourceFromAttributes(attributes));

/** Replays events as spans. It is also the SDK's id generator, so that each copy gets the ids of its original. */
export class Replay implements IdGenerator {
  /** Of the invocation whose event is being replayed. A saved file can hold those of several processes. */
  resource: Resource | undefined;
  readonly #invocations = new Map<string, { resource: Resource; copies: Map<string, Span> }>();
  readonly #valueLimit: number | undefined;
  #event!: RunEvent;
  /** Spans share a batch's copy of the resource only if they share the object. */
  #latest: { json: string; resource: Resource } | undefined;

  /** `valueLimit` is the length at which the SDK cuts a span's attributes. */
  constructor(valueLimit: number | undefined) {
    this.#valueLimit = valueLimit;
  }

  generateTraceId(): string {
    return this.#event.traceID;
  }

  generateSpanId(): string {
    return this.#event.spanID;
  }

  add(event: RunEvent, tracer: Tracer, log?: { logger: Logger; level: LogLevel }): void {
    this.#event = event;
    if (event.type === 'invocation_start') {
      this.#invocations.set(event.invocationID, { resource: this.#shared(event.resource), copies: new Map() });
    }
    const { resource, copies } = this.#invocations.get(event.invocationID)!;
    this.resource = resource;
    if (isStart(event)) {
      const { name, kind, startTimeUnixNano } = event.span;
      const options = { kind: SpanKind[kind], startTime: parseUnixNano(startTimeUnixNano) };
      copies.set(event.spanID, tracer.startSpan(name, options, parentContext(event, copies)));
    }
    const copy = copies.get(event.spanID)!;
    if (log) emit(event, copy, log.logger, log.level);
    if (!isEnd(event)) return;
    endSpanCopy(copy, { ...event.span, attributes: refitContent(event.span.attributes, this.#valueLimit) });
    copies.delete(event.spanID);
    if (event.type === 'invocation_complete') this.#invocations.delete(event.invocationID);
  }

  #shared(attributes: Attributes): Resource {
    const json = JSON.stringify(attributes);
    if (this.#latest?.json !== json) this.#latest = { json, resource: toResource(attributes) };
    return this.#latest.resource;
  }
}

/** Shortens captured JSON before the SDK would cut it as text. */
function refitContent(attributes: Attributes, limit: number | undefined): Attributes {
  if (limit === undefined) return attributes;
  const fitted = { ...attributes };
  for (const kind of JSON_CONTENT) {
    const name = CONTENT_ATTRIBUTES[kind];
    const json = attributes[name];
    const value = typeof json === 'string' && json.length > limit ? tryParseJSON(json) : undefined;
    if (typeof value !== 'object') continue;
    fitted[name] = fitContent(kind, value, new Secrets(), limit).text;
    fitted[TRUNCATED_ATTRIBUTE] = true;
  }
  return fitted;
}

function parentContext(event: StartEvent, copies: Map<string, Span>): Context {
  const spanId = event.span.parentSpanID;
  if (spanId === null) return ROOT_CONTEXT;
  if (event.type !== 'invocation_start') return trace.setSpan(ROOT_CONTEXT, copies.get(spanId)!);
  const { traceID: traceId, traceFlags } = event;
  const traceState = event.traceState === undefined ? undefined : createTraceState(event.traceState);
  return trace.setSpanContext(ROOT_CONTEXT, { traceId, spanId, traceFlags, traceState, isRemote: true });
}

function emit(event: RunEvent, copy: Span, logger: Logger, least: LogLevel): void {
  const record = toLogRecord(event, least);
  if (!record) return;
  // With traces off, the copy has no ids of its own.
  const ids = { ...copy.spanContext(), traceId: event.traceID, spanId: event.spanID };
  logger.emit({
    eventName: `truerun.${event.type}`,
    timestamp: new Date(event.timestamp),
    severityNumber: severities[record.level],
    severityText: record.level.toUpperCase(),
    body: record.message,
    attributes: record.attributes,
    context: trace.setSpanContext(ROOT_CONTEXT, ids),
  });
}
