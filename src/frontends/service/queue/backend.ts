// The interface of a queue, which stores runs and their streams: on local disk, or in Valkey.
import type { Sink } from '../../../core/feed.ts';
import type { RunResult } from '../../../protocol/events.ts';
import type { Env } from '../../../util/env.ts';
import type { AcceptedRequest } from '../request.ts';
import type { RunNotifier } from './notifier.ts';

/** The facts about a run that are kept for as long as its stream is. */
export interface RunMeta {
  /** Also the `invocationID` of its stream. */
  id: string;
  createdAt: number;
  title: string;
  /** A hash of the request, which tells a repeat from another request with the same Idempotency-Key. */
  digest: string | undefined;
  traceparent: string | undefined;
}

export type { AcceptedRequest };

/** All that a worker needs to start a run. The Valkey layout stores the two parts as `head` and `order`. */
export interface QueuedRun {
  meta: RunMeta;
  request: AcceptedRequest;
}

/** A run as the queue reports it. */
export interface StoredRun {
  meta: RunMeta;
  state: 'queued' | 'running' | 'done';
  /** The last line of its stream. */
  result: RunResult | undefined;
}

/** Lines that are stored together or not at all. Each has its newline. */
export interface LineBatch {
  /** The `seq` of the first. */
  from: number;
  lines: string[];
  ends: boolean;
}

/** The lines of a stream that one read returned. */
export interface StreamPage {
  lines: string[];
  /** Whether to read on at once, after a change, or never. */
  next: 'now' | 'later' | 'never';
}

export interface BackendOptions {
  observers: Sink[];
  env: Env;
  maxWaiting: number;
  /** How long a run is kept after it ends. */
  retentionMs: number;
  /** Reports a problem that belongs to no request. */
  warn: (message: string) => void;
}

export interface Backend {
  readonly notifier: RunNotifier;
  /** Stores the run, unless one with this id exists, and returns the metadata of whichever is stored. */
  submit(queued: QueuedRun): Promise<RunMeta | 'full'>;
  get(id: string): Promise<StoredRun | undefined>;
  /** Newest first. `after` is the last id of the page before. */
  list(limit: number, after: string | undefined): Promise<StoredRun[]>;
  /** Returns a function that reads the stream from this `seq` on, one page for each call. */
  reader(id: string, from: number): () => Promise<StreamPage>;
  cancel(id: string): Promise<void>;
  /** Throws when runs cannot be stored. */
  check(): Promise<void>;
  close(): Promise<void>;
}
