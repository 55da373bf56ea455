import type { Sink } from '../../core/feed.ts';
import type { RunResult } from '../../protocol/events.ts';
// Where runs wait and their streams are kept: on local disk, or in Valkey.
import type { Env } from '../../util/env.ts';
import type { Changes } from './changes.ts';
import type { RunRequest } from './request.ts';

/** The small part of a stored run. */
export interface Head {
  /** Also the `invocationID` of its stream. */
  id: string;
  createdAt: number;
  title: string;
  /** Of the body as it came, to tell a repeat from another request under the same Idempotency-Key. */
  digest: string | undefined;
  traceparent: string | undefined;
}

/** A request that was accepted. Its `dir` is a real path, relative to the root. */
export interface Order extends RunRequest {
  dir: string;
  /** The `--deny` flags of the server that took it. */
  serverDeny: string[];
}

export interface Ticket {
  head: Head;
  order: Order;
}

export interface Run {
  head: Head;
  state: 'queued' | 'running' | 'done';
  /** The last line of its stream. */
  result: RunResult | undefined;
}

/** Lines that are stored together or not at all. Each has its newline. */
export interface Batch {
  /** The `seq` of the first. */
  from: number;
  lines: string[];
  ends: boolean;
}

export interface Page {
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
  /** For trouble that belongs to no request. */
  warn: (message: string) => void;
}

export interface Backend {
  readonly changes: Changes;
  /** Gives the head that is stored under this id, which an earlier call may have put there. */
  submit(ticket: Ticket): Promise<Head | 'full'>;
  get(id: string): Promise<Run | undefined>;
  /** Newest first. `after` is the last id of the page before. */
  list(limit: number, after: string | undefined): Promise<Run[]>;
  /** Gives the stream from this `seq` on, a page for each call. */
  reader(id: string, from: number): () => Promise<Page>;
  cancel(id: string): Promise<void>;
  /** Throws when runs cannot be stored. */
  check(): Promise<void>;
  close(): Promise<void>;
}
