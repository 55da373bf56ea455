import type { ApiQueue } from '../../../protocol/service-api.ts';
import type { Backend, QueueStats } from './backend.ts';

const SAMPLE_MS = 5000;
const MAX_SAMPLES = (60 * 60_000) / SAMPLE_MS;

/** The depth of the queue over the last hour, as this server saw it. */
export class QueueHistory {
  readonly #backend: Backend;
  readonly #samples: { at: number; stats: QueueStats }[] = [];
  #timer: NodeJS.Timeout | undefined;

  constructor(backend: Backend) {
    this.#backend = backend;
  }

  start(): void {
    // While the store is away, the history has a gap.
    const sample = (): void => void this.#sample().catch(() => {});
    this.#timer = setInterval(sample, SAMPLE_MS).unref();
    sample();
  }

  stop(): void {
    clearInterval(this.#timer);
  }

  /** The queue as one tenant sees it, or with none as the operator does. */
  async describe(tenant: string | undefined): Promise<ApiQueue> {
    const now = await this.#backend.stats();
    // The last sample can be seconds old, and the history must end on the present counts.
    const history = [...this.#samples, { at: Date.now(), stats: now }].map(({ at, stats }) => ({
      at,
      ...countRuns(stats, tenant),
    }));
    return { ...countRuns(now, tenant), workers: now.workers, slots: now.slots, history };
  }

  async #sample(): Promise<void> {
    const stats = await this.#backend.stats();
    if (this.#samples.push({ at: Date.now(), stats }) > MAX_SAMPLES) this.#samples.shift();
  }
}

function countRuns({ tenants }: QueueStats, tenant: string | undefined): { queued: number; running: number } {
  const total = { queued: 0, running: 0 };
  for (const [name, { queued, running }] of Object.entries(tenants)) {
    if (tenant !== undefined && name !== tenant) continue;
    total.queued += queued;
    total.running += running;
  }
  return total;
}
