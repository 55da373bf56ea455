// Who spent what. The ledger has one small entry for each run that has ended, and outlives the run itself.
import { OPERATOR } from '../../../options/config/service.ts';
import type { RunEvent } from '../../../protocol/events.ts';
import type { Reason } from '../../../protocol/reasons.ts';
import type { UsageRow } from '../../../protocol/service-api.ts';
import { addUsage, noUsage, type Usage } from '../../../protocol/usage.ts';
import type { RunMeta } from './run-meta.ts';

/** A little over a year, so that a month can be compared with the same month of the year before. */
export const LEDGER_RETENTION_MS: number = 400 * 24 * 3_600_000;

/** The keys are `provider/model`. */
export type UsageByModel = Record<string, Usage>;

export interface LedgerEntry {
  endedAt: number;
  tenant: string;
  labels: Record<string, string> | undefined;
  reason: Reason;
  usage: UsageByModel;
}

export interface UsageQuery {
  since?: number | undefined;
  tenant?: string | undefined;
  by: 'tenant' | 'model' | 'reason' | `label:${string}`;
}

/** Adds the model call that this event ends, if it ends one. */
export function addCall(usage: UsageByModel, event: RunEvent): UsageByModel {
  if (event.type !== 'message_complete' && event.type !== 'subagent_message_complete') return usage;
  const model = `${event.providerID}/${event.modelID}`;
  return { ...usage, [model]: addUsage(usage[model] ?? noUsage, event.usage) };
}

export function totalUsage(usage: UsageByModel): Usage {
  return Object.values(usage).reduce(addUsage, noUsage);
}

export function toLedgerEntry(meta: RunMeta, reason: Reason, usage: UsageByModel, endedAt: number): LedgerEntry {
  return { endedAt, tenant: meta.tenant ?? OPERATOR, labels: meta.labels, reason, usage };
}

/** A server's copy of the ledger, which it sums in memory. */
export class Ledger {
  /** By tenant, so that a tenant's report costs no more than its own runs. */
  readonly #entries = new Map<string, LedgerEntry[]>();

  add(entry: LedgerEntry): void {
    const entries = this.#entries.get(entry.tenant) ?? [];
    this.#entries.set(entry.tenant, entries);
    entries.push(entry);
    const oldest = Date.now() - LEDGER_RETENTION_MS;
    while (entries[0] && entries[0].endedAt < oldest) entries.shift();
  }

  /** The dearest row comes first. A run that called two models is in the row of each. */
  report({ since = 0, tenant, by }: UsageQuery): UsageRow[] {
    const from = Math.max(since, Date.now() - LEDGER_RETENTION_MS);
    const rows = new Map<string | null, UsageRow>();
    const addEntry = (entry: LedgerEntry): void => {
      for (const [key, usage] of splitEntry(entry, by)) {
        let row = rows.get(key);
        if (!row) rows.set(key, (row = { key, runs: 0, completed: 0, usage: noUsage }));
        row.runs++;
        if (entry.reason === 'completed') row.completed++;
        row.usage = addUsage(row.usage, usage);
      }
    };
    for (const [owner, entries] of this.#entries) {
      if (owner === (tenant ?? owner)) for (const entry of entries) if (entry.endedAt >= from) addEntry(entry);
    }
    return [...rows.values()].toSorted((a, b) => (b.usage.costUSD ?? 0) - (a.usage.costUSD ?? 0) || b.runs - a.runs);
  }
}

/** The rows that a run belongs in, with its usage in each. */
function splitEntry(entry: LedgerEntry, by: UsageQuery['by']): [string | null, Usage][] {
  if (by === 'tenant' || by === 'reason') return [[entry[by], totalUsage(entry.usage)]];
  if (by === 'model') {
    const models = Object.entries(entry.usage);
    return models.length > 0 ? models : [[null, noUsage]];
  }
  const label = entry.labels?.[by.slice('label:'.length)];
  return [[typeof label === 'string' ? label : null, totalUsage(entry.usage)]];
}
