import type { RunEvent } from '../../protocol/events.ts';
import { type Trace, TraceBuilder } from '../../trace/tree.ts';

/** What the run view shows of one stream. It is given the events in order, each once, as they arrive. */
export class RunModel {
  readonly #builder = new TraceBuilder();
  readonly #listeners = new Set<() => void>();
  #trace: Trace | undefined;
  /** How far the writer's clock is known to be ahead of this one. */
  #clockLead = 0;

  /** A saved page starts from a finished trace, and adds nothing. */
  constructor(trace?: Trace) {
    this.#trace = trace;
  }

  add(events: Iterable<RunEvent>): void {
    const now = Date.now();
    for (const event of events) {
      this.#builder.add(event);
      this.#clockLead = Math.max(this.#clockLead, event.timestamp - now);
      this.#trace = undefined;
    }
    for (const listener of this.#listeners) listener();
  }

  /** Calls the listener after each `add`, until the returned function is called. */
  subscribe(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** The same object until more events come. The spans in it are updated in place. */
  get trace(): Trace {
    return (this.#trace ??= this.#builder.tree());
  }

  /** The time by the writer's clock, so that a span's time grows even where this clock is behind. */
  now(): number {
    return Date.now() + this.#clockLead;
  }
}
