// The routes, declared once for the checks and for /openapi.json.
import { createRoute } from '@hono/zod-openapi';
import { z } from 'zod';
import { type Reason, reasons } from '../../../protocol/reasons.ts';
import { requestSchema } from '../requests/request.ts';
import * as schemas from './schemas.ts';

const MAX_PAGE = 200;
const MAX_KEY_LENGTH = 255;
const MAX_LABEL_FILTERS = 16;

const params = z.object({ id: z.string() });
/** A parameter that was passed over could be a filter, and the answer would then be wrong. */
const noQuery = z.strictObject({});
const seq = z.string().regex(/^(-1|\d{1,15})$/, 'must be the seq of an event');
const label = z.string().regex(/^[^=]+=/, 'must be KEY=VALUE');
const tenant = z.string().min(1).optional().describe('Only the runs of this tenant, or of "operator"');
const submitHeaders = z.object({
  'idempotency-key': z.string().min(1).max(MAX_KEY_LENGTH).optional(),
  traceparent: z.string().optional(),
  tracestate: z.string().optional(),
  baggage: z.string().optional(),
});

function body<Type extends string>(description: string, schema: z.ZodType, ...types: Type[]) {
  return { description, content: Object.fromEntries(types.map((type) => [type, { schema }])) };
}
const json = (description: string, schema: z.ZodType) => body(description, schema, 'application/json');
const problem = (description: string) => body(description, schemas.problem, 'application/problem+json');
const jsonBody = <Schema extends z.ZodType>(schema: Schema) => ({
  required: true,
  content: { 'application/json': { schema } },
});

const always = { 400: problem('Not valid'), 401: problem('No valid token'), 503: problem('Try again later') };
const ofOneRun = { ...always, 404: problem("There is no such run, it is past its retention, or it is another's") };
const withBody = { 413: problem('The body is too large'), 415: problem('The body is not JSON') };
const ofNewRun = {
  202: json('The run is stored', z.object({ id: z.string() })),
  402: problem("The tenant's budget is spent"),
  422: problem('The Idempotency-Key was used with another body'),
  429: problem('The queue is full'),
};

export type SubmitHeaders = z.infer<typeof submitHeaders>;

export const submit = createRoute({
  method: 'post',
  path: '/v1/runs',
  operationId: 'submitRun',
  summary: 'Submit a run',
  request: { query: noQuery, headers: submitHeaders, body: jsonBody(requestSchema) },
  responses: { ...ofNewRun, ...always, ...withBody },
});

export const list = createRoute({
  method: 'get',
  path: '/v1/runs',
  operationId: 'listRuns',
  summary: 'List runs, newest first',
  request: {
    query: z.strictObject({
      limit: z.coerce.number().int().min(1).max(MAX_PAGE).default(50),
      after: z.string().optional().describe('The `next` of the page before'),
      state: schemas.runState.optional(),
      reason: z.enum(Object.keys(reasons) as Reason[]).optional(),
      tenant,
      label: z
        .union([label, z.array(label).max(MAX_LABEL_FILTERS)], `must be KEY=VALUE, at most ${MAX_LABEL_FILTERS} times`)
        .optional()
        .describe('KEY=VALUE. A run must have each one that is given'),
    }),
  },
  responses: {
    200: json('A page', z.object({ runs: z.array(schemas.run), next: z.string().nullable() })),
    ...always,
    404: problem('The run that `after` names is not one of yours'),
  },
});

export const get = createRoute({
  method: 'get',
  path: '/v1/runs/{id}',
  operationId: 'getRun',
  summary: "Get a run's state, request and result",
  request: {
    params,
    query: z.strictObject({ wait: z.string().optional().describe('How long to wait for its end: 30s') }),
  },
  responses: { 200: json('The run', schemas.runWithRequest), ...ofOneRun },
});

export const remove = createRoute({
  method: 'delete',
  path: '/v1/runs/{id}',
  operationId: 'deleteRun',
  summary: 'Forget an ended run and all its content. Its usage stays',
  request: { params, query: noQuery },
  responses: { 204: { description: 'It is gone' }, ...ofOneRun, 409: problem('The run has not ended') },
});

export const events = createRoute({
  method: 'get',
  path: '/v1/runs/{id}/events',
  operationId: 'followRun',
  summary: "Follow a run's events to its end",
  request: {
    params,
    query: z.strictObject({
      after: seq.optional(),
      follow: z.enum(['true', 'false']).optional().describe('With false, it returns what is stored and ends'),
    }),
    headers: z.object({ 'last-event-id': seq.optional() }),
  },
  responses: {
    200: body(
      'One event on each line, or in each data field',
      schemas.event,
      'application/x-ndjson',
      'text/event-stream',
    ),
    204: { description: 'To an event source that has had the last event' },
    ...ofOneRun,
  },
});

