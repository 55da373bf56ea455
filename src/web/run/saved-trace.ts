// A trace as the data of a saved page. The spans are parsed when the page opens, and their content only when it is read.
import type { Reason } from '../../protocol/reasons.ts';
import { noUsage } from '../../protocol/usage.ts';
import type { SpanContent } from '../../trace/content.ts';
import type { SpanKind } from '../../trace/spans.ts';
import type { Trace, TraceSpan } from '../../trace/tree.ts';

/** The content of this many spans is parsed together. */
const SPANS_PER_BLOCK = 500;

/** What every span has is in a list, since the names would double the size. Times are in µs from the trace's start. */
type SavedSpan = [
  id: string,
  kind: SpanKind,
  name: string,
  subject: string | null,
  depth: number,
  start: number,
  duration: number,
  reason: Reason | null,
  rest: Partial<TraceSpan>,
];

interface SavedTrace extends Pick<Trace, 'report'> {
  start: number;
  spans: SavedSpan[];
}

/** The values to put in the page, by name. */
export function* saveTrace({ spans, report }: Trace): Iterable<[string, unknown]> {
  const origin = spans[0]?.start ?? 0;
  const micros = (ms: number): number => Math.round(ms * 1000);
  const saved = spans.map((span): SavedSpan => {
    const { id, kind, name, subject, depth, start, end, reason, usage, ...others } = span;
    const rest = {
      ...others,
      parent: undefined,
      children: undefined,
      content: undefined,
      ...(usage.calls && { usage }),
    };
    return [id, kind, name, subject ?? null, depth, micros(start - origin), micros(end - start), reason ?? null, rest];
  });
  yield ['trace', { start: origin, spans: saved, report } satisfies SavedTrace];
  for (let at = 0; at < spans.length; at += SPANS_PER_BLOCK) {
    yield [`content-${at / SPANS_PER_BLOCK}`, spans.slice(at, at + SPANS_PER_BLOCK).map(({ content }) => content)];
  }
}

/** Reverses `saveTrace`. `read` parses the value of that name. */
export function loadTrace(read: (name: string) => unknown): Trace {
  const { start: origin, spans: saved, report } = read('trace') as SavedTrace;
  const blocks: SpanContent[][] = [];
  const ancestors: TraceSpan[] = [];

  class LoadedSpan implements TraceSpan {
    readonly id;
    readonly kind;
    readonly name;
    readonly subject;
    readonly parent;
    readonly depth;
    readonly children: TraceSpan[] = [];
    readonly start;
    end;
    reason;
    usage = noUsage;
    readonly #index;

    constructor([id, kind, name, subject, depth, start, duration, reason]: SavedSpan, index: number) {
      this.id = id;
      this.kind = kind;
      this.name = name;
      this.subject = subject ?? undefined;
      this.parent = depth > 0 ? ancestors[depth - 1] : undefined;
      this.depth = depth;
      this.start = origin + start / 1000;
      this.end = this.start + duration / 1000;
      this.reason = reason ?? undefined;
      this.#index = index;
    }

    get content(): SpanContent {
      const block = Math.floor(this.#index / SPANS_PER_BLOCK);
      return (blocks[block] ??= read(`content-${block}`) as SpanContent[])[this.#index % SPANS_PER_BLOCK]!;
    }
  }

  const spans = saved.map((row, index) => {
    const span: TraceSpan = Object.assign(new LoadedSpan(row, index), row[8]);
    span.parent?.children.push(span);
    return (ancestors[span.depth] = span);
  });
  return { spans, report };
}
