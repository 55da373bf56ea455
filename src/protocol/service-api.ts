// What the service's routes return. The handlers and the console share these types, and the compiler holds the handlers
// to the schemas of /openapi.json as well.
import type { Labels, RunResult } from './events.ts';
import type { Usage } from './usage.ts';

/** A tool call that waits for a person's answer. */
export interface PendingApproval {
  callID: string;
  tool: string;
  description: string;
  input: unknown;
  /** When it is refused, if nobody has answered. */
  expiresAt: number;
}

/** A run as a caller sees it. */
export interface ApiRun {
  id: string;
  state: 'queued' | 'running' | 'done';
  createdAt: number;
  title: string;
  tenant: string;
  labels: Labels;
  pendingApprovals: PendingApproval[];
  hasPatch: boolean;
  result?: RunResult;
  /** Only the route for one run gives it. These are the fields that the console shows. */
  request?: { message?: string; repo?: string; ref?: string; engine?: string };
}

/** A tenant's budget, and what it has spent in this period. */
export interface ApiBudget {
  tenant: string;
  per: 'day' | 'month';
  cost?: number;
  tokens?: number;
  spent: { cost: number; tokens: number };
}

/** Who the caller is, and what it may use. */
export interface ApiAccount {
  tenant: string;
  operator: boolean;
  /** The names of all tenants, for the operator. */
  tenants?: string[];
  models: string[];
  engines: string[];
  repos: string[];
  budgets: ApiBudget[];
}

/** The sums of the runs that share a tenant, a model, a reason or a label. */
export interface UsageRow {
  /** Null for the runs that lack the label, or that called no model. */
  key: string | null;
  runs: number;
  completed: number;
  usage: Usage;
}

/** The depth of the queue at one time. */
export interface QueueSample {
  at: number;
  queued: number;
  running: number;
}

/** The queue now, and its recent depth. */
export interface ApiQueue extends Omit<QueueSample, 'at'> {
  workers: number;
  slots: number;
  history: QueueSample[];
}
