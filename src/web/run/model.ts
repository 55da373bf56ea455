import type { RunEvent } from '../../protocol/events.ts';
import { TraceBuilder, type TraceSpan } from '../../trace/tree.ts';

/** What the run view shows of one stream. It is given the events in order, each once, as they arrive. */
export class RunModel {
  readonly #builder = new TraceBuilder();
  readonly #listeners = new Set<() => void>();

  add(events: Iterable<RunEvent>): void {
    for (const event of events) this.#builder.add(event);
    for (const listener of this.#listeners) listener();
  }

  /** Calls the listener after each `add`, until the returned function is called. */
  subscribe(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  get spans(): TraceSpan[] {
    return this.#builder.spans();
  }
}
