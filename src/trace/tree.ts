// Builds, from events, the tree of spans that every drawing shows. It takes the stream at its word, and leaves the
// verdict to the verifier.
import type { Attributes, RunEvent, StartEvent } from '../protocol/events.ts';
import type { Reason } from '../protocol/reasons.ts';
import { addUsage, noUsage, singleCallUsage, unknownCounts, type Usage } from '../protocol/usage.ts';
import { oneLine } from '../util/text.ts';
import { type Detail, excerpt, extractDetails, findCallSubject, formatAttributes } from './excerpts.ts';
import { summarizeJob } from './job-summary.ts';
import { failureMessage, isEnd, isStart, millis, type SpanKind, spanLines } from './spans.ts';
import type { Report } from './verify.ts';

const MAX_NAME = 120;
/** Excerpts for one span, apart from those on its end line. */
const MAX_DETAILS = 20;
const MAX_CHANGED_FILES = 50;

/** Its texts are bounded and printable, and not yet escaped for a page. */
export interface TraceSpan {
  readonly id: string;
  readonly traceID: string;
  readonly invocationID: string;
  readonly kind: SpanKind;
  readonly name: string;
  readonly subject: string | undefined;
  readonly parent: TraceSpan | undefined;
  readonly depth: number;
  readonly children: TraceSpan[];
  /** In milliseconds since 1970. An open span reaches to its invocation's latest line. */
  readonly start: number;
  end: number;
  /** Absent while it is open. */
  reason?: Reason;
  message?: string;
  /** For a root span that has ended, the lines about its checks and changed files. */
  job?: string[];
  usage: Usage;
  attributes: string;
  readonly details: Detail[];
}

export interface Trace {
  /** Each span is followed by those beneath it. */
  spans: TraceSpan[];
  report: Report;
}

export class TraceBuilder {
  readonly #roots: TraceSpan[] = [];
  readonly #open = new Map<string, TraceSpan>();
  /** The time of each invocation's latest line. */
  readonly #latest = new Map<string, number>();
  /** The start attributes of the open spans. They are formatted late, since an end line replaces them. */
  readonly #attributes = new Map<string, Attributes>();
  readonly #brief: boolean;

  /** `brief` leaves out details and attributes, which are most of the time and memory, and which only a page shows. */
  constructor({ brief = false }: { brief?: boolean } = {}) {
    this.#brief = brief;
  }

  add(event: RunEvent): void {
    this.#latest.set(event.invocationID, event.timestamp);
    if (isStart(event)) this.#start(event);
    const span = this.#open.get(event.spanID);
    if (!span) return;
    if (!this.#brief && (isEnd(event) || span.details.length < MAX_DETAILS))
      span.details.push(...extractDetails(event));
    if (!isEnd(event)) return;
    const message = failureMessage(event);
    span.end = Math.max(span.start, millis(event.span.endTimeUnixNano));
    span.reason = event.terminalReason;
    span.message = message && excerpt(message);
    span.usage = event.usage;
    if (event.type === 'invocation_complete') span.job = summarizeJob(event, MAX_CHANGED_FILES);
    if (!this.#brief) span.attributes = formatAttributes(event.span.attributes);
    this.#attributes.delete(event.spanID);
    this.#open.delete(event.spanID);
  }

  /** The tree so far. More events may still be added. */
  tree(report: Report): Trace {
    return { spans: this.spans(), report };
  }

  spans(): TraceSpan[] {
    const spans: TraceSpan[] = [];
    // A loop, since a tree can be deeper than the call stack.
    const waiting = this.#roots.toReversed();
    for (let span = waiting.pop(); span; span = waiting.pop()) {
      spans.push(span);
      for (const child of span.children.toReversed()) waiting.push(child);
    }
    for (const span of [...this.#open.values()].toReversed()) {
      if (!this.#brief) span.attributes = formatAttributes(this.#attributes.get(span.id)!);
      const own = span.kind === 'attempt' ? singleCallUsage(unknownCounts, null) : noUsage;
      span.usage = span.children.reduce((sum, child) => addUsage(sum, child.usage), own);
      const latest = Math.max(span.start, this.#latest.get(span.invocationID)!);
      span.end = span.children.reduce((end, child) => Math.max(end, child.end), latest);
    }
    return spans;
  }

  #start(event: StartEvent): void {
    const { name, parentSpanID, startTimeUnixNano, attributes } = event.span;
    // A run that a tool started names that tool's span as its parent, but has a verdict and a usage of its own.
    const parent = event.type === 'invocation_start' ? undefined : this.#open.get(parentSpanID ?? '');
    const start = millis(startTimeUnixNano);
    const span: TraceSpan = {
      id: event.spanID,
      traceID: event.traceID,
      invocationID: event.invocationID,
      kind: spanLines[event.type].kind,
      name: oneLine(name, MAX_NAME),
      subject: findCallSubject(event),
      parent,
      depth: parent ? parent.depth + 1 : 0,
      children: [],
      start,
      end: start,
      usage: noUsage,
      attributes: '',
      details: [],
    };
    (parent?.children ?? this.#roots).push(span);
    this.#open.set(span.id, span);
    this.#attributes.set(span.id, attributes);
  }
}
