// What a tenant may spend in a day or a month.
import { sumTokens } from '../../../protocol/usage.ts';
import { totalUsage, type UsageByModel } from './ledger.ts';

export interface Spend {
  cost: number;
  tokens: number;
}

export interface TenantBudget {
  cost?: number | undefined;
  tokens?: number | undefined;
  /** A calendar day or month, in UTC. */
  per: 'day' | 'month';
}

/** A budget, and what has been spent of it in this period. */
export interface BudgetState extends Spend {
  budget: TenantBudget;
  isSpent: boolean;
}

export const NO_SPEND: Spend = { cost: 0, tokens: 0 };

/** The budget of a tenant whose limits are not known, as after it has left the config. Its runs must stop. */
export const NO_BUDGET: TenantBudget = { tokens: 0, per: 'day' };

/** Spending is counted under both names, so that a budget can change its period at any time. */
export function periodNames(time: number): Record<TenantBudget['per'], string> {
  const date = new Date(time).toISOString();
  return { day: date.slice(0, 'YYYY-MM-DD'.length), month: date.slice(0, 'YYYY-MM'.length) };
}

export function toSpend(usage: UsageByModel): Spend {
  const total = totalUsage(usage);
  return { cost: total.costUSD ?? 0, tokens: sumTokens(total) };
}

export function compareWithBudget(budget: TenantBudget, { cost, tokens }: Spend): BudgetState {
  const isSpent = cost >= (budget.cost ?? Infinity) || tokens >= (budget.tokens ?? Infinity);
  return { budget, cost, tokens, isSpent };
}
