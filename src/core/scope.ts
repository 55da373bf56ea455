import { type Context, type Span, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import type { EventBody } from '../protocol/events.ts';
import { Failure, type Outcome } from '../protocol/failure.ts';
import { addUsage, noUsage, singleCallUsage, unknownCounts, type Usage } from '../protocol/usage.ts';
import { unlessAborted } from '../util/abort.ts';
import { createDeferred } from '../util/deferred.ts';
import {
  CAPTURED_ROOT_ATTRIBUTES,
  CONTENT_ATTRIBUTES,
  describeSpan,
  TENANT_ATTRIBUTE,
  TRUNCATED_ATTRIBUTE,
} from './attributes.ts';
import { type ContentKind, fitContent, listExchange } from './capture.ts';
import { CheckRound } from './check-round.ts';
import { type CommandFacts, type Facts, type InvocationFacts, isCommand, type SessionFacts } from './facts.ts';
import type { Feed } from './feed.ts';
import { MIRRORED_SPAN, type MirroredSpan } from './mirror.ts';
import type { SessionPosition } from './span-events.ts';
import type { TraceContext } from './trace-context.ts';
import { formatTraceparent, type HostSpan, type InvocationTracer, toHrTime } from './tracer.ts';
import { endAttributes } from './verdict.ts';

/** How long aborted work may take to stop before its span is closed without it. */
const GRACE_MS = { root: 5000, below: 3000 };

/** One span and the work inside it. It ends once, after everything beneath it, with one reason. */
export class Scope<F extends Facts = Facts> implements MirroredSpan {
  readonly facts: F;
  readonly feed: Feed;
  readonly root: Scope<InvocationFacts>;
  /** By `performance.now()`. */
  readonly startedAt: number = performance.now();
  /** The usage of all model calls that have ended at or beneath this span. An attempt sets its own. */
  usage: Usage;
  /** The first cause. */
  failure: Failure | undefined;
  readonly #tracing: InvocationTracer;
  readonly #parent: Scope | undefined;
  readonly #position: SessionPosition | undefined;
  readonly #span: Span;
  readonly #hostSpan: HostSpan | undefined;
  /** The span's start, in milliseconds since 1970. */
  readonly #startTime: number;
  readonly #context: Context;
  readonly #abort = new AbortController();
  readonly #open = new Set<Scope>();
  readonly #ended = createDeferred();
  /** Only the root has one. */
  #checkRound: CheckRound | undefined;
  #grace: NodeJS.Timeout | undefined;

  constructor(facts: F, tracing: InvocationTracer, parent?: Scope) {
    this.facts = facts;
    this.feed = tracing.feed;
    this.root = parent?.root ?? (this as Scope as Scope<InvocationFacts>);
    this.usage = facts.kind === 'attempt' ? singleCallUsage(unknownCounts, null) : noUsage;
    this.#tracing = tracing;
    this.#parent = parent;
    let sequenceNum = 0;
    this.#position =
      facts.kind === 'session' ? { session: facts, nextSequenceNum: () => sequenceNum++ } : parent && parent.#position;

    const { name, attributes } = describeSpan(facts, this.#position?.session.sessionID);
    const context = (parent ? parent.#context : tracing.outside).setValue(MIRRORED_SPAN, this);
    const kind = facts.kind === 'attempt' ? SpanKind.CLIENT : SpanKind.INTERNAL;
    const { tenant, queuedAt = Infinity } = this.root.facts;
    const own = {
      ...attributes,
      'truerun.invocation.id': this.feed.invocationID,
      ...(tenant && { [TENANT_ATTRIBUTE]: tenant }),
    };
    // The clock of the machine that queued the run may be ahead of ours.
    if (!parent) this.#startTime = Math.min(queuedAt, tracing.now());
    else this.#startTime = facts.kind === 'queue' ? parent.#startTime : tracing.now();
    ({ span: this.#span, copy: this.#hostSpan } = tracing.startSpan(name, kind, own, context, this.#startTime));
    this.#context = trace.setSpan(context, this.#span);
    if (parent) parent.#open.add(this);
  }

  get signal(): AbortSignal {
    return this.#abort.signal;
  }

  get sessionPosition(): SessionPosition {
    if (!this.#position) throw new Error('This span is outside any session.');
    return this.#position;
  }

  /** For a process or a server that this span calls. */
  get traceContext(): TraceContext & { traceparent: string } {
    const { traceFlags, traceState } = this.root.facts;
    const traceparent = formatTraceparent({ ...this.#span.spanContext(), traceFlags });
    return { traceparent, tracestate: traceState, baggage: this.#tracing.baggage };
  }

  /** For a request to a model. `tracestate` and `baggage` may name the caller's users and systems, so they stay here. */
  get providerHeaders(): Record<string, string> | undefined {
    return this.#tracing.isCollected ? { traceparent: this.traceContext.traceparent } : undefined;
  }

  get capturesContent(): boolean {
    return this.#tracing.capturesContent;
  }

  /** Runs `work` in a span beneath this one. It never rejects: a failure is a value. */
  async child<C extends Facts, T>(facts: C, work: (scope: Scope<C>) => Promise<T>): Promise<Outcome<T>> {
    return this.failure ?? this.cleanUp(facts, work);
  }

  /** As `child`, but also when this span has failed or was aborted. */
  async cleanUp<C extends Facts, T>(facts: C, work: (scope: Scope<C>) => Promise<T>): Promise<Outcome<T>> {
    if (!this.#span.isRecording()) return abandoned();
    return new Scope(facts, this.#tracing, this).run(work);
  }

  /** Ends the root's wait in a queue, if it was in one, with a span that shows the wait. */
  recordQueueWait(): void {
    if (this.root.facts.queuedAt === undefined) return;
    const wait = new Scope({ kind: 'queue' }, this.#tracing, this);
    wait.failure = this.failure;
    wait.close();
  }

  async run<T>(work: (scope: this) => Promise<T>): Promise<Outcome<T>> {
    let value: T;
    const finish = async (): Promise<void> => {
      try {
        value = await (this.#hostSpan ? this.#hostSpan.activate(() => work(this)) : work(this));
      } catch (error) {
        this.fail(error);
      }
      if (this.#open.size > 0) await this.abandonChildren();
      this.close();
    };
    await Promise.race([finish(), this.#ended.promise]);
    return this.failure ?? { reason: 'completed', value: value! };
  }

  /** Notes what the work threw, before any clean-up can put another cause in its place. */
  fail(error: unknown): void {
    if (this.#span.isRecording()) this.failure ??= Failure.from(error);
  }

  async abandonChildren(): Promise<void> {
    const children = [...this.#open];
    for (const child of children) child.abort(abandoned());
    await Promise.all(children.map((child) => child.#ended.promise));
  }

  /** Asks the work here and beneath to stop. An earlier cause stands, unless this one `outranks` it. */
  abort(cause: Failure, outranks = false): void {
    if (!this.#span.isRecording()) return;
    if (outranks || !this.failure) this.failure = cause;
    if (this.signal.aborted) return;
    // Children go first, so that their timers do too and the work unwinds from the inside.
    for (const child of this.#open) child.abort(cause);
    this.#grace = setTimeout(() => this.close(), this.#parent ? GRACE_MS.below : GRACE_MS.root);
    this.#abort.abort(cause);
  }

  /** The only place where a span ends. Whatever is still open beneath it ends first, without waiting. */
  close(): void {
    if (!this.#span.isRecording()) return;
    for (const child of this.#open) {
      child.abort(abandoned());
      child.close();
    }
    clearTimeout(this.#grace);
    if (this.facts.kind === 'attempt') {
      for (let above = this.#parent; above; above = above.#parent) above.usage = addUsage(above.usage, this.usage);
    }
    if (isCommand(this.facts)) this.#endCommand(this.facts);
    const { facts } = this as Scope;
    if (this.capturesContent && (facts.kind === 'invocation' || facts.kind === 'session')) this.#captureExchange(facts);
    if (this.failure) this.capture('error', () => this.failure?.message);
    const { status, attributes } = endAttributes(this.facts.kind, this.failure, this.usage);
    this.#span.setAttributes({
      ...describeSpan(this.facts, this.#position?.session.sessionID).attributes,
      ...attributes,
    });
    this.#span.setStatus({ code: SpanStatusCode[status] });
    const endTime = this.#tracing.now();
    if (facts.kind === 'queue') this.root.facts.queuedMs = Math.round(endTime - this.#startTime);
    this.#span.end(toHrTime(endTime));
    if (this.#parent) this.#parent.#open.delete(this);
    this.#ended.resolve();
  }

  /** Work that forgets to look at an exit code must not turn a failed check or set-up into a success. */
  #endCommand(facts: CommandFacts): void {
    const { kind, command, exitCode, output } = facts;
    if (kind !== 'hook' && exitCode !== 0) {
      const what = `The ${kind === 'check' ? 'check' : 'set-up command'} \`${command}\``;
      const how = typeof exitCode === 'number' ? `exited with code ${exitCode}` : 'gave no exit code';
      this.failure ??= new Failure(`${kind}_failed`, `${what} ${how}.`);
    }
    this.capture('command', () => command);
    this.capture('commandOutput', () => output);
    if (facts.kind !== 'check') return;
    const round = (this.root.#checkRound ??= new CheckRound());
    round.add(facts, !this.failure);
    this.root.facts.checks = round.results;
  }

  /** Publishes an event in this span. After the span has ended, it does nothing. */
  emit(event: EventBody): void {
    if (this.#span.isRecording()) this.feed.publish(this.#span.spanContext(), event);
  }

  warn(message: string): void {
    this.emit({ type: 'warning', message });
  }

  /** Puts content on the span, if the user asked for that. */
  capture(kind: ContentKind, value: () => unknown): void {
    if (!this.capturesContent) return;
    const { text, isCut } = fitContent(kind, value() ?? '', this.feed.secrets);
    this.#span.setAttributes({ [CONTENT_ATTRIBUTES[kind]]: text, ...(isCut && { [TRUNCATED_ATTRIBUTE]: true }) });
  }

  /** Captures what a run or an agent was asked, and what it answered. */
  #captureExchange(facts: InvocationFacts | SessionFacts): void {
    if (facts.kind === 'session' && !facts.child) this.root.facts.prompts ??= facts.prompts;
    for (const [kind, content] of listExchange(facts, !!this.failure, this.feed.secrets))
      this.capture(kind, () => content);
    if (facts.kind === 'invocation') this.#span.setAttributes(CAPTURED_ROOT_ATTRIBUTES);
  }

  /** Waits until the feed's readers have caught up, or this scope is aborted. */
  async waitForSinks(): Promise<void> {
    await unlessAborted(this.signal, () => this.feed.drained());
    this.signal.throwIfAborted();
  }
}

/** The failure of work whose parent ended first. */
export function abandoned(): Failure {
  return new Failure('abandoned', 'It was still running when the work that started it ended.');
}
