// The back end that needs no other service: one process, with its queue and its streams in one folder.
import { join } from 'node:path';
import { OPERATOR } from '../../../../options/config/service.ts';
import { Failure } from '../../../../protocol/failure.ts';
import type { PendingApproval, UsageRow } from '../../../../protocol/service-api.ts';
import { errorMessage } from '../../../../util/errors.ts';
import { type Lock, lock } from '../../../../util/lock.ts';
import type { RunExecutor } from '../../executor/executor.ts';
import type { AcceptedRequest } from '../../requests/request.ts';
import { trackApprovals } from '../approval-changes.ts';
import {
  type Backend,
  type BackendOptions,
  type Callback,
  type LineBatch,
  type ListPlace,
  PLACE_KEPT_MS,
  type QueuedRun,
  type QueueStats,
  type RunCommand,
  type RunFilter,
  type RunStore,
  type StoredRun,
  type StreamPage,
  type TenantLimits,
} from '../backend.ts';
import {
  type BudgetState,
  compareWithBudget,
  NO_BUDGET,
  NO_SPEND,
  type Spend,
  type TenantBudget,
  toSpend,
} from '../budget.ts';
import { approvalCallback, endCallback } from '../callback-schedule.ts';
import { ExportProgress } from '../export-progress.ts';
import { filterTerms, findTenant, runTerms } from '../index-terms.ts';
import { addCall, type LedgerEntry, toLedgerEntry, type UsageQuery } from '../ledger.ts';
import { RunNotifier } from '../notifier.ts';
import type { RunMeta } from '../run-meta.ts';
import { cancelledFailure, lostFailure, sealStream } from '../stream-writer.ts';
import { LocalAccounts } from './accounts.ts';
import { LocalCallbacks } from './callbacks.ts';
import { FairQueue } from './fair-queue.ts';
import { RunFile } from './run-file.ts';

const MAX_SWEEP_MS = 10_000;
const ELSEWHERE = 'Give each server its own XDG_DATA_HOME, or let them share a --queue.';

export interface LocalOptions extends BackendOptions {
  folder: string;
  concurrency: number;
  /** Called when another server has taken the folder. */
  evicted(cause: Failure): void;
}

/** What is kept in memory of a run until it ends. */
interface OpenRun {
  meta: RunMeta;
  /** What its tenant has been charged for it so far. */
  charged: Spend;
  approvals: Map<string, PendingApproval>;
  /** True only while an executor has it and has not begun to end it. */
  takesCommands: boolean;
}

export class LocalBackend implements Backend {
  readonly notifier: RunNotifier = new RunNotifier();
  readonly #executor: RunExecutor;
  readonly #options: LocalOptions;
  readonly #lock: Lock;
  readonly #slots: FairQueue;
  readonly #accounts: LocalAccounts;
  readonly #callbacks: LocalCallbacks;
  readonly #exports: ExportProgress | undefined;
  /** Oldest first. */
  readonly #runs = new Map<string, RunFile>();
  /** The places of the runs that were removed lately. */
  readonly #gone = new Map<string, ListPlace & { goneAt: number }>();
  readonly #open = new Map<RunFile, OpenRun>();
  /** Runs that started, but whose streams have no writer any more and must be sealed. */
  readonly #orphans = new Map<RunFile, Failure>();
  /** How many runs each tenant has in the queue. */
  readonly #waiting = new Map<string, number>();
  #limits = new Map<string, TenantLimits>();
  #serial = 0;
  #sweeper: NodeJS.Timeout | undefined;

  constructor(executor: RunExecutor, options: LocalOptions) {
    const { folder, concurrency, exporter, warn } = options;
    this.#executor = executor;
    this.#options = options;
    this.#slots = new FairQueue(concurrency, (tenant) => this.#limits.get(tenant)?.concurrency ?? Infinity);
    this.#accounts = new LocalAccounts(folder);
    this.#callbacks = new LocalCallbacks(folder, warn);
    this.#exports =
      exporter &&
      new ExportProgress(exporter, async (counts) => {
        for (const [id, count] of counts) this.#runs.get(id)?.saveExportCount(count);
      });
    try {
      this.#lock = lock(join(folder, 'lock'), () => new Error('another server is using it'));
    } catch (error) {
      throw new Failure('setup_failed', `Cannot keep runs in ${folder}: ${errorMessage(error)}. ${ELSEWHERE}`);
    }
  }

