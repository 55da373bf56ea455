import type { Secrets } from '../../../core/secrets.ts';
import type { AskPermission, PermissionRequest } from '../../../engines/native/context.ts';
import type { PendingApproval } from '../../../protocol/service-api.ts';
import { createDeferred } from '../../../util/deferred.ts';
import { oneLine } from '../../../util/text.ts';

const MAX_DESCRIPTION_LENGTH = 1000;

type Answer = Awaited<ReturnType<AskPermission>>;

export interface ApprovalsOptions {
  timeoutMs: number;
  secrets: Secrets;
  /** Stores the whole list. */
  publish: (pending: PendingApproval[]) => Promise<void>;
}

/** The tool calls of one run that wait for the caller's answer. */
export class Approvals {
  readonly #options: ApprovalsOptions;
  readonly #waiting = new Map<string, { approval: PendingApproval; settle: (answer: Answer) => void }>();
  readonly #usedIDs = new Set<string>();
  #published: Promise<void> = Promise.resolve();

  constructor(options: ApprovalsOptions) {
    this.#options = options;
  }

  /** Lists the call as pending until it is answered, its time is up, or it is aborted. */
  async ask({ callID: given, tool, input, permission, patterns, signal }: PermissionRequest): Promise<Answer> {
    const { timeoutMs, secrets } = this.#options;
    const callID = this.#assignID(given);
    const description = oneLine(secrets.mask(`${permission}: ${patterns.join(', ')}`), MAX_DESCRIPTION_LENGTH);
    const approval = secrets.serialize({ callID, tool, description, input, expiresAt: Date.now() + timeoutMs }).value;
    const { promise: answered, resolve: settle } = createDeferred<Answer>();
    const expire = (): void => settle('expired');
    const timer = setTimeout(expire, timeoutMs);
    signal.addEventListener('abort', expire);
    this.#waiting.set(callID, { approval, settle });
    try {
      await this.#publish();
      return await answered;
    } finally {
      clearTimeout(timer);
      signal.removeEventListener('abort', expire);
      this.#waiting.delete(callID);
      await this.#publish();
    }
  }

  answer(callID: string, allow: boolean): void {
    this.#waiting.get(callID)?.settle(allow ? 'once' : 'reject');
  }

  /** Two sessions of a run may use the same id, and an answer meant for one call must never allow the other. */
  #assignID(given: string): string {
    let id = given;
    for (let count = 2; this.#usedIDs.has(id); count++) id = `${given}-${count}`;
    this.#usedIDs.add(id);
    return id;
  }

  /** One list is stored at a time, so that an older one never replaces a newer. */
  #publish(): Promise<void> {
    const store = (): Promise<void> =>
      this.#options.publish([...this.#waiting.values()].map(({ approval }) => approval));
    return (this.#published = this.#published.then(store, store));
  }
}
