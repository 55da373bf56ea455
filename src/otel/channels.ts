// A channel sends one signal to one collector. It never throws or waits without a limit, and records what fails.
import type { Attributes } from '@opentelemetry/api';
import { ExportResultCode } from '@opentelemetry/core';
import {
  PeriodicExportingMetricReader,
  type PushMetricExporter,
  type ResourceMetrics,
} from '@opentelemetry/sdk-metrics';
import type { Env } from '../util/env.ts';
import { BatchQueue } from './batch-queue.ts';
import { createExporter, type Exporter, send } from './exporters.ts';
import type { ExportFailures } from './failures.ts';
import { MAX_SERIES } from './metrics.ts';
import { type ExportRoute, otlpSetting, parsePositive } from './settings.ts';

/** How long a request may take while nobody waits for it, and how long the exit waits. */
const TIMEOUT_MS = { running: 10_000, exiting: 2000 };
const BATCH_DELAY_MS = 1000;
const METRIC_INTERVAL_MS = 60_000;
/** Keeps a request of metrics under 1 MB. */
const MAX_METRIC_POINTS = 500;

const OVERFLOW = new Error('they came faster than it took them');

export interface ExportChannel {
  route: ExportRoute;
  exitWaitMs: number;
  /** Sends what is left. */
  finish(): Promise<void>;
}

function readTimeout(env: Env, { signal }: ExportRoute, when: keyof typeof TIMEOUT_MS): number {
  return parsePositive(otlpSetting(env, signal, 'TIMEOUT')?.value) ?? TIMEOUT_MS[when];
}

type Item = { attributes: Attributes };

/** A channel for spans or log records. */
export function batchChannel(
  env: Env,
  route: ExportRoute,
  failures: ExportFailures,
): ExportChannel & { queue: BatchQueue<Item> } {
  const prefix = route.signal === 'traces' ? 'OTEL_BSP' : 'OTEL_BLRP';
  const exitWaitMs = readTimeout(env, route, 'exiting');
  let timeoutMs = readTimeout(env, route, 'running');
  let exporter: Exporter<Item[]> | undefined;
  const queue = new BatchQueue<Item>({
    send: async (batch) =>
      failures.record(route, await send(() => (exporter ??= createExporter(env, route, timeoutMs)), batch, timeoutMs)),
    overflow: () => failures.record(route, OVERFLOW),
    delayMs: parsePositive(env[`${prefix}_SCHEDULE_DELAY`]) ?? BATCH_DELAY_MS,
    maxItems: parsePositive(env[`${prefix}_MAX_EXPORT_BATCH_SIZE`]) ?? Infinity,
  });
  function finish(): Promise<void> {
    // An exporter names its cause only when it stops retrying, so the last batches need one that stops before the exit.
    [exporter, timeoutMs] = [undefined, exitWaitMs];
    return queue.flush();
  }
  return { route, queue, exitWaitMs, finish };
}

export function metricChannel(
  env: Env,
  route: ExportRoute,
  failures: ExportFailures,
): ExportChannel & { reader: PeriodicExportingMetricReader } {
  // Each report of a cumulative metric repeats the last, so none needs more time than the one at the exit.
  const exitWaitMs = readTimeout(env, route, 'exiting');
  const exporter = createExporter<ResourceMetrics>(env, route, exitWaitMs) as PushMetricExporter;
  const reader = new PeriodicExportingMetricReader({
    exportIntervalMillis: parsePositive(env.OTEL_METRIC_EXPORT_INTERVAL) ?? METRIC_INTERVAL_MS,
    cardinalityLimits: { default: MAX_SERIES },
    maxExportBatchSize: MAX_METRIC_POINTS,
    exporter: {
      export: (metrics, done) =>
        void send(() => exporter, metrics, exitWaitMs).then((error) => {
          failures.record(route, error);
          done({ code: ExportResultCode.SUCCESS });
        }),
      selectAggregationTemporality: exporter.selectAggregationTemporality?.bind(exporter),
      forceFlush: async () => {},
      shutdown: async () => {},
    },
  });
  return { route, reader, exitWaitMs, finish: () => reader.shutdown() };
}
