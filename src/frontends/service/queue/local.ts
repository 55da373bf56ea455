// The back end that needs no other service: one process, with its queue and its streams in one folder.
import { join } from 'node:path';
import PQueue from 'p-queue';
import { Failure } from '../../../protocol/failure.ts';
import { errorMessage } from '../../../util/errors.ts';
import { type Lock, lock } from '../../../util/lock.ts';
import type { Worker } from '../worker.ts';
import type {
  AcceptedRequest,
  Backend,
  BackendOptions,
  LineBatch,
  QueuedRun,
  RunMeta,
  StoredRun,
  StreamPage,
} from './backend.ts';
import { RunNotifier } from './notifier.ts';
import { RunFile } from './run-file.ts';
import { cancelledFailure, lostFailure, sealStream } from './stream-writer.ts';

const MAX_SWEEP_MS = 10_000;

export interface LocalOptions extends BackendOptions {
  folder: string;
  concurrency: number;
  /** Called when another server has taken the folder. */
  evicted(cause: Failure): void;
}

export class LocalBackend implements Backend {
  readonly notifier: RunNotifier = new RunNotifier();
  readonly #worker: Worker;
  readonly #options: LocalOptions;
  readonly #lock: Lock;
  readonly #slots: PQueue;
  /** Oldest first. */
  readonly #runs = new Map<string, RunFile>();
  /** Runs that started, but whose streams have no writer any more and must be sealed. */
  readonly #orphans = new Map<RunFile, Failure>();
  #waiting = 0;
  #serial = 0;
  #sweeper: NodeJS.Timeout | undefined;

  constructor(worker: Worker, options: LocalOptions) {
    this.#worker = worker;
    this.#options = options;
    this.#slots = new PQueue({ concurrency: options.concurrency });
    try {
      this.#lock = lock(join(options.folder, 'lock'), () => new Error('another server is using it'));
    } catch (error) {
      throw new Failure('setup_failed', `Cannot keep runs in ${options.folder}: ${errorMessage(error)}. ${ELSEWHERE}`);
    }
  }

  /** Resumes the queue that an earlier process left, and seals the runs that it had started. */
  async start(): Promise<void> {
    for (const run of RunFile.loadAll(this.#options.folder)) {
      this.#serial = run.serial;
      try {
        if (run.state === 'running') this.#orphans.set(run, lostFailure());
        if (run.state === 'queued') this.#enqueue(run, run.readQueuedRun().request);
        this.#runs.set(run.id, run);
      } catch (error) {
        this.#options.warn(`Run ${run.id} cannot be read, and is left out: ${errorMessage(error)}`);
      }
    }
    await this.#sweep();
    this.#sweeper = setInterval(() => void this.#sweep(), Math.min(MAX_SWEEP_MS, this.#options.retentionMs));
  }

  async submit(queued: QueuedRun): Promise<RunMeta | 'full'> {
    const { id } = queued.meta;
    const earlier = this.#runs.get(id);
    if (earlier) return earlier.readMeta();
    if (this.#waiting >= this.#options.maxWaiting) return 'full';
    this.#checkLock();
    const run = new RunFile(this.#options.folder, ++this.#serial, id);
    run.create(queued);
    this.#runs.set(id, run);
    this.#enqueue(run, queued.request);
    await run.sync();
    return queued.meta;
  }

  async get(id: string): Promise<StoredRun | undefined> {
    return this.#runs.get(id)?.view();
  }

  async list(limit: number, after: string | undefined): Promise<StoredRun[]> {
    const runs = [...this.#runs.values()];
    const end = after === undefined ? runs.length : runs.findLastIndex(({ id }) => id === after);
    const page = runs.slice(Math.max(0, end - limit), Math.max(0, end));
    return page.toReversed().map((run) => run.view());
  }

  reader(id: string, from: number): () => Promise<StreamPage> {
    const read = this.#runs.get(id)!.reader(from);
    return async () => read();
  }

  async cancel(id: string): Promise<void> {
    const run = this.#runs.get(id);
    if (run && this.#leaveQueue(run)) await this.#seal(run, cancelledFailure());
    else this.#worker.stop(id, cancelledFailure());
  }

  async check(): Promise<void> {
    this.#checkLock();
  }

  async close(): Promise<void> {
    clearInterval(this.#sweeper);
    this.#lock.release();
  }

  /** A run takes a slot only once it has its locks, so one busy folder cannot hold up the others. */
  #enqueue(run: RunFile, request: AcceptedRequest): void {
    this.#waiting++;
    void this.#worker.withLocks(request, () => this.#slots.add(this.#perform.bind(this, run)));
  }

  async #perform(run: RunFile): Promise<void> {
    if (this.#worker.draining || !this.#leaveQueue(run)) return;
    try {
      await this.#worker.run(run.readQueuedRun(), (batch) => this.#append(run, batch));
    } catch (error) {
      this.#options.warn(`The stream of ${run.id} could not be stored: ${errorMessage(error)}`);
      await this.#seal(run, lostFailure());
    }
  }

  #leaveQueue(run: RunFile): boolean {
    if (run.state !== 'queued') return false;
    run.state = 'running';
    this.#waiting--;
    return true;
  }

  async #append(run: RunFile, batch: LineBatch): Promise<void> {
    this.#checkLock();
    await run.append(batch);
    this.notifier.announce(run.id, batch.ends);
  }

  /** If the disk refuses, the next sweep tries again. */
  async #seal(run: RunFile, cause: Failure): Promise<void> {
    this.#orphans.delete(run);
    try {
      this.#checkLock();
      await sealStream(run.readMeta(), run.salvage(), cause, (batch) => this.#append(run, batch), this.#options);
    } catch (error) {
      this.#orphans.set(run, cause);
      this.#options.warn(`The stream of ${run.id} could not be ended: ${errorMessage(error)}`);
    }
  }

  async #sweep(): Promise<void> {
    await Promise.all([...this.#orphans].map(([run, cause]) => this.#seal(run, cause)));
    const oldest = Date.now() - this.#options.retentionMs;
    try {
      this.#checkLock();
      for (const run of this.#runs.values()) if (run.endedAt < oldest && this.#runs.delete(run.id)) run.remove();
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

const ELSEWHERE = 'Give each server its own XDG_DATA_HOME, or let them share a --queue.';
