import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import type { Sink } from '../core/feed.ts';
import { readResource } from '../core/resource.ts';
import type { RunEvent } from '../protocol/events.ts';
import { errorMessage } from '../util/errors.ts';
import type { ExportOptions, ExportPipeline } from './pipeline.ts';
import type { KnownLabels } from './zero-counters.ts';

/** By then the first request is with the model, and the SDK loads while the run would only wait. */
const LOAD_AFTER_MS = 100;
/** A run that writes this many events first does not wait for the timer. */
const LOAD_AFTER_EVENTS = 1000;
/** How long a run waits for a slow collector. If that is not enough, it stops waiting until the backlog clears. */
const BACKLOG_WAIT_MS = 250;
/** A process that lives long tells of a loss this often at most. */
const REPORT_EVERY_MS = 60_000;

/** Exports every invocation that it is given, as it runs. It never throws, since that would fail the run. */
export class LiveExport implements Sink {
  readonly #options: ExportOptions;
  /** The events that came before the SDK had loaded. */
  #early: RunEvent[] | undefined = [];
  #loading: Promise<void> | undefined;
  #pipeline: ExportPipeline | undefined;
  #timer: NodeJS.Timeout | undefined;
  #behind = false;

  constructor(options: ExportOptions) {
    this.#options = options;
  }

  write(event: RunEvent): void {
    if (this.#early?.push(event) === 1) this.#timer = setTimeout(() => void this.#load(), LOAD_AFTER_MS).unref();
    try {
      this.#pipeline?.add(event);
    } catch (error) {
      this.#giveUp(error);
    }
  }

  /** For a long-lived process, which calls it when it starts and when its tenants change. See `MetricsRecorder`. */
  async startAtZero(known: KnownLabels): Promise<void> {
    await this.#load();
    // The zeros are collected now. A collector that is down must not hold up the caller, and is reported later.
    this.#pipeline?.startAtZero(known).catch((error: unknown) => this.#giveUp(error));
  }

  drained(): Promise<void> | undefined {
    if (this.#early && this.#early.length > LOAD_AFTER_EVENTS) return this.#load();
    if (this.#pipeline?.isBacklogged) return this.#behind ? nextTurn() : this.#wait(this.#pipeline);
    this.#behind = false;
    return undefined;
  }

  /** Sends all that it has been given, metrics too. */
  async flush(): Promise<void> {
    if (this.#early?.length === 0) return;
    await this.#load();
    await this.#pipeline?.flushAll().catch((error: unknown) => this.#giveUp(error));
  }

  async close(): Promise<void> {
    if (this.#early?.length === 0) return;
    await this.#load();
    clearTimeout(this.#timer);
    await this.#pipeline?.close().catch((error: unknown) => this.#giveUp(error));
    this.#report();
  }

  async #wait(pipeline: ExportPipeline): Promise<void> {
    await Promise.race([pipeline.waitForCapacity(), sleep(BACKLOG_WAIT_MS)]);
    this.#behind = pipeline.isBacklogged;
  }

  #load(): Promise<void> {
    clearTimeout(this.#timer);
    return (this.#loading ??= this.#start().catch((error: unknown) => this.#giveUp(error)));
  }

  async #start(): Promise<void> {
    const { ExportPipeline } = await import('./pipeline.ts');
    const early = this.#early!;
    this.#pipeline = new ExportPipeline(this.#options, readResource(this.#options.env));
    this.#early = undefined;
    for (const event of early) this.write(event);
    this.#timer = setInterval(() => this.#report(), REPORT_EVERY_MS).unref();
  }

  #report(): void {
    const report = this.#pipeline?.failures.takeReport();
    const later = 'To send a run later, save it with --events FILE and use `truerun export FILE`.';
    if (report) this.#options.warn(`${report} ${later}`, true);
  }

  #giveUp(error: unknown): void {
    this.#early = this.#pipeline = undefined;
    this.#options.warn(`Export has stopped: ${errorMessage(error)}. Check the OTEL_* variables.`);
  }
}
