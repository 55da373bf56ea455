import { TENANT_ATTRIBUTE } from '../../../core/attributes.ts';
import type { Sink } from '../../../core/feed.ts';
import { identifyModel } from '../../../model/resolve.ts';
import { OPERATOR } from '../../../options/config/service.ts';
import { exportObserved } from '../../../otel/observed.ts';
import { PrometheusMetrics } from '../../../otel/prometheus.ts';
import type { KnownLabels } from '../../../otel/zero-counters.ts';
import type { RunEvent } from '../../../protocol/events.ts';
import { orUndefined } from '../../../util/errors.ts';
import type { ServerPolicy } from '../policy/server-policy.ts';
import type { Backend } from '../queue/backend.ts';
import { describeQueueMetrics } from './readings.ts';

/** The metrics of a server or a worker. As a sink, it counts the runs of this process. */
export class ServiceMetrics implements Sink {
  readonly #policy: ServerPolicy;
  readonly #exportZeros: (known: KnownLabels) => Promise<void>;
  readonly #prometheus = new PrometheusMetrics();
  /** The tenants whose counters exist. */
  readonly #started = new Set<string>();
  /** The tenants whose gauges are reported even while they have no runs. */
  readonly #reported = new Set([OPERATOR]);

  constructor(policy: ServerPolicy, exportZeros: (known: KnownLabels) => Promise<void>) {
    this.#policy = policy;
    this.#exportZeros = exportZeros;
  }

  write(event: RunEvent): void {
    // A tenant's first run can come before a worker has heard of it.
    const tenant = event.type === 'invocation_start' && event.span.attributes[TENANT_ATTRIBUTE];
    if (typeof tenant === 'string') void this.addTenants([tenant]);
    this.#prometheus.record(event);
  }

  /** Like `startAtZero`, but does nothing if none of them is new. */
  async addTenants(names: string[]): Promise<void> {
    if (names.some((name) => !this.#started.has(name))) await this.startAtZero(names);
  }

  /** Adds these tenants, and creates the series of each one so far and of each model that is on offer. */
  async startAtZero(added: string[] = []): Promise<void> {
    for (const tenant of added) {
      this.#started.add(tenant);
      this.#reported.add(tenant);
    }
    const tenants = [...this.#started];
    const { config } = this.#policy.setup;
    const models = this.#policy.listModels().flatMap((name) => orUndefined(() => identifyModel(name, config)) ?? []);
    this.#prometheus.record.startAtZero({ tenants, models });
    await this.#exportZeros({ tenants, models });
  }

  /** Adds the queue's gauges to OTLP export until the returned function is called. `startAtZero` must come first. */
  exportQueueState(backend: Backend): () => void {
    return exportObserved(describeQueueMetrics(backend, this.#reported, { withSpending: false }));
  }

  scrape(backend: Backend, options: { withSpending: boolean }): Promise<string> {
    return this.#prometheus.scrape(describeQueueMetrics(backend, this.#reported, options));
  }
}
