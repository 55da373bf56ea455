// The way of one signal to one place. Nothing here throws at a run or waits without a limit: what fails is noted.
import type { Attributes } from '@opentelemetry/api';
import { ExportResultCode } from '@opentelemetry/core';
import {
  PeriodicExportingMetricReader,
  type PushMetricExporter,
  type ResourceMetrics,
} from '@opentelemetry/sdk-metrics';
import type { Env } from '../util/env.ts';
import { type Exporter, exporterFor, send } from './exporters.ts';
import type { Losses } from './losses.ts';
import { Queue } from './queue.ts';
import { otlpSetting, positive, type Route } from './settings.ts';

/** How long a request may take while nobody waits for it, and how long the exit waits. */
const TIMEOUT_MS = { running: 10_000, exiting: 2000 };
const BATCH_DELAY_MS = 1000;
const METRIC_INTERVAL_MS = 60_000;
/** Keeps a request of metrics under 1 MB. */
const MAX_METRIC_POINTS = 500;

const OVERFLOW = new Error('they came faster than it took them');

export interface Channel {
  route: Route;
  exitWaitMs: number;
  /** Sends what is left. */
  finish(): Promise<void>;
}

function timeoutOf(env: Env, { signal }: Route, when: keyof typeof TIMEOUT_MS): number {
  return positive(otlpSetting(env, signal, 'TIMEOUT')?.value) ?? TIMEOUT_MS[when];
}

type Item = { attributes: Attributes };

/** For spans and log records. */
export function batchChannel(env: Env, route: Route, losses: Losses): Channel & { queue: Queue<Item> } {
  const prefix = route.signal === 'traces' ? 'OTEL_BSP' : 'OTEL_BLRP';
  const exitWaitMs = timeoutOf(env, route, 'exiting');
  let timeoutMs = timeoutOf(env, route, 'running');
  let exporter: Exporter<Item[]> | undefined;
  const queue = new Queue<Item>({
    send: async (batch) =>
      losses.note(route, await send(() => (exporter ??= exporterFor(env, route, timeoutMs)), batch, timeoutMs)),
    overflow: () => losses.note(route, OVERFLOW),
    delayMs: positive(env[`${prefix}_SCHEDULE_DELAY`]) ?? BATCH_DELAY_MS,
    maxItems: positive(env[`${prefix}_MAX_EXPORT_BATCH_SIZE`]) ?? Infinity,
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
  route: Route,
  losses: Losses,
): Channel & { reader: PeriodicExportingMetricReader } {
  // Each report of a cumulative metric repeats the last, so none needs more time than the one at the exit.
  const exitWaitMs = timeoutOf(env, route, 'exiting');
  const exporter = exporterFor<ResourceMetrics>(env, route, exitWaitMs) as PushMetricExporter;
  const reader = new PeriodicExportingMetricReader({
    exportIntervalMillis: positive(env.OTEL_METRIC_EXPORT_INTERVAL) ?? METRIC_INTERVAL_MS,
    maxExportBatchSize: MAX_METRIC_POINTS,
    exporter: {
      export: (metrics, done) =>
        void send(() => exporter, metrics, exitWaitMs).then((error) => {
          losses.note(route, error);
          done({ code: ExportResultCode.SUCCESS });
        }),
      selectAggregationTemporality: exporter.selectAggregationTemporality?.bind(exporter),
      forceFlush: async () => {},
      shutdown: async () => {},
    },
  });
  return { route, reader, exitWaitMs, finish: () => reader.shutdown() };
}