  /** Takes up what an earlier process left. Set the tenants' limits first, since queued runs start at once. */
  async start(): Promise<void> {
    const inLedger = this.#accounts.load();
    for (const run of RunFile.loadAll(this.#options.folder)) {
      this.#serial = run.serial;
      try {
        this.#restore(run, inLedger);
        this.#runs.set(run.id, run);
      } catch (error) {
        this.#options.warn(`Run ${run.id} cannot be read, and is left out: ${errorMessage(error)}`);
      }
    }
    await this.#sweep();
    for (const callback of this.#callbacks.load()) {
      const isDue = callback.kind === 'approval' || this.#runs.get(callback.runID)?.state !== 'running';
      if (isDue) void this.#callbacks.deliver(callback);
    }
    this.#sweeper = setInterval(() => void this.#sweep(), Math.min(MAX_SWEEP_MS, this.#options.retentionMs));
  }

  async submit(queued: QueuedRun): Promise<RunMeta | 'full'> {
    const { meta } = queued;
    const earlier = this.#runs.get(meta.id);
    if (earlier) return earlier.readMeta();
    if ((this.#waiting.get(meta.tenant ?? OPERATOR) ?? 0) >= this.#options.maxWaiting) return 'full';
    this.#checkLock();
    const run = new RunFile(this.#options.folder, ++this.#serial, meta.id);
    run.create(queued);
    this.#runs.set(meta.id, run);
    this.#track(run, meta);
    this.#enqueue(run, queued);
    await run.sync();
    return meta;
  }

  async get(id: string): Promise<StoredRun | undefined> {
    const run = this.#runs.get(id);
    return run && this.#view(run);
  }

  async getRequest(id: string): Promise<AcceptedRequest | undefined> {
    return this.#runs.get(id)?.readQueuedRun().request;
  }

  async findPlace(id: string): Promise<ListPlace | undefined> {
    const run = this.#runs.get(id);
    return run ? toPlace(run) : this.#gone.get(id);
  }

  async list({ state, ...filter }: RunFilter, limit: number, before = Infinity): Promise<StoredRun[]> {
    const terms = filterTerms(filter);
    const matches = [...this.#runs.values()].filter(
      (run) => run.serial < before && run.state === (state ?? run.state) && terms.every((t) => run.terms.includes(t)),
    );
    return matches
      .slice(-limit)
      .toReversed()
      .map((run) => this.#view(run));
  }

  reader(id: string, from: number): () => Promise<StreamPage> {
    const read = this.#runs.get(id)?.reader(from);
    return async () => (read && this.#runs.has(id) ? read() : { lines: [], next: 'never' });
  }

  async readPatch(id: string): Promise<Buffer | undefined> {
    return this.#runs.get(id)?.readPatch();
  }

  async cancel(id: string): Promise<void> {
    const run = this.#runs.get(id);
    if (run && this.#leaveQueue(run)) await this.#seal(run, cancelledFailure());
    else this.#executor.stop(id, cancelledFailure());
  }

  async send(id: string, command: RunCommand): Promise<boolean> {
    const run = this.#runs.get(id);
    const open = run && this.#open.get(run);
    if (!open?.takesCommands) return false;
    if (command.type === 'approval' && !open.approvals.delete(command.callID)) return false;
    this.#executor.deliver(id, command);
    return true;
  }

  async remove(id: string): Promise<boolean> {
    const run = this.#runs.get(id);
    if (run?.state !== 'done') return false;
    this.#checkLock();
    const { meta, result } = this.#view(run);
    run.remove();
    this.#unlist(run);
    await this.#executor.forget({ tenant: meta.tenant, sessionID: result?.sessionID });
    return true;
  }

  async usage(query: UsageQuery): Promise<UsageRow[]> {
    return this.#accounts.ledger.report(query);
  }

  async setTenantLimits(limits: Record<string, TenantLimits>): Promise<void> {
    this.#limits = new Map(Object.entries(limits));
    this.#slots.fill();
  }

  async budget(tenant: string, ifUnknown?: TenantBudget): Promise<BudgetState | undefined> {
    const { budget } = this.#limits.get(tenant) ?? { budget: ifUnknown };
    return budget && compareWithBudget(budget, this.#accounts.spent(tenant, budget.per));
  }

  async stats(): Promise<QueueStats> {
    const tenants = new Map<string, QueueStats['tenants'][string]>();
    for (const [{ state }, { meta }] of this.#open) {
      const counts = tenants.get(meta.tenant ?? OPERATOR) ?? { queued: 0, running: 0 };
      tenants.set(meta.tenant ?? OPERATOR, counts);
      counts[state === 'queued' ? 'queued' : 'running']++;
      if (state === 'queued') counts.oldestQueuedAt ??= meta.createdAt;
    }
    const slots = this.#executor.draining ? 0 : this.#options.concurrency;
    return { tenants: Object.fromEntries(tenants), workers: 1, slots };
  }

  sendCallbacks(send: (callback: Callback) => Promise<void>): void {
    this.#callbacks.sendWith(send);
  }

  async check(): Promise<void> {
    this.#checkLock();
  }

  async close(): Promise<void> {
    clearInterval(this.#sweeper);
    this.#callbacks.close();
    await this.#exports?.close();
    this.#lock.release();
  }

  #unlist(run: RunFile): void {
    this.#runs.delete(run.id);
    this.#gone.set(run.id, { ...toPlace(run), goneAt: Date.now() });
  }

  #view(run: RunFile): StoredRun {
    const open = this.#open.get(run);
    const pendingApprovals = [...(open?.approvals.values() ?? [])];
    const { state, hasPatch } = run;
    return { meta: open?.meta ?? run.readMeta(), state, result: run.readResult(), pendingApprovals, hasPatch };
  }

  #restore(run: RunFile, inLedger: Set<string>): void {
    const meta = run.readMeta();
    const result = run.recover();
    if (!result) {
      if (run.state === 'queued') this.#enqueue(run, run.readQueuedRun());
      else this.#orphans.set(run, lostFailure());
      return this.#track(run, meta);
    }
    run.terms = [...runTerms(meta), ...filterTerms({ reason: result.terminalReason })];
    // 1.0 kept no ledger, and a crash can come between a run's last line and its entry.
    if (!inLedger.has(run.name)) {
      const entry = toLedgerEntry(meta, result.terminalReason, run.salvage().reduce(addCall, {}), run.endedAt);
      this.#accounts.charge(entry.tenant, toSpend(entry.usage), entry.endedAt);
      this.#record(run, entry);
    }
    const exported = this.#exports && run.readExportCount();
    if (exported !== undefined) this.#exports!.resume(run.salvage(), exported);
  }

  #track(run: RunFile, meta: RunMeta): void {
    run.terms = runTerms(meta);
    this.#open.set(run, { meta, charged: NO_SPEND, approvals: new Map(), takesCommands: false });
  }

  /** A run takes a slot only once it has its locks, so one busy folder cannot hold up the others. */
  #enqueue(run: RunFile, queued: QueuedRun): void {
    const { tenant = OPERATOR } = queued.meta;
    this.#waiting.set(tenant, (this.#waiting.get(tenant) ?? 0) + 1);
    void this.#executor.withLocks(queued, () => this.#slots.add(tenant, this.#perform.bind(this, run)));
  }

  #leaveQueue(run: RunFile): boolean {
    if (run.state !== 'queued') return false;
    run.state = 'running';
    const { tenant = OPERATOR } = this.#open.get(run)!.meta;
    this.#waiting.set(tenant, this.#waiting.get(tenant)! - 1);
    return true;
  }

  async #perform(run: RunFile): Promise<void> {
    if (this.#executor.draining || !this.#leaveQueue(run)) return;
    try {
      await this.#executor.run(run.readQueuedRun(), this.#openStore(run));
    } catch (error) {
      this.#options.warn(`The stream of ${run.id} could not be stored: ${errorMessage(error)}`);
      await this.#seal(run, lostFailure());
    }
  }

  #openStore(run: RunFile): RunStore {
    const open = this.#open.get(run)!;
    const { meta, approvals } = open;
    open.takesCommands = true;
    return {
      closeCommands: async () => void (open.takesCommands = false),
      append: (batch) => this.#append(run, batch).then(() => this.#exports?.record(run.id, batch)),
      savePatch: (patch) => run.savePatch(patch),
      readBudget: async () => (meta.tenant === undefined ? undefined : this.budget(meta.tenant, NO_BUDGET)),
      setPendingApprovals: trackApprovals(async (added, removed) => {
        for (const callID of removed) approvals.delete(callID);
        for (const approval of added) approvals.set(approval.callID, approval);
        const callback = added.length > 0 && approvalCallback(meta);
        if (!callback) return;
        this.#callbacks.save(callback);
        void this.#callbacks.deliver(callback);
      }),
    };
  }

  async #append(run: RunFile, batch: LineBatch): Promise<void> {
    this.#checkLock();
    const { reason, usage } = batch;
    const open = this.#open.get(run)!;
    const { meta, charged } = open;
    // What a run's end leaves to be done is noted before the end itself, so that no crash can fall between them.
    const callback = reason && endCallback(meta);
    if (callback) this.#callbacks.save(callback);
    if (reason && this.#exports) run.saveExportCount(run.readExportCount() ?? 0);
    await run.append(batch);
    const { cost, tokens } = (open.charged = toSpend(usage));
    if (cost !== charged.cost || tokens !== charged.tokens) {
      const added = { cost: cost - charged.cost, tokens: tokens - charged.tokens };
      this.#accounts.charge(meta.tenant ?? OPERATOR, added, Date.now());
    }
    if (reason) {
      this.#open.delete(run);
      run.terms = [...run.terms, ...filterTerms({ reason })];
      this.#record(run, toLedgerEntry(meta, reason, usage, run.endedAt));
    }
    if (callback) void this.#callbacks.deliver(callback);
    this.notifier.announce(run.id, reason !== undefined);
  }

  #record(run: RunFile, entry: LedgerEntry): void {
    try {
      this.#accounts.record(run.name, entry);
    } catch (error) {
      this.#options.warn(`The usage of ${run.id} is not stored until the next start: ${errorMessage(error)}`);
    }
  }

  /** If the disk refuses, the next sweep tries again. */
  async #seal(run: RunFile, cause: Failure): Promise<void> {
    this.#orphans.delete(run);
    try {
      this.#checkLock();
      const [{ meta }, exported] = [this.#open.get(run)!, run.readExportCount() ?? 0];
      const events = await sealStream(meta, run.salvage(), cause, (batch) => this.#append(run, batch), this.#options);
      this.#exports?.resume(events, exported);
    } catch (error) {
      this.#orphans.set(run, cause);
      this.#options.warn(`The stream of ${run.id} could not be ended: ${errorMessage(error)}`);
    }
  }

  async #sweep(): Promise<void> {
    await Promise.all([...this.#orphans].map(([run, cause]) => this.#seal(run, cause)));
    for (const [id, { goneAt }] of this.#gone) if (Date.now() - goneAt > PLACE_KEPT_MS) this.#gone.delete(id);
    const oldest = Date.now() - this.#options.retentionMs;
    try {
      this.#checkLock();
      for (const run of this.#runs.values()) {
        if (run.endedAt >= oldest) continue;
        this.#unlist(run);
        run.remove();
      }
    } catch (error) {
      this.#options.warn(`Old runs could not be removed: ${errorMessage(error)}`);
    }
  }

  /** A server in another container cannot see that this process is alive, and may take over the lock as stale. */
  #checkLock(): void {
    if (this.#lock.held()) return;
    const message = `${this.#options.folder} was removed, or another server took it over. ${ELSEWHERE}`;
    const cause = new Failure('output_failed', message);
    this.#options.evicted(cause);
    throw cause;
  }
}

function toPlace({ serial, terms }: RunFile): ListPlace {
  return { serial, tenant: findTenant(terms) };
}
