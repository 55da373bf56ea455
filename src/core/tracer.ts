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

/** The copy of one of our spans in a host application's tracer. */
export interface HostSpan {
  /** Our span takes these too. */
  ids: SpanIDs;
  /** Runs `work` with the copy as the host's active span, so that the host's own spans go beneath it. */
  activate<T>(work: () => T): T;
}

/** Starts a copy of one of our spans in a host application's tracer. If it returns undefined, we generate our own ids. */
export type AdoptHostSpan = (span: {
  name: string;
  kind: SpanKind;
  attributes: Attributes;
  startTime: HrTime;
  parent: SpanIDs | undefined;
}) => HostSpan | undefined;

export function formatTraceparent({ traceId, spanId, traceFlags }: SpanIDs): string {
  return `00-${traceId}-${spanId}-0${traceFlags & 1}`;
}

/** Converts milliseconds since 1970, keeping whole microseconds. */
export function toHrTime(milliseconds: number): HrTime {
  const micros = Math.round(milliseconds * 1000);
  return [Math.floor(micros / 1e6), (micros % 1e6) * 1000];
}

export interface TracerOptions {
  /** The caller's span. */
  parent?: SpanIDs | undefined;
  adopt?: AdoptHostSpan | undefined;
  capturesContent: boolean;
  /** The caller's baggage, which is passed on but never written to the stream. */
  baggage?: string | undefined;
  /** Whether anyone collects this trace. If not, a provider has no use for its ids. */
  isCollected?: boolean;
}

/** The private tracer of one invocation: always on and never registered, so that no setting can blind the mirror. */
export class InvocationTracer {
  readonly feed: Feed;
  readonly mirror = new Mirror();
  readonly outside: Context;
  readonly capturesContent: boolean;
  readonly baggage: string | undefined;
  readonly isCollected: boolean;
  readonly #tracer: Tracer;
  readonly #adopt: AdoptHostSpan | undefined;
  /** One clock for all spans, so that a child never seems to outlast its parent. */
  readonly #epoch = Date.now() - performance.now();
  #adopted: SpanIDs | undefined;

  constructor(feed: Feed, { parent, adopt, capturesContent, baggage, isCollected = false }: TracerOptions) {
    this.feed = feed;
    this.outside = parent ? trace.setSpanContext(ROOT_CONTEXT, { ...parent, isRemote: true }) : ROOT_CONTEXT;
    this.capturesContent = capturesContent;
    this.baggage = baggage;
    this.isCollected = isCollected;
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

  startSpan(
    name: string,
    kind: SpanKind,
    attributes: Attributes,
    context: Context,
    startMs: number,
  ): { span: Span; copy: HostSpan | undefined } {
    const startTime = toHrTime(startMs);
    const copy = this.#adopt?.({
      name,
      kind,
      attributes,
      startTime,
      parent: trace.getSpanContext(context),
    });
    this.#adopted = copy?.ids;
    return { span: this.#tracer.startSpan(name, { kind, attributes, startTime }, context), copy };
  }
}
