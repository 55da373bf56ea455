import { type Context, createContextKey, type HrTime, SpanKind, SpanStatusCode } from '@opentelemetry/api';
import type { ReadableSpan, SpanProcessor } from '@opentelemetry/sdk-trace';
import type { Attributes, OpenSpan, RunEvent } from '../protocol/events.ts';
import type { Failure } from '../protocol/failure.ts';
import type { Usage } from '../protocol/usage.ts';
import type { Facts } from './facts.ts';
import type { Feed } from './feed.ts';
import { endEvents, invocationEndEvents, type SessionPosition, startEvent } from './span-events.ts';
import { readVerdict } from './verdict.ts';

/** What a span's lines need beyond the span. Content is kept here, where no exporter can reach it. */
export interface MirroredSpan {
  readonly facts: Facts;
  readonly feed: Feed;
  readonly usage: Usage;
  readonly failure: Failure | undefined;
  readonly sessionPosition: SessionPosition;
}

/** The key of a span's scope in its context. The trace id cannot serve, since invocations may share one. */
export const MIRRORED_SPAN: symbol = createContextKey('truerun subject');

const nanos = ([seconds, rest]: HrTime): string => `${seconds}${String(rest).padStart(9, '0')}`;

function opened(span: ReadableSpan): OpenSpan {
  return {
    name: span.name,
    kind: span.kind === SpanKind.CLIENT ? 'CLIENT' : 'INTERNAL',
    parentSpanID: span.parentSpanContext?.spanId ?? null,
    startTimeUnixNano: nanos(span.startTime),
    attributes: { ...span.attributes } as Attributes,
  };
}

/** Writes the spans of one invocation to its feed. */
export class Mirror implements SpanProcessor {
  /** The last line written. Once the root has ended, it is the invocation's result. */
  last: RunEvent | undefined;
  readonly #subjects = new WeakMap<ReadableSpan, MirroredSpan>();
  #reportedFailure: Failure | undefined;

  onStart(span: ReadableSpan, context: Context): void {
    const subject = context.getValue(MIRRORED_SPAN) as MirroredSpan;
    const { facts, feed } = subject;
    this.#subjects.set(span, subject);
    if (facts.kind === 'session' && !facts.child) feed.sessionID = facts.sessionID;
    feed.publish(
      span.spanContext(),
      startEvent(facts, opened(span), () => subject.sessionPosition),
    );
  }

  onEnd(span: ReadableSpan): void {
    const subject = this.#subjects.get(span)!;
    const { facts, feed, usage, failure } = subject;
    const status = span.status.code === SpanStatusCode.OK ? 'OK' : 'ERROR';
    const verdict = readVerdict(facts.kind, { ...opened(span), endTimeUnixNano: nanos(span.endTime), status }, usage);
    if (facts.kind === 'session' && !facts.child) this.#reportedFailure = failure;
    const lines =
      facts.kind === 'invocation'
        ? invocationEndEvents(facts, { verdict, failure }, failure === this.#reportedFailure)
        : endEvents(facts, { verdict, failure }, () => subject.sessionPosition);
    for (const line of lines) this.last = feed.publish(span.spanContext(), line);
  }

  async forceFlush(): Promise<void> {}

  async shutdown(): Promise<void> {}
}
