// JetBrains' AIR extension, which reports a failure as a record in `_meta`.
import type { Reason } from '../../protocol/reasons.ts';

type Kind = readonly [category: string, actions: string[]];

const CONNECTION: Kind = ['connection', ['retry', 'new_session']];
const EXHAUSTED: Kind = ['limit', ['new_session']];
const REQUEST: Kind = ['request', []];
const SERVICE: Kind = ['service', ['retry']];

const KINDS: Partial<Record<Reason, Kind>> = {
  lost: CONNECTION,
  stream_incomplete: CONNECTION,
  idle_timeout: CONNECTION,
  rate_limit: ['limit', ['retry']],
  quota: ['limit', []],
  context_limit: EXHAUSTED,
  budget_limit: EXHAUSTED,
  request_rejected: REQUEST,
  invalid_input: REQUEST,
  result_invalid: REQUEST,
  check_failed: REQUEST,
  gave_up: REQUEST,
  internal_error: ['service', ['retry', 'new_session']],
};

/** The `_meta` of our reply to `initialize`, which says that we send failure records. */
export const FAILURE_RECORDS_OFFER: Record<string, unknown> = {
  jetbrains: { air: { version: 1, capabilities: ['sessionFailure'] } },
};

/** The `_meta` that withdraws a warning record. */
export const FAILURE_RECORD_CLEARED: Record<string, unknown> = { jetbrains: { air: { version: 1 } } };

/** Whether the `_meta` of a client's capabilities asks for failure records. */
export function wantsFailureRecords(meta: unknown): boolean {
  type Meta = { jetbrains?: { air?: { version?: number; capabilities?: unknown } } } | null | undefined;
  const { version = 0, capabilities } = (meta as Meta)?.jetbrains?.air ?? {};
  return (
    Number.isInteger(version) && version >= 1 && Array.isArray(capabilities) && capabilities.includes('sessionFailure')
  );
}

/** The failure records of one turn. Retries, and the failure that ends them, are revisions of one record. */
export class FailureRecords {
  #past = 0;
  #revision = 0;

  /** Opens or revises the record, and returns the value for `_meta.jetbrains`. */
  record(turnID: string, severity: 'warning' | 'error', reason: Reason, title: string): object {
    const [category, actions] = KINDS[reason] ?? SERVICE;
    const id = `${turnID}:error${this.#past > 0 ? `:${this.#past + 1}` : ''}`;
    const revision = ++this.#revision;
    const sessionFailure = { id, revision, category, severity, title, actions: severity === 'error' ? actions : [] };
    return { air: { version: 1, sessionFailure } };
  }

  /** Closes the open record, and says whether there was one. */
  resolve(): boolean {
    if (this.#revision === 0) return false;
    this.#revision = 0;
    this.#past++;
    return true;
  }
}
