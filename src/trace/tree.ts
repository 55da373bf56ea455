// Builds, from events, the tree of spans that every drawing shows. It takes the stream at its word, and leaves the
// verdict to the verifier.
import type { Attributes, EndEvent, Labels, RunEvent, RunResult, StartEvent } from '../protocol/events.ts';
import type { Reason } from '../protocol/reasons.ts';
import { addUsage, markPartial, noUsage, singleCallUsage, unknownCounts, type Usage } from '../protocol/usage.ts';
import { oneLine, printable } from '../util/text.ts';
import { ContentReader, formatAttributes, type Label, type SpanContent } from './content.ts';
import { findCallSubject, keepEnds, MAX_EXCERPT } from './excerpts.ts';
import { failureMessage, isEnd, isStart, millis, type SpanKind, spanLines } from './spans.ts';
import type { Report } from './verify.ts';

const MAX_NAME = 120;

/** What a root span knows of its run. These texts are as the stream has them, and may not be printable. */
export interface RunFacts {
  invocationID: string;
  traceID: string;
  labels?: Labels | undefined;
  /** The resource's attributes and the root span's, which name the repository and the CI job. */
  attributes: Attributes;
  model?: string;
  agent?: string;
  result?: Pick<
    RunResult,
    'exitCode' | 'retryable' | 'sideEffects' | 'denials' | 'agentExitCode' | 'checks' | 'changes'
  >;
}

/** A line that a run or a session wrote between its child spans, such as a prompt or a warning. */
export interface Note {
  /** How many of the span's children came before it. */
  position: number;
  label: Label;
  text: string;
}

/** Its texts are bounded and printable, and not yet escaped for a page. */
export interface TraceSpan {
  readonly id: string;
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
  reason?: Reason | undefined;
  message?: string | undefined;
  /** Of the command that it ran. */
  exitCode?: number | undefined;
  usage: Usage;
  /** Only a root span has it. */
  run?: RunFacts;
  notes?: Note[];
  /** Of a check. Round 0 comes before the agent. */
  round?: number;
  /** Of a model call: whether it wrote text or reasoning, whether it stood beside the conversation, and its window. */
  hasText?: true;
  side?: boolean | undefined;
  contextLimit?: number | undefined;
  /** The files that a tool call edited. */
  editedPaths?: string[];
  /** A saved page parses this only when it is read, so read it only for the spans in sight. */
  readonly content: SpanContent;
}

/** What the verifier says of a whole stream. */
export type StreamVerdict = Pick<Report, 'state' | 'exitCode' | 'reason' | 'message'>;

export interface Trace {
  /** Each span is followed by those beneath it. */
  spans: TraceSpan[];
  /** Without it, the root spans are taken at their word. */
  report?: StreamVerdict | undefined;
}

interface OpenSpan {
  span: TraceSpan;
  invocationID: string;
  /** They are formatted late, since an end line replaces them. */
  attributes: Attributes;
}

const NO_CONTENT: SpanContent = { texts: {}, attributes: '' };
const KINDS_WITH_NOTES = new Set<SpanKind>(['invocation', 'session', 'child']);

export class TraceBuilder {
  readonly #roots: TraceSpan[] = [];
  readonly #open = new Map<string, OpenSpan>();
  /** The time of each invocation's latest line. */
  readonly #latest = new Map<string, number>();
  readonly #reader: ContentReader | undefined;

  /** `brief` leaves out the content, which is most of the time and memory, and which only a page shows. */
  constructor({ brief = false }: { brief?: boolean } = {}) {
    this.#reader = brief ? undefined : new ContentReader();
  }

