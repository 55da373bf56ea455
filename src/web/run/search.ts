import { formatEnding } from '../../trace/outline.ts';
import type { TraceSpan } from '../../trace/tree.ts';

const [CHARACTERS_BEFORE, CHARACTERS_AFTER] = [40, 120];

/** The words that were found, with those around them on their line. */
export interface Match {
  before: string;
  found: string;
  after: string;
}

/** Finds a text, in any case, in all that a span holds. */
export class SpanSearch {
  readonly #pattern: RegExp;
  /** A span that has ended never changes, so a live run is not searched from its start at each update. */
  readonly #ended = new Map<TraceSpan, Match | undefined>();

  constructor(query: string) {
    this.#pattern = new RegExp(query.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'), 'i');
  }

  match(span: TraceSpan): Match | undefined {
    if (this.#ended.has(span)) return this.#ended.get(span);
    const match = this.#find(span);
    if (span.reason) this.#ended.set(span, match);
    return match;
  }

  #find(span: TraceSpan): Match | undefined {
    const { texts, attributes } = span.content;
    const notes = span.notes?.map(({ text }) => text) ?? [];
    for (const text of [span.name, formatEnding(span), ...Object.values(texts), ...notes, attributes, span.id]) {
      const found = this.#pattern.exec(text);
      if (!found) continue;
      const end = found.index + found[0].length;
      const before = text
        .slice(Math.max(0, found.index - CHARACTERS_BEFORE), found.index)
        .split('\n')
        .at(-1)!;
      return { before, found: found[0], after: text.slice(end, end + CHARACTERS_AFTER).split('\n')[0]! };
    }
    return undefined;
  }
}
