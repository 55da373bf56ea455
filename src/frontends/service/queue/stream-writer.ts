// Writes a stored stream, either live or by sealing it. The exporter and the log get a line only once it is stored, so
// they never report an ending that the stream does not have.
import type { Sink } from '../../../core/feed.ts';
import { Secrets } from '../../../core/secrets.ts';
import { selectPassedOn } from '../../../core/trace-context.ts';
import { registerSecrets } from '../../../environment/credentials.ts';
import type { RunEvent } from '../../../protocol/events.ts';
import { Failure } from '../../../protocol/failure.ts';
import { seal, type UnstartedRun } from '../../../trace/seal.ts';
import type { Env } from '../../../util/env.ts';
import type { Append, BackendOptions, LineBatch } from './backend.ts';
import { skipSeen } from './export-progress.ts';
import { addCall, type UsageByModel } from './ledger.ts';
import type { RunMeta } from './run-meta.ts';

type Entry = [event: RunEvent, line: string];

export const cancelledFailure = (): Failure => new Failure('cancelled', 'The run was cancelled over HTTP.');
export const lostFailure = (): Failure =>
  new Failure('lost', 'The process that had the run died or lost touch. Its tools may have run: check, then resubmit.');

/** Stores the events of a live run. One batch is written at a time, and events that come meanwhile form the next. */
export class StreamWriter implements Sink {
  readonly #append: Append;
  readonly #observers: Sink[];
  readonly #pending: Entry[] = [];
  #usage: UsageByModel = {};
  #stored = Promise.resolve();

  constructor(append: Append, observers: Sink[]) {
    this.#append = append;
    this.#observers = observers;
  }

  write(event: RunEvent, line: string): void {
    if (this.#pending.push([event, line]) > 1) return;
    this.#stored = this.#stored.then(() => this.#store(this.#pending.splice(0)));
    // The feed gets the error from `drained`.
    this.#stored.catch(() => {});
  }

  async drained(): Promise<void> {
    await this.#stored;
    for (const observer of this.#observers) await observer.drained?.();
  }

  async #store(entries: Entry[]): Promise<void> {
    const batch = toBatch(entries, this.#usage);
    this.#usage = batch.usage;
    await this.#append(batch);
    notify(this.#observers, entries);
  }
}

/**
 * Seals a stream that has no writer, so that it ends with `cause`, and returns all of its events. The caller exports
 * them, since only the queue knows how far the writer's own export had come.
 */
export async function sealStream(
  meta: RunMeta,
  events: RunEvent[],
  cause: Failure,
  append: Append,
  { observers, exporter, env }: BackendOptions,
): Promise<RunEvent[]> {
  const withLine = (event: RunEvent): Entry => [event, `${new Secrets().serialize(event).json}\n`];
  const closing = seal(events, cause, describeUnstarted(meta, env));
  const entries = closing.map(withLine);
  await append(toBatch(entries, events.reduce(addCall, {})));
  const openStarts = skipSeen(events, events.length).map(withLine);
  const others = observers.filter((observer) => observer !== exporter);
  notify(others, [...openStarts, ...entries]);
  return [...events, ...closing];
}

function describeUnstarted(meta: RunMeta, env: Env): UnstartedRun {
  const { id, traceparent, tenant, labels, createdAt } = meta;
  // As in a run that starts, a `tracestate` that holds one of our keys is dropped.
  const secrets = new Secrets();
  registerSecrets(env, secrets);
  const { tracestate: traceState } = selectPassedOn(meta, secrets);
  return { invocationID: id, command: 'serve', traceparent, traceState, env, tenant, labels, queuedAt: createdAt };
}

function toBatch(entries: Entry[], usageBefore: UsageByModel): LineBatch {
  const [last] = entries.at(-1)!;
  return {
    from: entries[0]![0].seq,
    lines: entries.map(([, line]) => line),
    usage: entries.reduce((usage, [event]) => addCall(usage, event), usageBefore),
    reason: last.type === 'invocation_complete' ? last.terminalReason : undefined,
  };
}

function notify(observers: Sink[], entries: Entry[]): void {
  for (const [event, line] of entries) for (const observer of observers) observer.write(event, line);
}
