// The routes, declared once for the checks and for /openapi.json.
import { createRoute } from '@hono/zod-openapi';
import { z } from 'zod';
import { eventSchema } from '../../../protocol/events.ts';
import { requestSchema } from '../request.ts';

const MAX_PAGE = 200;
const MAX_KEY_LENGTH = 255;

const resultSchema = eventSchema.options.find(({ shape }) => shape.type.value === 'invocation_complete')!;
const runSchema = z
  .object({
    id: z.string(),
    state: z.enum(['queued', 'running', 'done']),
    createdAt: z.number().describe('Milliseconds since 1970'),
    title: z.string().describe('The start of the message'),
    result: resultSchema.meta({ id: 'Result' }).optional(),
  })
  .meta({ id: 'Run' });
const problemSchema = z
  .object({ type: z.string(), title: z.string(), status: z.int(), detail: z.string() })
  .meta({ id: 'Problem' });

const params = z.object({ id: z.string() });
const seq = z.string().regex(/^(-1|\d{1,15})$/, 'must be the seq of an event');

function body<Type extends string>(description: string, schema: z.ZodType, ...types: Type[]) {
  return { description, content: Object.fromEntries(types.map((type) => [type, { schema }])) };
}
const json = (description: string, schema: z.ZodType) => body(description, schema, 'application/json');
const problem = (description: string) => body(description, problemSchema, 'application/problem+json');

const always = { 400: problem('Not valid'), 401: problem('No valid token'), 503: problem('Try again later') };
const ofOneRun = { ...always, 404: problem('There is no such run, or it is past its retention') };

export type RunView = z.infer<typeof runSchema>;

export const submit = createRoute({
  method: 'post',
  path: '/v1/runs',
  operationId: 'submitRun',
  summary: 'Submit a run',
  request: {
    headers: z.object({
      'idempotency-key': z.string().min(1).max(MAX_KEY_LENGTH).optional(),
      traceparent: z.string().optional(),
    }),
    body: { required: true, content: { 'application/json': { schema: requestSchema } } },
  },
  responses: {
    202: json('The run is stored', z.object({ id: z.string() })),
    ...always,
    413: problem('The body is too large'),
    415: problem('The body is not JSON'),
    422: problem('The Idempotency-Key was used with another body'),
    429: problem('The queue is full'),
  },
});

export const list = createRoute({
  method: 'get',
  path: '/v1/runs',
  operationId: 'listRuns',
  summary: 'List runs, newest first',
  request: {
    query: z.object({
      limit: z.coerce.number().int().min(1).max(MAX_PAGE).default(50),
      after: z.string().optional().describe('The `next` of the page before'),
    }),
  },
  responses: { 200: json('A page', z.object({ runs: z.array(runSchema), next: z.string().nullable() })), ...always },
});

export const get = createRoute({
  method: 'get',
  path: '/v1/runs/{id}',
  operationId: 'getRun',
  summary: "Get a run's state and result",
  request: { params, query: z.object({ wait: z.string().optional().describe('How long to wait for its end: 30s') }) },
  responses: { 200: json('The run', runSchema), ...ofOneRun },
});

export const events = createRoute({
  method: 'get',
  path: '/v1/runs/{id}/events',
  operationId: 'followRun',
  summary: "Follow a run's events to its end",
  request: {
    params,
    query: z.object({ after: seq.optional() }),
    headers: z.object({ 'last-event-id': seq.optional() }),
  },
  responses: {
    200: body('The stream', z.string(), 'application/x-ndjson', 'text/event-stream'),
    204: { description: 'To an event source that has had the last event' },
    ...ofOneRun,
  },
});

export const trace = createRoute({
  method: 'get',
  path: '/v1/runs/{id}/trace',
  operationId: 'drawRun',
  summary: 'Follow a run as the page draws it',
  request: { params },
  responses: { 200: body('A JSON string of HTML on each line', z.string(), 'application/x-ndjson'), ...ofOneRun },
});

export const cancel = createRoute({
  method: 'post',
  path: '/v1/runs/{id}/cancel',
  operationId: 'cancelRun',
  summary: 'Cancel a run. One that has ended stays as it is',
  request: { params },
  responses: { 202: json('The run, which may take a moment to end', runSchema), ...ofOneRun },
});

const probe = (path: string, operationId: string, summary: string) =>
  createRoute({
    method: 'get',
    path,
    operationId,
    summary,
    security: [],
    responses: { 200: json('It is', z.object({ status: z.literal('ok') })), 503: problem('It is not') },
  });

export const health = probe('/healthz', 'health', 'Whether the process is up');
export const readiness = probe('/readyz', 'readiness', 'Whether it takes runs');
