// A counter's series appears with its first count, and PromQL's `increase` sees no rise in a series that starts at 5.
// So a long-lived process creates at 0 each series that it can foresee.
import type { Attributes, Counter } from '@opentelemetry/api';
import { REASON_ATTRIBUTE, TENANT_ATTRIBUTE } from '../core/attributes.ts';
import type { Model } from '../model/model.ts';
import { type ReasonRow, reasons } from '../protocol/reasons.ts';
import { builtinTools } from '../tools/registry.ts';
import { ANY_MODALITY, type Instruments } from './instruments.ts';

/** The label values that depend on a process's settings. */
export interface KnownLabels {
  /** The series with no tenant are always created. */
  tenants?: readonly string[];
  /** `identifyModel` gives one of these for a model's name. */
  models?: readonly Pick<Model, 'system' | 'modelID'>[];
}

const findReasons = (fits: (row: ReasonRow) => boolean): string[] =>
  Object.entries(reasons).flatMap(([reason, row]) => (fits(row) ? reason : []));

/** The reasons that a whole run can end with. */
export const RUN_REASONS: string[] = findReasons(({ exit }) => exit !== undefined);
const TOOL_REASONS = ['completed', ...findReasons(({ exit }) => exit === undefined)];
const RETRY_REASONS = findReasons(({ session, stop }) => session !== undefined && stop !== 'cancelled');

export function startCountersAtZero(metrics: Instruments, { tenants = [], models = [] }: KnownLabels): void {
  for (const tenant of [{}, ...tenants.map((name) => ({ [TENANT_ATTRIBUTE]: name }))]) {
    addZeros(metrics.runs, tenant, {
      [REASON_ATTRIBUTE]: RUN_REASONS,
      'truerun.usage.status': ['reported', 'partial', 'missing', 'none'],
    });
    addZeros(metrics.toolCalls, tenant, {
      'gen_ai.tool.name': builtinTools.map(({ name }) => name),
      [REASON_ATTRIBUTE]: TOOL_REASONS,
    });
    addZeros(metrics.checks, tenant, { [REASON_ATTRIBUTE]: ['completed', 'check_failed'] });
    addZeros(metrics.retries, tenant, { 'error.type': RETRY_REASONS });
    for (const { system, modelID } of models) {
      const model = {
        ...tenant,
        'gen_ai.operation.name': 'chat',
        'gen_ai.provider.name': system,
        'gen_ai.request.model': modelID,
      };
      addZeros(metrics.cost, model, { 'truerun.usage.cost_status': ['reported', 'partial'] });
      addZeros(metrics.callsWithoutUsage, model);
      addZeros(metrics.cacheReadTokens, { ...model, ...ANY_MODALITY });
      addZeros(metrics.cacheWriteTokens, { ...model, ...ANY_MODALITY });
    }
  }
}

/** Adds 0 for each combination of the `choices`. That leaves a series which has been counted as it is. */
function addZeros(counter: Counter, fixed: Attributes, choices: Record<string, string[]> = {}): void {
  const combinations = Object.entries(choices).reduce(
    (all, [name, values]) => all.flatMap((attributes) => values.map((value) => ({ ...attributes, [name]: value }))),
    [fixed],
  );
  for (const attributes of combinations) counter.add(0, attributes);
}
