// The SDK's batch processors count items and not bytes, drop silently past 2,048, and cannot slow a reader of a file.
import type { Attributes } from '@opentelemetry/api';

/** Leaves room for the resource under the 1 MB that many collectors and proxies accept. */
const MAX_BATCH_BYTES = 800_000;
/** Past this backlog, producers are asked to wait. */
const BACKLOG_BYTES = 4_000_000;
/** Past this much, items are dropped, and that is reported. */
const MAX_WAITING_BYTES = 64_000_000;
const MAX_REQUESTS = 4;

/** At least an item's size as OTLP JSON, which is larger than as protobuf. */
function estimateSize({ attributes }: { attributes: Attributes }): number {
  return 600 + 40 * Object.keys(attributes).length + Buffer.byteLength(JSON.stringify(attributes));
}

export interface BatchQueueOptions<Item> {
  /** Never rejects. */
  send(batch: Item[]): Promise<void>;
  overflow(): void;
  delayMs: number;
  maxItems: number;
}

/** Sends spans or log records in batches, in bounded memory. */
export class BatchQueue<Item extends { attributes: Attributes }> {
  readonly #options: BatchQueueOptions<Item>;
  /** All but the last are full. */
  readonly #batches: { items: Item[]; bytes: number }[] = [];
  readonly #requests = new Set<Promise<void>>();
  #bytes = 0;
  #maxRequests = MAX_REQUESTS;
  #timer: NodeJS.Timeout | undefined;
  /** Whether the last batch should go even though it is not full. */
  #due = false;

  constructor(options: BatchQueueOptions<Item>) {
    this.#options = options;
  }

  get isBacklogged(): boolean {
    return this.#bytes > BACKLOG_BYTES;
  }

  add(item: Item): void {
    const bytes = estimateSize(item);
    if (this.#bytes + bytes > MAX_WAITING_BYTES) return this.#options.overflow();
    let batch = this.#batches.at(-1);
    if (!batch || batch.bytes + bytes > MAX_BATCH_BYTES || batch.items.length >= this.#options.maxItems) {
      this.#batches.push((batch = { items: [], bytes: 0 }));
    }
    batch.items.push(item);
    batch.bytes += bytes;
    this.#bytes += bytes;
    this.#timer ??= setTimeout(() => this.#sendNow(), this.#options.delayMs).unref();
    this.#pump();
  }

  async waitForCapacity(): Promise<void> {
    while (this.isBacklogged) await Promise.race(this.#requests);
  }

  /** Sends all that is left. It has one request of its own, since the others may all be stuck in their retries. */
  async flush(): Promise<void> {
    this.#maxRequests = MAX_REQUESTS + 1;
    this.#sendNow();
    while (this.#requests.size > 0) await Promise.all(this.#requests);
  }

  #sendNow(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#due = true;
    this.#pump();
  }

  #pump(): void {
    while (this.#requests.size < this.#maxRequests && this.#batches.length > (this.#due ? 0 : 1)) {
      const { items, bytes } = this.#batches.shift()!;
      this.#bytes -= bytes;
      const request = this.#options.send(items).then(() => {
        this.#requests.delete(request);
        this.#pump();
      });
      this.#requests.add(request);
    }
    if (this.#batches.length === 0) this.#due = false;
  }
}
