// The interface of a queue, which stores runs and their streams: on local disk, or in Valkey.
import type { Sink } from '../../../core/feed.ts';
import type { LiveExport } from '../../../otel/live.ts';
import type { RunResult } from '../../../protocol/events.ts';
import type { Reason } from '../../../protocol/reasons.ts';
import type { PendingApproval, UsageRow } from '../../../protocol/service-api.ts';
import type { Env } from '../../../util/env.ts';
import type { AcceptedRequest } from '../requests/request.ts';
import type { BudgetState, TenantBudget } from './budget.ts';
import type { UsageByModel, UsageQuery } from './ledger.ts';
import type { RunNotifier } from './notifier.ts';
import type { RunMeta } from './run-meta.ts';

/** All that an executor needs to start a run. The Valkey layout stores the two parts as `head` and `order`. */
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
  pendingApprovals: PendingApproval[];
  hasPatch: boolean;
}

/** A run matches if it has all of these. */
export interface RunFilter {
  state?: StoredRun['state'] | undefined;
  reason?: string | undefined;
  tenant?: string | undefined;
  labels?: [key: string, value: string][] | undefined;
}

/** Where a run stands in the list, and whose it is. */
export interface ListPlace {
  serial: number;
  tenant: string;
}

/** How long a run's place in the list can still be found after the run has gone. */
export const PLACE_KEPT_MS = 3_600_000;

/** What a caller can say to a run that is under way. */
export type RunCommand = { type: 'message'; message: string } | { type: 'approval'; callID: string; allow: boolean };

/** What an executor needs in order to remove its own part of a deleted run. */
export interface DeletedRun {
  tenant: string | undefined;
  sessionID: string | undefined;
}

export interface TenantLimits {
  /** How many of its runs may be under way at once, on all workers together. */
  concurrency?: number | undefined;
  budget?: TenantBudget | undefined;
}

export interface QueueStats {
  /** Only those with a run that has not ended. */
  tenants: Record<string, { queued: number; running: number; oldestQueuedAt?: number | undefined }>;
  workers: number;
  /** How many runs the workers that are ready can have at once. */
  slots: number;
}

/** A message that is owed to a run's `callback`. */
export interface Callback {
  /** The same on each try, so that a receiver can tell a repeat. */
  id: string;
  runID: string;
  tenant: string | undefined;
  kind: 'ended' | 'approval';
}

/** Lines that are stored together or not at all. Each has its newline. */
export interface LineBatch {
  /** The `seq` of the first. */
  from: number;
  lines: string[];
  /** All that the run has used up to the last of these lines. */
  usage: UsageByModel;
  /** Present if these are the last lines. */
  reason: Reason | undefined;
}

/** Rejects if the lines were not stored. */
export type Append = (batch: LineBatch) => Promise<void>;

/** The lines of a stream that one read returned. */
export interface StreamPage {
  lines: string[];
  /** Whether to read on at once, after a change, or never. */
  next: 'now' | 'later' | 'never';
}

/** What a queue gives an executor for one run. */
export interface RunStore {
  append: Append;
  /** Call it before the last line is stored. */
  savePatch(patch: Buffer): Promise<void>;
  setPendingApprovals(pending: PendingApproval[]): Promise<void>;
  /** From now on `send` refuses. It resolves once the run has been given every command that was accepted. */
  closeCommands(): Promise<void>;
  /** Counts the lines that are stored, of all the tenant's runs. It is spent if the queue does not know the tenant. */
  readBudget(): Promise<BudgetState | undefined>;
  /** Only a shared queue has it. */
  openSession?: (id: string) => SharedSession;
}

/** The file of a session of the run's tenant, kept in the queue so that any worker can continue it. */
export interface SharedSession {
  read(): Promise<Buffer | undefined>;
  write(file: Buffer): Promise<void>;
}

export interface BackendOptions {
  observers: Sink[];
  /** The one of `observers` that exports over OTLP, if export is on. */
  exporter?: LiveExport | undefined;
  env: Env;
  /** For each tenant, so that one team's backlog never gets another's runs refused. */
  maxWaiting: number;
  /** How long a run is kept after it ends. */
  retentionMs: number;
  /** Reports a problem that belongs to no request. */
  warn: (message: string) => void;
}

/** A queue, as a server uses it. */
export interface Backend {
  readonly notifier: RunNotifier;
  /** Stores the run, unless one with this id exists, and returns the metadata of whichever is stored. */
  submit(queued: QueuedRun): Promise<RunMeta | 'full'>;
  get(id: string): Promise<StoredRun | undefined>;
  /** 1.0 kept no request in Valkey for a run that had ended. */
  getRequest(id: string): Promise<AcceptedRequest | undefined>;
  /** It is still found for `PLACE_KEPT_MS` after the run has gone, so that a caller can get the next page. */
  findPlace(id: string): Promise<ListPlace | undefined>;
  /** Newest first, from the run whose serial comes before `before`. */
  list(filter: RunFilter, limit: number, before: number | undefined): Promise<StoredRun[]>;
  /** Returns a function that reads the stream from this `seq` on, one page for each call. */
  reader(id: string, from: number): () => Promise<StreamPage>;
  readPatch(id: string): Promise<Buffer | undefined>;
  cancel(id: string): Promise<void>;
  /** Returns false if the run is not under way or is ending, or if the call does not wait for an answer any more. */
  send(id: string, command: RunCommand): Promise<boolean>;
  /** Deletes all of a run but its usage. Returns false unless the run has ended. */
  remove(id: string): Promise<boolean>;
  /** Sums the runs that have ended, deleted ones too. */
  usage(query: UsageQuery): Promise<UsageRow[]>;
  /** Replaces the limits of all tenants. */
  setTenantLimits(limits: Record<string, TenantLimits>): Promise<void>;
  /** It counts the calls of runs that are under way too. A tenant with no budget has none. */
  budget(tenant: string): Promise<BudgetState | undefined>;
  stats(): Promise<QueueStats>;
  /** From now on, calls `send` for each callback that is owed, and again later for as long as it rejects. */
  sendCallbacks(send: (callback: Callback) => Promise<void>): void;
  /** Throws when runs cannot be stored. */
  check(): Promise<void>;
  close(): Promise<void>;
}
