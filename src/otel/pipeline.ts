// From events to a collector, through NodeSDK. A live run and `truerun export` both use it.
import { format } from 'node:util';
import { diag, type DiagLogger, DiagLogLevel, logs, metrics, trace } from '@opentelemetry/api';
import { diagLogLevelFromString } from '@opentelemetry/core';
import { NodeSDK } from '@opentelemetry/sdk-node';
import type { Attributes, RunEvent } from '../protocol/events.ts';
import type { Env } from '../util/env.ts';
import { version } from '../util/version.ts';
import { batchChannel, type ExportChannel, metricChannel } from './channels.ts';
import { TIMED_OUT } from './exporters.ts';
import { ExportFailures } from './failures.ts';
import type { LogLevel } from './log.ts';
import { createMetricsRecorder } from './metrics.ts';
import { Replay, toResource } from './replay.ts';
import { type ExportRoute, parsePositive, type Signal, type Warn } from './settings.ts';
import type { KnownLabels } from './zero-counters.ts';

export interface ExportOptions {
  env: Env;
  routes: ExportRoute[];
  warn: Warn;
  logLevel?: LogLevel;
}

/** NodeSDK registers itself for the whole process, so there can be only one of these. */
export class ExportPipeline {
  readonly failures: ExportFailures = new ExportFailures();
  /** The spans that the sampler kept. */
  spans = 0;
  readonly add: (event: RunEvent) => void;
  /** Creates the counters at 0 and sends them at once, so that they arrive before their first counts. */
  readonly startAtZero: (known: KnownLabels) => Promise<void>;
  readonly #batched: ReturnType<typeof batchChannel>[];
  readonly #measures: ReturnType<typeof metricChannel>[];
  readonly #channels: ExportChannel[];

  /** `resource` is that of the metrics and logs. Spans have their own invocation's. */
  constructor(options: ExportOptions, resource: Attributes) {
    const { env, routes, logLevel: level = 'info' } = options;
    const routesFor = (signal: Signal): ExportRoute[] => routes.filter((route) => route.signal === signal);
    const traces = routesFor('traces').map((route) => batchChannel(env, route, this.failures));
    const records = routesFor('logs').map((route) => batchChannel(env, route, this.failures));
    const measures = routesFor('metrics').map((route) => metricChannel(env, route, this.failures));
    this.#batched = [...traces, ...records];
    this.#measures = measures;
    this.#channels = [...this.#batched, ...measures];

    const replay = new Replay(
      parsePositive(env.OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT || env.OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT),
    );
    const rest = { onStart() {}, async forceFlush() {}, async shutdown() {} };
    const onEnd = (span: { attributes: object }): void => {
      this.spans++;
      for (const { queue } of traces) queue.add(Object.assign(span, { resource: replay.resource }) as never);
    };
    const sdk = new NodeSDK({
      // The detectors would add the command line, and with it the prompt.
      autoDetectResources: false,
      resource: toResource(resource),
      idGenerator: replay,
      // Every context is passed by hand, so no promise of the run need pay for async hooks.
      contextManager: null as never,
      textMapPropagator: null,
      spanProcessors: traces.length > 0 ? [{ ...rest, onEnd }] : [],
      logRecordProcessors: records.map(({ queue }) => ({ ...rest, onEmit: (record) => queue.add(record) })),
      metricReaders: measures.map(({ reader }) => reader),
    });
    const logLevel = Math.max(diagLogLevelFromString(env.OTEL_LOG_LEVEL || undefined) ?? 0, DiagLogLevel.WARN);
    diag.setLogger(this.#diagnostics(options), { logLevel, suppressOverrideMessage: true });
    sdk.start();

    const tracer = trace.getTracer('truerun', version);
    const log = records.length > 0 ? { logger: logs.getLogger('truerun', version), level } : undefined;
    const measure = measures.length > 0 ? createMetricsRecorder(metrics.getMeter('truerun', version)) : undefined;
    this.add = (event) => {
      replay.add(event, tracer, log);
      measure?.(event);
    };
    this.startAtZero = async (known) => {
      measure?.startAtZero(known);
      await Promise.all(measures.map(({ reader }) => reader.forceFlush()));
    };
  }

  get isBacklogged(): boolean {
    return this.#batched.some(({ queue }) => queue.isBacklogged);
  }

  async waitForCapacity(): Promise<void> {
    await Promise.all(this.#batched.map(({ queue }) => queue.waitForCapacity()));
  }

  /** Waits for every span and log record, however many there are. */
  async flush(): Promise<void> {
    await Promise.all(this.#batched.map(({ queue }) => queue.flush()));
  }

  /** Like `flush`, and sends the metrics before their interval is over. */
  async flushAll(): Promise<void> {
    await Promise.all([this.flush(), ...this.#measures.map(({ reader }) => reader.forceFlush())]);
  }

  /** Sends what is left, and gives up in time for the exit. */
  async close(): Promise<void> {
    const close = async (channel: ExportChannel): Promise<void> => {
      let timer: NodeJS.Timeout | undefined;
      const late = new Promise<Error>((resolve) => (timer = setTimeout(resolve, channel.exitWaitMs, TIMED_OUT)));
      const error = await Promise.race([channel.finish(), late]).finally(() => clearTimeout(timer));
      if (error) this.failures.record(channel.route, error);
    };
    await Promise.all(this.#channels.map(close));
  }

  /** The SDK's log is the only place where it tells of a bad setting, or of a collector that took part of a request. */
  #diagnostics({ routes, warn }: ExportOptions): DiagLogger {
    const complain = (...parts: unknown[]): void => {
      const text = format(...parts);
      const [, item] = /"rejected(Spans|DataPoints|LogRecords)":"?[1-9]/.exec(text) ?? [];
      const signal = { Spans: 'traces', DataPoints: 'metrics', LogRecords: 'logs' }[item ?? ''];
      const route = routes.find((each) => each.signal === signal && each.protocol !== 'console');
      if (route) this.failures.record(route, new Error(`it refused some: ${text.slice(text.indexOf('{'))}`));
      else if (!text.startsWith('Received Partial Success')) warn(`OpenTelemetry: ${text}`);
    };
    return { error: complain, warn: complain, info: console.error, debug: console.error, verbose: console.error };
  }
}
