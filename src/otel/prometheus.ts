// Metrics as Prometheus scrapes them. They have meters of their own, so no OTEL_* setting changes them.
import type { Meter } from '@opentelemetry/api';
import { PrometheusSerializer } from '@opentelemetry/exporter-prometheus';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import { version } from '../util/version.ts';
import { createMetricsRecorder, MAX_SERIES, type MetricsRecorder } from './metrics.ts';
import { observe, type ObservedMetrics } from './observed.ts';

/** A meter that is collected only on request. The library's own reader has no way to allow `MAX_SERIES`. */
class OnDemandReader extends MetricReader {
  readonly meter: Meter;

  constructor() {
    super({ cardinalitySelector: () => MAX_SERIES });
    this.meter = new MeterProvider({ readers: [this] }).getMeter('truerun', version);
  }

  protected async onForceFlush(): Promise<void> {}
  protected async onShutdown(): Promise<void> {}
}

export class PrometheusMetrics {
  readonly #counted = new OnDemandReader();
  readonly record: MetricsRecorder = createMetricsRecorder(this.#counted.meter);

  /** The text of the observed metrics and of all that has been recorded. */
  async scrape(observed: ObservedMetrics<string>): Promise<string> {
    // A meter repeats a series' last value for ever. With a new one, a series that has no reading now is left out.
    const reader = new OnDemandReader();
    observe(reader.meter, observed);
    const { resourceMetrics: read } = await reader.collect();
    const { resourceMetrics: counted } = await this.#counted.collect();
    const [withTimestamps, withoutTargetInfo, withoutScopeInfo] = [false, true, true];
    const serializer = new PrometheusSerializer('', withTimestamps, undefined, withoutTargetInfo, withoutScopeInfo);
    return serializer.serialize({ ...counted, scopeMetrics: [...read.scopeMetrics, ...counted.scopeMetrics] });
  }
}
