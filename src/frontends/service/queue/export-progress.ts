// Export works in batches, so a process that is killed takes some stored events with it. A queue therefore records how
// far each run has been exported, and the process that seals the run, or that starts next, exports the rest.
import type { LiveExport } from '../../../otel/live.ts';
import type { RunEvent } from '../../../protocol/events.ts';
import { isEnd, isStart } from '../../../trace/spans.ts';
import type { LineBatch } from './backend.ts';

/** What is exported in this time before a crash may be exported twice. */
const CHECKPOINT_MS = 1000;

/** For each run, how many of its events have been exported. */
export type ExportCounts = Map<string, number | 'all'>;

export class ExportProgress {
  readonly #exporter: LiveExport;
  readonly #save: (counts: ExportCounts) => Promise<void>;
  /** What the exporter has been given, and may not have sent. */
  #given: ExportCounts = new Map();
  #sending: ExportCounts = new Map();
  #timer: NodeJS.Timeout | undefined;

  constructor(exporter: LiveExport, save: (counts: ExportCounts) => Promise<void>) {
    this.#exporter = exporter;
    this.#save = save;
  }

  /** Call it for each batch of a live run, as it goes to the observers. */
  record(id: string, { from, lines, reason }: LineBatch): void {
    this.#give(id, reason ? 'all' : from + lines.length);
  }

  /** Exports what follows the first `exported` events of a whole stream. */
  resume(events: RunEvent[], exported: number): void {
    for (const event of skipSeen(events, exported)) this.#exporter.write(event);
    this.#give(events[0]!.invocationID, 'all');
  }

  /** The exporter sends all that it has as the process ends. */
  async close(): Promise<void> {
    clearTimeout(this.#timer);
    await this.#saveQuietly(new Map([...this.#sending, ...this.#given]));
  }

  #give(id: string, count: number | 'all'): void {
    this.#given.set(id, count);
    this.#schedule();
  }

  #schedule(): void {
    if (this.#given.size > 0) this.#timer ??= setTimeout(() => void this.#checkpoint(), CHECKPOINT_MS).unref();
  }

  async #checkpoint(): Promise<void> {
    [this.#sending, this.#given] = [this.#given, new Map()];
    await this.#exporter.flush();
    await this.#saveQuietly(this.#sending);
    this.#timer = undefined;
    this.#schedule();
  }

  /** A count that is not saved only means that some events may be exported twice. */
  async #saveQuietly(counts: ExportCounts): Promise<void> {
    await this.#save(counts).catch(() => {});
  }
}

/** The events after the first `count`, and before them the starts of the spans that were still open there. */
export function skipSeen(events: RunEvent[], count: number): RunEvent[] {
  const seen = events.slice(0, count);
  const ended = new Set(seen.filter(isEnd).map(({ spanID }) => spanID));
  return [...seen.filter((event) => isStart(event) && !ended.has(event.spanID)), ...events.slice(count)];
}
