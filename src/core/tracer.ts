import {
  type Context,
  type HrTime,
  ROOT_CONTEXT,
  type Span,
  type SpanKind,
  trace,
  type Tracer,
} from '@opentelemetry/api';
import { AlwaysOnSampler, RandomIdGenerator, TracerProvider } from '@opentelemetry/sdk-trace';
import type { Attributes } from '../protocol/events.ts';
import type { Feed } from './feed.ts';
import { Mirror } from './mirror.ts';

export interface SpanIDs {
  traceId: string;
  spanId: string;
  traceFlags: number;
}

/**
 * Starts a copy of one of our spans in a host application's tracer, and returns its ids for our span to use. If it
 * returns undefined, we generate our own.
 */
export type AdoptHostSpan = (span: {
  name: string;
  kind: SpanKind;
  attributes: Attributes;
  startTime: HrTime;
  parent: SpanIDs | undefined;
}) => SpanIDs | undefined;

export function formatTraceparent({ traceId, spanId, traceFlags }: SpanIDs): string {
  return `00-${traceId}-${spanId}-0${traceFlags & 1}`;
}

export function toHrTime(milliseconds: number): HrTime {
  const micros = Math.round(milliseconds * 1000);
  return [Math.floor(micros / 1e6), (micros % 1e6) * 1000];
}

export interface TracerOptions {
  /** The caller's span. */
  parent?: SpanIDs | undefined;
  adopt?: AdoptHostSpan | undefined;
  capturesContent: boolean;
}

/** The private tracer of one invocation: always on and never registered, so that no setting can blind the mirror. */
export class InvocationTracer {
  readonly feed: Feed;
  readonly mirror = new Mirror();
  readonly outside: Context;
  readonly capturesContent: boolean;
  readonly #tracer: Tracer;
  readonly #adopt: AdoptHostSpan | undefined;
  /** One clock for all spans, so that a child never seems to outlast its parent. */
  readonly #epoch = Date.now() - performance.now();
  #adopted: SpanIDs | undefined;

  constructor(feed: Feed, { parent, adopt, capturesContent }: TracerOptions) {
    this.feed = feed;
    this.outside = parent ? trace.setSpanContext(ROOT_CONTEXT, { ...parent, isRemote: true }) : ROOT_CONTEXT;
    this.capturesContent = capturesContent;
    this.#adopt = adopt;
    const random = new RandomIdGenerator();
    this.#tracer = new TracerProvider({
      sampler: new AlwaysOnSampler(),
      spanLimits: { attributeCountLimit: Infinity },
      spanProcessors: [this.mirror],
      idGenerator: {
        generateTraceId: () => this.#adopted?.traceId ?? random.generateTraceId(),
        generateSpanId: () => this.#adopted?.spanId ?? random.generateSpanId(),
      },
    }).getTracer('truerun');
  }

  /** The time in milliseconds since 1970. */
  now(): number {
    return this.#epoch + performance.now();
  }

  startSpan(name: string, kind: SpanKind, attributes: Attributes, context: Context, startMs: number): Span {
    const startTime = toHrTime(startMs);
    this.#adopted = this.#adopt?.({
      name,
      kind,
      attributes,
      startTime,
      parent: trace.getSpanContext(context),
    });
    return this.#tracer.startSpan(name, { kind, attributes, startTime }, context);
  }
}
