// The local queue's ledger, in one file for each month, and what each tenant has spent.
import fs from 'node:fs';
import { join } from 'node:path';
import { tryParseJSON } from '../../../../util/json.ts';
import { NO_SPEND, periodNames, type Spend, type TenantBudget, toSpend } from '../budget.ts';
import { Ledger, LEDGER_RETENTION_MS, type LedgerEntry } from '../ledger.ts';
import { PRIVATE, readAllLines } from './run-file.ts';

const LEDGER_FILE = /^usage-\d{4}-\d\d\.ndjson$/;

const fileName = (time: number): string => `usage-${periodNames(time).month}.ndjson`;

export class LocalAccounts {
  readonly ledger: Ledger = new Ledger();
  readonly #folder: string;
  /** By period and tenant. */
  readonly #spent = new Map<string, Spend>();

  constructor(folder: string) {
    this.#folder = folder;
  }

  /** Reads the ledger, and returns the names of the runs that are in it. */
  load(): Set<string> {
    const runs = new Set<string>();
    const oldest = fileName(Date.now() - LEDGER_RETENTION_MS);
    const names = fs.readdirSync(this.#folder).filter((name) => LEDGER_FILE.test(name));
    for (const name of names.toSorted()) {
      const path = join(this.#folder, name);
      if (name < oldest) fs.rmSync(path);
      else for (const line of readAllLines(path)) this.#loadLine(line, runs);
    }
    return runs;
  }

  record(run: string, entry: LedgerEntry): void {
    this.ledger.add(entry);
    // The first newline parts it from a line that a crash or a full disk has torn.
    fs.appendFileSync(join(this.#folder, fileName(entry.endedAt)), `\n${JSON.stringify([run, entry])}\n`, PRIVATE);
  }

  charge(tenant: string, { cost, tokens }: Spend, time: number): void {
    for (const period of Object.values(periodNames(time))) {
      const before = this.#spent.get(`${period} ${tenant}`) ?? NO_SPEND;
      this.#spent.set(`${period} ${tenant}`, { cost: before.cost + cost, tokens: before.tokens + tokens });
    }
  }

  spent(tenant: string, per: TenantBudget['per']): Spend {
    return this.#spent.get(`${periodNames(Date.now())[per]} ${tenant}`) ?? NO_SPEND;
  }

  #loadLine(line: string, runs: Set<string>): void {
    const stored = line !== '\n' && (tryParseJSON(line) as [string, LedgerEntry] | undefined);
    if (!stored) return;
    const [run, entry] = stored;
    runs.add(run);
    this.ledger.add(entry);
    this.charge(entry.tenant, toSpend(entry.usage), entry.endedAt);
  }
}
