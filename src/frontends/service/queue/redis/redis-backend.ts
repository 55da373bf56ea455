// The back end that servers and workers share through Valkey or Redis. BullMQ only hands out the work: a run's result
// is read from its own record and stream, never from the state of its job.
import { Queue } from 'bullmq';
import type { Redis } from 'ioredis';
import pLimit from 'p-limit';
import { OPERATOR } from '../../../../options/config/service.ts';
import type { RunEvent, RunResult } from '../../../../protocol/events.ts';
import type { Failure } from '../../../../protocol/failure.ts';
import type { Reason } from '../../../../protocol/reasons.ts';
import type { PendingApproval, UsageRow } from '../../../../protocol/service-api.ts';
import { errorMessage } from '../../../../util/errors.ts';
import type { AcceptedRequest } from '../../requests/request.ts';
import { trackApprovals } from '../approval-changes.ts';
import type {
  Append,
  Backend,
  BackendOptions,
  Callback,
  DeletedRun,
  ListPlace,
  QueuedRun,
  QueueStats,
  RunCommand,
  RunFilter,
  RunStore,
  StoredRun,
  StreamPage,
  TenantLimits,
} from '../backend.ts';
import { type BudgetState, compareWithBudget, NO_BUDGET, periodNames, type TenantBudget, toSpend } from '../budget.ts';
import { approvalCallback, endCallback } from '../callback-schedule.ts';
import { ExportProgress } from '../export-progress.ts';
import { filterTerms, runTerms } from '../index-terms.ts';
import {
  addCall,
  Ledger,
  LEDGER_RETENTION_MS,
  type LedgerEntry,
  toLedgerEntry,
  type UsageByModel,
  type UsageQuery,
} from '../ledger.ts';
import { RunNotifier } from '../notifier.ts';
import type { RunMeta } from '../run-meta.ts';
import { cancelledFailure, lostFailure, sealStream } from '../stream-writer.ts';
import { RedisCallbacks } from './callbacks.ts';
import { connect, followStream, type OutageMode, runScript } from './connection.ts';
import { CHANGES_CHANNEL, OUTBOX_CHANNEL, PREFIX, type ScriptName } from './lua.ts';

export const QUEUE_NAME = 'jobs';
/** How many times a lease is renewed, and checked, within its length. */
export const HEARTBEATS_PER_LEASE = 6;
/** Layout 1 has no such key, and no tenants, indexes or ledger. */
const LAYOUT = '2';
const PAGE_LINES = 100;
const RUNS_READ_AT_ONCE = 50;
const STATES: Record<string, StoredRun['state']> = { queue: 'queued', done: 'done' };

export interface RedisBackendOptions extends BackendOptions {
  url: string;
  /** How long a worker may be silent before its runs are lost. */
  leaseMs: number;
  /** Only a server has it. It says whether runs may need the files in `--dir`. */
  needsRoot?: () => boolean;
}

export class RedisBackend implements Backend {
  readonly notifier: RunNotifier = new RunNotifier();
  readonly redis: Redis;
  /** A connection that listens can do nothing else. */
  readonly listener: Redis;
  /** On a worker, false once the servers have said that no run needs the files in `--dir`. */
  isRootNeeded = true;
  readonly #options: RedisBackendOptions;
  readonly #queue: Queue<{ id: string }>;
  readonly #exports: ExportProgress | undefined;
  readonly #ledger = new Ledger();
  readonly #readLedger: () => Promise<void>;
  readonly #sweeper: NodeJS.Timeout;
  /** Only a server has these. */
  readonly #callbackConnection: Redis | undefined;
  #callbacks: RedisCallbacks | undefined;
  /** The JSON of each tenant's limits in this server's config. */
  #limits = new Map<string, string>();
  /** Limits that could not be stored yet. */
  #unsentLimits: Record<string, TenantLimits> | undefined;
  #reconnectedAt = 0;

