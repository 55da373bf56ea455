import type { EventBody, RunEvent } from '../protocol/events.ts';
import { newID } from '../util/ids.ts';
import type { Secrets } from './secrets.ts';

/** Text as it streams. It is no part of the answer until its attempt is accepted. */
export interface Delta {
  kind: 'text' | 'reasoning';
  text: string;
  messageID: string;
  sessionID: string;
}

/** A reader of the feed. Every front end, the exporter and the log is one. */
export interface Sink {
  /** `line` is the event as NDJSON, with its newline. Only enqueue here. Throwing fails the run as `output_failed`. */
  write(event: RunEvent, line: string): void;
  delta?(delta: Delta): void;
  /** Resolves once what was written has been delivered; producers wait for it. Rejecting fails the run likewise. */
  drained?(): Promise<void> | undefined;
}

/** Numbers the events of one invocation and hands them to its sinks. */
export class Feed {
  readonly invocationID: string;
  readonly secrets: Secrets;
  sessionID: string | undefined;
  /** Aborted, with the error, when a sink fails. */
  readonly broken: AbortController = new AbortController();
  readonly #sinks: Set<Sink>;
  #seq = 0;

  constructor(sinks: Sink[], secrets: Secrets, invocationID: string = newID('inv')) {
    this.#sinks = new Set(sinks);
    this.secrets = secrets;
    this.invocationID = invocationID;
  }

  /** Adds a reader of the events from now on, and returns a function that removes it. */
  subscribe(sink: Sink): () => void {
    this.#sinks.add(sink);
    return () => void this.#sinks.delete(sink);
  }

  publish(ids: { traceId: string; spanId: string }, { type, ...fields }: EventBody): RunEvent {
    const { value: event, json } = this.secrets.serialize({
      type,
      timestamp: Date.now(),
      schemaVersion: '1',
      seq: this.#seq,
      invocationID: this.invocationID,
      traceID: ids.traceId,
      spanID: ids.spanId,
      ...(this.sessionID && { sessionID: this.sessionID }),
      ...fields,
    } as RunEvent);
    this.#seq++;
    const line = `${json}\n`;
    for (const sink of this.#sinks) {
      try {
        sink.write(event, line);
      } catch (error) {
        this.#drop(sink, error);
      }
    }
    return event;
  }

  /** The text must come from a `StreamMasker`, since a key can be split between deltas. */
  delta(delta: Delta): void {
    for (const sink of this.#sinks) sink.delta?.(delta);
  }

  async drained(): Promise<void> {
    for (const sink of this.#sinks) await sink.drained?.()?.catch((error: unknown) => this.#drop(sink, error));
  }

  #drop(sink: Sink, error: unknown): void {
    this.#sinks.delete(sink);
    this.broken.abort(error);
  }
}
