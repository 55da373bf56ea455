// Metrics whose values are looked up when they are collected, such as the length of a queue.
import { type BatchObservableResult, type Meter, metrics } from '@opentelemetry/api';
import type { Attributes } from '../protocol/events.ts';
import { version } from '../util/version.ts';

/** The value of one series at the time of a collection. */
export type Reading<Name extends string> = [name: Name, value: number, attributes?: Attributes];

export interface ObservedMetrics<Name extends string> {
  definitions: Record<Name, readonly [kind: 'gauge' | 'counter', description: string]>;
  read: () => Promise<Reading<Name>[]>;
}

/** Reports the metrics whenever the meter is collected, until the returned function is called. */
export function observe(meter: Meter, { definitions, read }: ObservedMetrics<string>): () => void {
  const instruments = new Map(
    Object.entries(definitions).map(([name, [kind, description]]) => [
      name,
      meter[kind === 'gauge' ? 'createObservableGauge' : 'createObservableCounter'](name, { description }),
    ]),
  );
  async function report(result: BatchObservableResult): Promise<void> {
    for (const [name, value, attributes] of await read()) result.observe(instruments.get(name)!, value, attributes);
  }
  meter.addBatchObservableCallback(report, [...instruments.values()]);
  return () => meter.removeBatchObservableCallback(report, [...instruments.values()]);
}

/** Adds the metrics to OTLP export. It does nothing unless export has started, since that provides the global meter. */
export function exportObserved(observed: ObservedMetrics<string>): () => void {
  return observe(metrics.getMeter('truerun', version), observed);
}
