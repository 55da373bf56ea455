// Writes a stored stream, either live or by sealing it. The exporter and the log get a line only once it is stored, so
// they never report an ending that the stream does not have.
import type { Sink } from '../../../core/feed.ts';
import { Secrets } from '../../../core/secrets.ts';
import type { RunEvent } from '../../../protocol/events.ts';
import { Failure } from '../../../protocol/failure.ts';
import { seal } from '../../../trace/seal.ts';
import { isEnd, isStart } from '../../../trace/spans.ts';
import type { BackendOptions, LineBatch, RunMeta } from './backend.ts';

/** Rejects if the lines were not stored. */
export type Append = (batch: LineBatch) => Promise<void>;

export const cancelledFailure = (): Failure => new Failure('cancelled', 'The run was cancelled over HTTP.');
export const lostFailure = (): Failure =>
  new Failure('lost', 'The process that had the run died or lost touch. Its tools may have run: check, then resubmit.');

/** Stores the events of a live run. One batch is written at a time, and events that come meanwhile form the next. */
export class StreamWriter implements Sink {
  readonly #append: Append;
  readonly #observers: Sink[];
  readonly #pending: [RunEvent, string][] = [];
  #stored = Promise.resolve();

  constructor(append: Append, observers: Sink[]) {
    this.#append = append;
    this.#observers = observers;
  }

  write(event: RunEvent, line: string): void {
    if (this.#pending.push([event, line]) > 1) return;
    this.#stored = this.#stored.then(() => store(this.#pending.splice(0), this.#append, this.#observers));
    // The feed gets the error from `drained`.
    this.#stored.catch(() => {});
  }

  async drained(): Promise<void> {
    await this.#stored;
    for (const observer of this.#observers) await observer.drained?.();
  }
}

/** Seals a stream that has no writer, so that it ends with `cause`. */
export async function sealStream(
  { id, traceparent }: RunMeta,
  events: RunEvent[],
  cause: Failure,
  append: Append,
  { observers, env }: BackendOptions,
): Promise<void> {
  const withLine = (event: RunEvent): [RunEvent, string] => [event, `${new Secrets().serialize(event).json}\n`];
  const ended = new Set(events.filter(isEnd).map(({ spanID }) => spanID));
  const closing = seal(events, cause, { invocationID: id, command: 'serve', traceparent, env }).map(withLine);
  await store(closing, append, []);
  // These observers never saw the spans begin.
  notify(observers, [
    ...events.filter((event) => isStart(event) && !ended.has(event.spanID)).map(withLine),
    ...closing,
  ]);
}

async function store(entries: [RunEvent, string][], append: Append, observers: Sink[]): Promise<void> {
  const ends = entries.at(-1)![0].type === 'invocation_complete';
  await append({ from: entries[0]![0].seq, lines: entries.map(([, line]) => line), ends });
  notify(observers, entries);
}

function notify(observers: Sink[], entries: [RunEvent, string][]): void {
  for (const [event, line] of entries) for (const observer of observers) observer.write(event, line);
}
