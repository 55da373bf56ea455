import { OPERATOR } from '../../../options/config/service.ts';
import type { RunFilter } from './backend.ts';
import type { RunMeta } from './run-meta.ts';

/** The terms that a run must be indexed under to match this filter. */
export function filterTerms({ state, reason, tenant, labels = [] }: RunFilter): string[] {
  const fields = Object.entries({ state, reason, tenant }).filter(([, value]) => value !== undefined);
  return [...fields.map((field) => field.join(':')), ...labels.map((label) => `label:${JSON.stringify(label)}`)];
}

/** The terms of a run that never change. Its state and its reason are added to them. */
export function runTerms({ tenant = OPERATOR, labels = {} }: RunMeta): string[] {
  return filterTerms({ tenant, labels: Object.entries(labels) });
}

/** The tenant of the run that has these terms. */
export function findTenant(terms: string[]): string {
  return terms.find((term) => term.startsWith('tenant:'))?.slice('tenant:'.length) ?? OPERATOR;
}
