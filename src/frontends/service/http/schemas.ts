// What the routes return, for /openapi.json and for checking the handlers' types.
import { z } from 'zod';
import { eventSchema } from '../../../protocol/events.ts';
import { requestSchema } from '../requests/request.ts';

const time = z.number().describe('Milliseconds since 1970');
const count = z.int().nonnegative();
const result = eventSchema.options.find((option) => option.shape.type.value === 'invocation_complete') as Extract<
  (typeof eventSchema.options)[number],
  { shape: { type: z.ZodLiteral<'invocation_complete'> } }
>;

export const event = eventSchema.meta({ id: 'Event' });
export const runState = z.enum(['queued', 'running', 'done']);

const pendingApproval = z
  .object({ callID: z.string(), tool: z.string(), description: z.string(), input: z.unknown(), expiresAt: time })
  .meta({ id: 'PendingApproval' });

const runFields = {
  id: z.string(),
  state: runState,
  createdAt: time,
  title: z.string().describe("The request's title, or the start of its message"),
  tenant: z.string().describe('It is "operator" for a run that was sent with TRUERUN_TOKEN'),
  labels: z.record(z.string(), z.string()),
  pendingApprovals: z.array(pendingApproval),
  hasPatch: z.boolean(),
  result: result.meta({ id: 'Result' }).optional(),
};

export const run = z.object(runFields).meta({ id: 'Run' });
export const runWithRequest = z
  .object({ ...runFields, request: requestSchema.optional() })
  .meta({ id: 'RunWithRequest' });
export const callback = z
  .object({ type: z.enum(['run.ended', 'run.approval']), ...runFields })
  .meta({ id: 'Callback' });

export const usageRow = z
  .object({ key: z.string().nullable(), runs: count, completed: count, usage: result.shape.usage })
  .meta({ id: 'UsageRow' });

const budget = z.object({
  tenant: z.string(),
  per: z.enum(['day', 'month']),
  cost: z.number().optional(),
  tokens: count.optional(),
  spent: z.object({ cost: z.number(), tokens: count }),
});

export const account = z
  .object({
    tenant: z.string(),
    operator: z.boolean(),
    tenants: z.array(z.string()).optional().describe('The names of all tenants. Only the operator gets them'),
    models: z.array(z.string()),
    engines: z.array(z.string()),
    repos: z.array(z.string()),
    budgets: z.array(budget),
  })
  .meta({ id: 'Account' });

const depth = { queued: count, running: count };
export const queue = z
  .object({ ...depth, workers: count, slots: count, history: z.array(z.object({ at: time, ...depth })) })
  .meta({ id: 'Queue' });

export const problem = z
  .object({ type: z.string(), title: z.string(), status: z.int(), detail: z.string() })
  .meta({ id: 'Problem' });

export type CallbackBody = z.infer<typeof callback>;
