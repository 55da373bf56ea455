interface Lane {
  waiting: Set<() => Promise<void>>;
  running: number;
  /** When it last started work, as a count of all starts. */
  lastStart: number;
}

/**
 * Shares a number of slots between tenants. A free slot goes to the tenant that has the fewest, and between equals to
 * the one whose last start is the oldest. `admit` in lua.ts has the same rule for the shared queue.
 */
export class FairQueue {
  readonly #getLimit: (tenant: string) => number;
  readonly #lanes = new Map<string, Lane>();
  #free: number;
  #starts = 0;

  constructor(slots: number, getLimit: (tenant: string) => number) {
    this.#free = slots;
    this.#getLimit = getLimit;
  }

  /** Resolves when the work is done. A tenant's own work starts in order of arrival. */
  add(tenant: string, work: () => Promise<void>): Promise<void> {
    const lane = this.#lanes.get(tenant) ?? { waiting: new Set(), running: 0, lastStart: 0 };
    this.#lanes.set(tenant, lane);
    return new Promise((resolve, reject) => {
      lane.waiting.add(() => work().then(resolve, reject));
      this.fill();
    });
  }

  /** Starts all the work that may start. Call it when a limit has changed. */
  fill(): void {
    while (this.#free > 0) {
      const [lane] = [...this.#lanes]
        .filter(([tenant, { waiting, running }]) => waiting.size > 0 && running < this.#getLimit(tenant))
        .map(([, each]) => each)
        .toSorted((a, b) => a.running - b.running || a.lastStart - b.lastStart);
      if (!lane) return;
      void this.#startNext(lane);
    }
  }

  async #startNext(lane: Lane): Promise<void> {
    const [work] = lane.waiting;
    lane.waiting.delete(work!);
    lane.lastStart = ++this.#starts;
    lane.running++;
    this.#free--;
    await work!();
    lane.running--;
    this.#free++;
    this.fill();
  }
}