  static async open(options: RedisBackendOptions, mode: OutageMode): Promise<RedisBackend> {
    const connectQuietly = (): Promise<Redis> => connect(options.url, 'wait', () => {});
    const redis = await connect(options.url, mode, options.warn);
    const forCallbacks = mode === 'failFast' ? await connectQuietly() : undefined;
    const backend = new RedisBackend(redis, await connectQuietly(), forCallbacks, options);
    if ((await redis.get(`${PREFIX}:layout`)) === null) await backend.#adoptLayout1();
    await backend.#shareRootNeed();
    return backend;
  }

  private constructor(redis: Redis, listener: Redis, forCallbacks: Redis | undefined, options: RedisBackendOptions) {
    this.redis = redis.on('ready', () => (this.#reconnectedAt = Date.now()));
    this.listener = listener;
    this.#callbackConnection = forCallbacks;
    this.#options = options;
    const defaultJobOptions = { removeOnComplete: true, removeOnFail: true };
    this.#queue = new Queue(QUEUE_NAME, { connection: redis, prefix: PREFIX, defaultJobOptions });
    // The connection reports its own errors.
    this.#queue.on('error', () => {});
    this.#exports =
      options.exporter &&
      new ExportProgress(options.exporter, async (counts) => {
        if (redis.status === 'ready') await runScript(redis, 'exported', [...counts].flat());
      });
    this.#readLedger = followStream(redis, `${PREFIX}:ledger`, (json) =>
      this.#ledger.add(JSON.parse(json) as LedgerEntry),
    );
    this.#sweeper = setInterval(() => void this.#sweep(), options.leaseMs / HEARTBEATS_PER_LEASE);
  }

  /** Makes this the back end of a server, which follows the changes of all runs and keeps a copy of the ledger. */
  async start(): Promise<void> {
    this.listener.on('message', (channel, text) => {
      if (channel === OUTBOX_CHANNEL) void this.#callbacks?.emptyOutbox();
      else this.notifier.announce(text.slice(1), text.startsWith('1'));
    });
    await Promise.all([this.listener.subscribe(CHANGES_CHANNEL, OUTBOX_CHANNEL), this.#readLedger()]);
  }

  async submit({ meta, request }: QueuedRun): Promise<RunMeta | 'full'> {
    const { id, tenant } = meta;
    const run = [id, JSON.stringify(meta), JSON.stringify(request), sessionName(tenant, request.sessionId)];
    const owner = tenant ?? OPERATOR;
    const args = [
      ...run,
      owner,
      JSON.stringify(runTerms(meta)),
      this.#options.maxWaiting,
      this.#limits.get(owner) ?? '',
    ];
    const stored = await runScript<[string, string[]] | null>(this.redis, 'submit', args);
    if (!stored) return 'full';
    await this.#addJobs(stored[1]);
    return JSON.parse(stored[0]) as RunMeta;
  }

  async get(id: string): Promise<StoredRun | undefined> {
    type View = [meta: string | null, holder: string, hasPatch: number, approvals: string[], last: string | null];
    const [meta, holder, hasPatch, approvals, last] = await runScript<View>(this.redis, 'view', [id]);
    if (!meta) return undefined;
    const pending = approvals.map((json) => JSON.parse(json) as PendingApproval);
    return {
      meta: JSON.parse(meta) as RunMeta,
      state: STATES[holder] ?? 'running',
      result: last ? (JSON.parse(last) as RunResult) : undefined,
      pendingApprovals: pending.toSorted((a, b) => a.expiresAt - b.expiresAt),
      hasPatch: hasPatch === 1,
    };
  }

  async getRequest(id: string): Promise<AcceptedRequest | undefined> {
    return (await this.getQueuedRun(id))?.request;
  }

  async getQueuedRun(id: string): Promise<QueuedRun | undefined> {
    const [meta, request] = await this.redis.hmget(`${PREFIX}:run:${id}`, 'head', 'order');
    if (!meta || !request) return undefined;
    return { meta: JSON.parse(meta) as RunMeta, request: JSON.parse(request) as AcceptedRequest };
  }

  async findPlace(id: string): Promise<ListPlace | undefined> {
    const [serial, tenant] = (await runScript<string | null>(this.redis, 'place', [id]))?.split(' ') ?? [];
    return tenant === undefined ? undefined : { serial: Number(serial), tenant };
  }

  async list(filter: RunFilter, limit: number, before: number | undefined): Promise<StoredRun[]> {
    const sets = filterTerms(filter).map((term) => (term === 'state:queued' ? 'queued' : `by:${term}`));
    const args = [limit, before ?? '+inf', ...(sets.length > 0 ? sets : ['runs'])];
    const ids = await runScript<string[]>(this.redis, 'list', args);
    return (await Promise.all(ids.map((id) => this.get(id)))).filter((run) => run !== undefined);
  }

  reader(id: string, from: number): () => Promise<StreamPage> {
    return async () => {
      // During an outage, a reader waits and tries again.
      const page = await this.#read(id, from).catch((): StreamPage => ({ lines: [], next: 'later' }));
      from += page.lines.length;
      return page;
    };
  }

  async readPatch(id: string): Promise<Buffer | undefined> {
    return (await this.redis.getBuffer(`${PREFIX}:patch:${id}`)) ?? undefined;
  }

  async cancel(id: string): Promise<void> {
    // The seal is refused if a worker claimed the run first. The `cancel` script then tells that worker.
    const run = await this.get(id);
    if (run?.state === 'queued') await this.#seal(run.meta, [], cancelledFailure(), 'queue').catch(() => {});
    await runScript(this.redis, 'cancel', [id]);
  }

  async send(id: string, command: RunCommand): Promise<boolean> {
    const answered = command.type === 'approval' ? [command.callID] : [];
    return (await runScript<number>(this.redis, 'command', [id, JSON.stringify(command), ...answered])) === 1;
  }

  async remove(id: string): Promise<boolean> {
    const run = await this.get(id);
    const deleted: DeletedRun = { tenant: run?.meta.tenant, sessionID: run?.result?.sessionID };
    const args = [id, sessionName(deleted.tenant, deleted.sessionID), JSON.stringify(deleted)];
    return !!run?.result && (await runScript<number>(this.redis, 'remove', [...args, this.#options.retentionMs])) === 1;
  }

  async usage(query: UsageQuery): Promise<UsageRow[]> {
    await this.#readLedger();
    return this.#ledger.report(query);
  }

  /** If Valkey is away, a later sweep stores them. */
  async setTenantLimits(limits: Record<string, TenantLimits>): Promise<void> {
    this.#unsentLimits = limits;
    this.#limits = new Map(Object.entries(limits).map(([tenant, own]) => [tenant, JSON.stringify(own)]));
    await this.admitWith('limits', [...this.#limits].flat());
    if (this.#unsentLimits === limits) this.#unsentLimits = undefined;
  }

  /** The tenants that a server has given limits for. */
  listTenants(): Promise<string[]> {
    return this.redis.hkeys(`${PREFIX}:limits`);
  }

  async budget(tenant: string, ifUnknown?: TenantBudget): Promise<BudgetState | undefined> {
    const json = (await this.redis.hget(`${PREFIX}:limits`, tenant)) ?? this.#limits.get(tenant);
    const { budget } = json === undefined ? { budget: ifUnknown } : (JSON.parse(json) as TenantLimits);
    if (!budget) return undefined;
    const key = `${PREFIX}:spent:${periodNames(Date.now())[budget.per]}`;
    const [cost, tokens] = await this.redis.hmget(key, `cost ${tenant}`, `tokens ${tenant}`);
    return compareWithBudget(budget, { cost: Number(cost), tokens: Number(tokens) });
  }

  async stats(): Promise<QueueStats> {
    type Row = [tenant: string, queued: number, running: number, oldest?: string];
    const [workers, slots, ...rows] = await runScript<[number, number, ...Row[]]>(this.redis, 'stats', []);
    const tenants = rows.map(([tenant, queued, running, oldest]) => {
      const oldestQueuedAt = oldest ? (JSON.parse(oldest) as RunMeta).createdAt : undefined;
      return [tenant, { queued, running, oldestQueuedAt }] as const;
    });
    return { tenants: Object.fromEntries(tenants), workers, slots };
  }

  sendCallbacks(send: (callback: Callback) => Promise<void>): void {
    this.#callbacks = new RedisCallbacks(this.#callbackConnection!, send, this.#options);
    void this.#callbacks.emptyOutbox();
  }

  async check(): Promise<void> {
    // A store that is full still answers a ping.
    await this.redis.set(`${PREFIX}:probe`, '');
  }

  async close(): Promise<void> {
    clearInterval(this.#sweeper);
    this.#callbacks?.close();
    await this.#exports?.close();
    for (const connection of [this.redis, this.listener, this.#callbackConnection]) connection?.disconnect();
  }

  /** Runs a script that admits runs, and adds their jobs. */
  async admitWith(script: ScriptName, args: (string | number)[]): Promise<void> {
    await this.#addJobs(await runScript<string[]>(this.redis, script, args));
  }

  /** The store of a run that the worker with this token has claimed. It takes nothing once the lease is lost. */
  openStore({ meta }: QueuedRun, token: string): Omit<RunStore, 'closeCommands'> {
    const { id, tenant } = meta;
    const append = this.#appender(meta, token);
    const save = async (name: string, value: Buffer, ...expiry: (string | number)[]): Promise<void> => {
      if (!(await runScript<number>(this.redis, 'save', [id, token, name, value, ...expiry]))) throw notOurs();
    };
    return {
      append: (batch) => append(batch).then(() => this.#exports?.record(id, batch)),
      savePatch: (patch) => save(`patch:${id}`, patch),
      readBudget: async () => (tenant === undefined ? undefined : this.budget(tenant, NO_BUDGET)),
      setPendingApprovals: trackApprovals(async (added, removed) => {
        const pairs = added.map((approval) => [approval.callID, JSON.stringify(approval)]);
        const callback = callbackArgument(added.length > 0 ? approvalCallback(meta) : undefined);
        await runScript(this.redis, 'approvals', [id, token, JSON.stringify(pairs), JSON.stringify(removed), callback]);
      }),
      openSession: (sessionID) => {
        const name = `transcript:${sessionName(tenant, sessionID)}`;
        return {
          read: async () => (await this.redis.getBuffer(`${PREFIX}:${name}`)) ?? undefined,
          write: (file) => save(name, file, 'PX', this.#options.retentionMs),
        };
      },
    };
  }

  /** Returns a function that adds lines to the run's stream, for as long as `holder` holds the run. */
  #appender(meta: RunMeta, holder: string): Append {
    const { retentionMs, leaseMs } = this.#options;
    return async ({ from, lines, usage, reason }) => {
      const ending = reason && {
        ...describeEnd(meta, reason, usage, Date.now()),
        retentionMs: String(retentionMs),
        callback: callbackArgument(endCallback(meta)),
        exportWithinMs: this.#exports && leaseMs,
      };
      const batch = JSON.stringify({ from, spend: toSpend(usage), periods: periodNames(Date.now()), ending });
      const admitted = await runScript<string[] | null>(this.redis, 'append', [meta.id, holder, batch, ...lines]);
      if (!admitted) throw notOurs();
      void this.#addJobs(admitted);
    };
  }

  /** It never rejects. If a job does not get through, a sweep admits its run again. */
  async #addJobs(ids: string[]): Promise<void> {
    await Promise.allSettled(ids.map((id) => this.#queue.add('run', { id })));
  }

  async #read(id: string, from: number): Promise<StreamPage> {
    const args = [id, from, PAGE_LINES];
    const [holder, ...lines] = await runScript<[string | null, ...string[]]>(this.redis, 'read', args);
    return { lines, next: lines.length === PAGE_LINES ? 'now' : !holder || holder === 'done' ? 'never' : 'later' };
  }

  async #readEvents(id: string): Promise<RunEvent[]> {
    const events: RunEvent[] = [];
    for (let next = 'now'; next === 'now';) {
      const page = await this.#read(id, events.length);
      events.push(...page.lines.map((line) => JSON.parse(line) as RunEvent));
      ({ next } = page);
    }
    return events;
  }

  /** Every process sweeps, so a run is sealed even when no worker is left. */
  async #sweep(): Promise<void> {
    const { leaseMs, warn } = this.#options;
    if (this.redis.status !== 'ready') return;
    try {
      void this.#callbacks?.emptyOutbox();
      void this.#shareRootNeed();
      if (this.#unsentLimits) await this.setTenantLimits(this.#unsentLimits);
      // After an outage every lease is old, and the workers need time to renew them.
      if (Date.now() - this.#reconnectedAt < leaseMs) return;
      const args = [leaseMs, Number(this.#exports !== undefined)];
      const [lost, admitted, unexported] = await runScript<[string[], string[], string[]]>(this.redis, 'sweep', args);
      const limit = pLimit(RUNS_READ_AT_ONCE);
      await Promise.allSettled([
        this.#addJobs(admitted),
        ...lost.map((id) => limit(() => this.#sealAsLost(id))),
        ...unexported.map((id) => limit(async () => this.#resumeExport(await this.#readEvents(id)))),
      ]);
    } catch (error) {
      warn(`The queue could not be swept: ${errorMessage(error)}`);
    }
  }

  /** One server that needs the root outweighs those that do not. What fails here is done again by the next sweep. */
  async #shareRootNeed(): Promise<void> {
    const { needsRoot, leaseMs } = this.#options;
    const key = `${PREFIX}:root`;
    try {
      if (!needsRoot) this.isRootNeeded = (await this.redis.get(key)) !== 'unused';
      else if (needsRoot()) await this.redis.set(key, 'needed', 'PX', leaseMs);
      else await this.redis.set(key, 'unused', 'NX');
    } catch {
      // Valkey is away or full, which /readyz reports.
    }
  }

  async #sealAsLost(id: string): Promise<void> {
    await this.#seal((await this.get(id))!.meta, await this.#readEvents(id), lostFailure(), 'sealer');
  }

  /** If two processes seal a run at once, the store refuses one of them. */
  async #seal(meta: RunMeta, events: RunEvent[], cause: Failure, holder: string): Promise<void> {
    await this.#resumeExport(await sealStream(meta, events, cause, this.#appender(meta, holder), this.#options));
  }

  async #resumeExport(events: RunEvent[]): Promise<void> {
    if (!this.#exports || !events[0]) return;
    this.#exports.resume(events, Number(await this.redis.hget(`${PREFIX}:run:${events[0].invocationID}`, 'exported')));
  }

  /** Gives the operator the runs that 1.0 stored. Several processes may do this at once, or die half way. */
  async #adoptLayout1(): Promise<void> {
    const ids = await this.redis.zrange(`${PREFIX}:runs`, 0, '-1');
    await pLimit(RUNS_READ_AT_ONCE).map(ids, async (id) => {
      const { meta, result } = (await this.get(id)) ?? {};
      const args = [id, OPERATOR, JSON.stringify(filterTerms({ tenant: OPERATOR }))];
      if (meta && result) {
        const usage = (await this.#readEvents(id)).reduce(addCall, {});
        const { terms, entry, oldestEntry } = describeEnd(meta, result.terminalReason, usage, result.timestamp);
        args.push(terms, entry, oldestEntry);
      }
      await runScript(this.redis, 'adopt', args);
    });
    await this.redis.set(`${PREFIX}:layout`, LAYOUT);
  }
}

const notOurs = (): Error => new Error('it is no longer ours to write');

const callbackArgument = (callback: Callback | undefined): string => (callback ? JSON.stringify(callback) : '');

/** A tenant's sessions have names of their own. A run with no named session has the empty name. */
function sessionName(tenant: string | undefined, id: string | undefined): string {
  return id === undefined ? '' : tenant === undefined ? id : `${tenant}\n${id}`;
}

/** The arguments of `recordEnd` in lua.ts. */
function describeEnd(
  meta: RunMeta,
  reason: Reason,
  usage: UsageByModel,
  endedAt: number,
): Record<'terms' | 'entry' | 'oldestEntry', string> {
  return {
    terms: JSON.stringify(filterTerms({ state: 'done', reason })),
    entry: JSON.stringify(toLedgerEntry(meta, reason, usage, endedAt)),
    oldestEntry: String(Date.now() - LEDGER_RETENTION_MS),
  };
}