  add(event: RunEvent): void {
    this.#latest.set(event.invocationID, event.timestamp);
    if (isStart(event)) this.#start(event);
    const span = this.#open.get(event.spanID)?.span;
    if (!span) return;
    if (isEnd(event)) this.#end(span, event);
    if (this.#reader) addContent(span, event, this.#reader);
  }

  /** The tree so far. More events may still be added. */
  tree(report?: StreamVerdict): Trace {
    const spans: TraceSpan[] = [];
    // A loop, since a tree can be deeper than the call stack.
    const waiting = this.#roots.toReversed();
    for (let span = waiting.pop(); span; span = waiting.pop()) {
      spans.push(span);
      for (const child of span.children.toReversed()) waiting.push(child);
    }
    for (const { span, invocationID, attributes } of [...this.#open.values()].toReversed()) {
      if (this.#reader) span.content.attributes = formatAttributes(attributes);
      const own = span.kind === 'attempt' ? singleCallUsage(unknownCounts, null) : noUsage;
      span.usage = markPartial(span.children.reduce((sum, child) => addUsage(sum, child.usage), own));
      const latest = Math.max(span.start, this.#latest.get(invocationID)!);
      span.end = span.children.reduce((end, child) => Math.max(end, child.end), latest);
    }
    return { spans, report };
  }

  #start(event: StartEvent): void {
    const { invocationID, traceID } = event;
    const { name, parentSpanID, startTimeUnixNano, attributes } = event.span;
    // A run that a tool started names that tool's span as its parent, but has a verdict and a usage of its own.
    const parent = event.type === 'invocation_start' ? undefined : this.#open.get(parentSpanID ?? '')?.span;
    const start = millis(startTimeUnixNano);
    const span: TraceSpan = {
      id: event.spanID,
      kind: spanLines[event.type].kind,
      // The span of a call to a tool that was not offered leaves out the name, which its line has.
      name: oneLine(event.type === 'tool_start' ? `execute_tool ${event.part.tool}` : name, MAX_NAME),
      subject: findCallSubject(event),
      parent,
      depth: parent ? parent.depth + 1 : 0,
      children: [],
      start,
      end: start,
      usage: noUsage,
      content: this.#reader ? { texts: {}, attributes: '' } : NO_CONTENT,
    };
    if (event.type === 'invocation_start') {
      span.run = { invocationID, traceID, labels: event.labels, attributes: { ...event.resource, ...attributes } };
    }
    if (event.type === 'session_start' && parent?.run)
      Object.assign(parent.run, { model: event.model, agent: event.agent });
    if (event.type === 'check_start') span.round = event.round;
    (parent?.children ?? this.#roots).push(span);
    this.#open.set(span.id, { span, invocationID, attributes });
  }

  #end(span: TraceSpan, event: EndEvent): void {
    const message = failureMessage(event);
    span.end = Math.max(span.start, millis(event.span.endTimeUnixNano));
    span.reason = event.terminalReason;
    span.message = message && printable(keepEnds(message, MAX_EXCERPT));
    span.exitCode = findExitCode(event);
    span.usage = event.usage;
    if ('modelID' in event) Object.assign(span, { side: event.side, contextLimit: event.context?.limit });
    if (event.type === 'invocation_complete' && span.run) {
      const { exitCode, retryable, sideEffects, denials, agentExitCode, checks, changes } = event;
      span.run.result = { exitCode, retryable, sideEffects, denials, agentExitCode, checks, changes };
      Object.assign(span.run.attributes, event.span.attributes);
    }
    this.#open.delete(span.id);
  }
}

function findExitCode(event: EndEvent): number | undefined {
  const code = event.type === 'tool_use' ? event.part.state.metadata.exit : 'command' in event && event.exitCode;
  return typeof code === 'number' ? code : undefined;
}

function addContent(span: TraceSpan, event: RunEvent, reader: ContentReader): void {
  const { content } = span;
  const { texts } = content;
  // Deltas stand in for a text only until the whole of it comes, or the call ends.
  if (event.type === 'text_delta') texts['Partial text'] = (texts['Partial text'] ?? '') + reader.keep(event.delta);
  else if (texts['Partial text'] && (event.type === 'text' || isEnd(event))) delete texts['Partial text'];

  const hasNotes = KINDS_WITH_NOTES.has(span.kind);
  const isImportant = hasNotes || span.message !== undefined || Boolean(span.exitCode);
  for (const [label, text] of reader.readTexts(event, isImportant)) {
    // A child's turns have no text in the stream, so its answer closes its conversation.
    if (hasNotes && (!isEnd(event) || (span.kind === 'child' && label === 'Answer')))
      (span.notes ??= []).push({ position: span.children.length, label, text });
    else texts[label] = texts[label] ? `${texts[label]}\n\n${text}` : text;
  }
  if (texts.Text ?? texts.Reasoning) span.hasText = true;
  if (isEnd(event)) content.attributes = formatAttributes(event.span.attributes);
  const edits = event.type === 'tool_use' ? reader.readEdits(event) : [];
  if (edits.length === 0) return;
  content.edits = edits;
  span.editedPaths = [...new Set(edits.map(({ path }) => path))];
}