export const patch = createRoute({
  method: 'get',
  path: '/v1/runs/{id}/patch',
  operationId: 'getPatch',
  summary: 'Get what a run changed, for git apply',
  request: { params, query: noQuery },
  responses: {
    200: body('The patch', z.string(), 'text/x-diff'),
    ...always,
    404: problem('There is no such run, or it has no patch'),
  },
});

export const cancel = createRoute({
  method: 'post',
  path: '/v1/runs/{id}/cancel',
  operationId: 'cancelRun',
  summary: 'Cancel a run. One that has ended stays as it is',
  request: { params, query: noQuery },
  responses: { 202: json('The run, which may take a moment to end', schemas.run), ...ofOneRun },
});

export const retry = createRoute({
  method: 'post',
  path: '/v1/runs/{id}/retry',
  operationId: 'retryRun',
  summary: 'Submit the same request again, for the same tenant',
  request: { params, query: noQuery, headers: submitHeaders },
  responses: { ...ofNewRun, ...ofOneRun, 409: problem("The run's request or its tenant is gone") },
});

export const message = createRoute({
  method: 'post',
  path: '/v1/runs/{id}/messages',
  operationId: 'sendMessage',
  summary: 'Give a running run a message, which joins its next turn',
  request: {
    params,
    query: noQuery,
    body: jsonBody(z.strictObject({ message: z.string().regex(/\S/, 'must not be blank') })),
  },
  responses: {
    202: json('The run', schemas.run),
    ...ofOneRun,
    ...withBody,
    409: problem('The run is not running or is ending, or its engine takes no messages'),
  },
});

export const approve = createRoute({
  method: 'post',
  path: '/v1/runs/{id}/approvals/{callID}',
  operationId: 'answerApproval',
  summary: 'Allow or refuse a call that waits for approval',
  request: {
    params: params.extend({ callID: z.string() }),
    query: noQuery,
    body: jsonBody(z.strictObject({ allow: z.boolean() })),
  },
  responses: {
    202: json('The run', schemas.run),
    ...ofOneRun,
    ...withBody,
    409: problem('That call is not waiting for an answer'),
  },
});

export const usage = createRoute({
  method: 'get',
  path: '/v1/usage',
  operationId: 'getUsage',
  summary: 'Sum up the runs that have ended, deleted ones too',
  request: {
    query: z.strictObject({
      since: z.string().optional().describe('A date, milliseconds since 1970, or a duration ago: 2026-03-01, 7d'),
      by: z
        .string()
        .regex(/^(tenant|model|reason|label:.+)$/, 'must be tenant, model, reason or label:KEY')
        .default('tenant'),
      tenant,
    }),
  },
  responses: { 200: json('A row for each key', z.object({ rows: z.array(schemas.usageRow) })), ...always },
});

export const account = createRoute({
  method: 'get',
  path: '/v1/account',
  operationId: 'getAccount',
  summary: 'Get what this token may use, and what is left of its budget',
  request: { query: noQuery },
  responses: { 200: json('The account', schemas.account), ...always },
});

export const queue = createRoute({
  method: 'get',
  path: '/v1/queue',
  operationId: 'getQueue',
  summary: 'Count your waiting and running runs, now and over the last hour',
  request: { query: noQuery },
  responses: { 200: json('The counts', schemas.queue), ...always },
});

/** What a server sends to a request's `callback`. */
export const callback = createRoute({
  method: 'post',
  path: 'callback',
  operationId: 'receiveCallback',
  summary: 'A run has ended, or waits for approval. It is signed as Standard Webhooks',
  security: [],
  request: {
    headers: z.object({ 'webhook-id': z.string(), 'webhook-timestamp': z.string(), 'webhook-signature': z.string() }),
    body: jsonBody(schemas.callback),
  },
  responses: { '2XX': { description: 'After any other answer it is sent again' } },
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

export const metrics = createRoute({
  method: 'get',
  path: '/metrics',
  operationId: 'metrics',
  summary: 'Metrics for Prometheus',
  responses: {
    200: body('The text format of Prometheus', z.string(), 'text/plain'),
    401: always[401],
    403: problem("The token is not the operator's"),
  },
});
