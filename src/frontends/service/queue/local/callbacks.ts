// The callbacks that the local queue owes. Each is a file until it has been delivered, so that it survives a restart.
import fs from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit, { type LimitFunction } from 'p-limit';
import { createDeferred } from '../../../../util/deferred.ts';
import { errorMessage, orUndefined } from '../../../../util/errors.ts';
import { tryParseJSON } from '../../../../util/json.ts';
import type { Callback } from '../backend.ts';
import { CALLBACK_TRIES, CALLBACKS_PER_TENANT, callbackWaitMs } from '../callback-schedule.ts';
import { PRIVATE } from './run-file.ts';

const SUFFIX = '.callback';

type Send = (callback: Callback) => Promise<void>;

export class LocalCallbacks {
  readonly #folder: string;
  readonly #warn: (message: string) => void;
  readonly #limits = new Map<string | undefined, LimitFunction>();
  readonly #inDelivery = new Set<string>();
  readonly #sender = createDeferred<Send>();
  #isClosed = false;

  constructor(folder: string, warn: (message: string) => void) {
    this.#folder = folder;
    this.#warn = warn;
  }

  /** Deliveries wait for this. */
  sendWith(send: Send): void {
    this.#sender.resolve(send);
  }

  /** The callbacks that an earlier process left. */
  load(): Callback[] {
    const names = fs.readdirSync(this.#folder).filter((name) => name.endsWith(SUFFIX));
    return names.flatMap((name) => (tryParseJSON(fs.readFileSync(join(this.#folder, name), 'utf8')) as Callback) ?? []);
  }

  save(callback: Callback): void {
    fs.writeFileSync(this.#path(callback), JSON.stringify(callback), PRIVATE);
  }

  /** Sends a saved callback until it gets through or its tries are used up. It never rejects. */
  async deliver(callback: Callback): Promise<void> {
    if (this.#inDelivery.has(callback.id)) return;
    this.#inDelivery.add(callback.id);
    const send = await this.#sender.promise;
    const limit = this.#limits.get(callback.tenant) ?? pLimit(CALLBACKS_PER_TENANT);
    this.#limits.set(callback.tenant, limit);
    for (let tries = 1; !this.#isClosed; tries++) {
      const problem = await limit(() => send(callback)).then(() => undefined, errorMessage);
      if (problem !== undefined && tries < CALLBACK_TRIES) {
        await sleep(callbackWaitMs(tries), undefined, { ref: false });
        continue;
      }
      if (problem !== undefined) this.#warn(`A callback of ${callback.runID} was given up: ${problem}`);
      orUndefined(() => fs.rmSync(this.#path(callback)));
      this.#inDelivery.delete(callback.id);
      return;
    }
  }

  close(): void {
    this.#isClosed = true;
  }

  #path({ id }: Callback): string {
    return join(this.#folder, id + SUFFIX);
  }
}
