// The wire schema of the NDJSON stream. A run imports only its types; docs/events.schema.json is made from it.
import { z } from 'zod';
import { type Reason, reasons } from './reasons.ts';

const text = z.string();
const count = z.number().int().nonnegative();
const unknownOr = <T extends z.ZodType>(known: T): z.ZodNullable<T> => known.nullable();
const spanID = text.regex(/^[0-9a-f]{16}$/);
const nanos = text.regex(/^\d+$/);
const attributes = z.record(text, z.union([text, z.number(), z.boolean(), z.array(text)]));
const reason = z.enum(Object.keys(reasons) as Reason[]);
const usageStatus = z.enum(['reported', 'partial', 'missing', 'none']);
const time = z.object({ start: count, end: count });

const usage = z.object({
  status: usageStatus,
  inputTokens: unknownOr(count),
  outputTokens: unknownOr(count),
  cacheReadTokens: unknownOr(count),
  cacheWriteTokens: unknownOr(count),
  reasoningTokens: unknownOr(count),
  costUSD: unknownOr(z.number().nonnegative()),
  costStatus: usageStatus,
  calls: count,
  callsWithoutUsage: count,
});

const openSpan = z.object({
  name: text,
  kind: z.enum(['INTERNAL', 'CLIENT']),
  parentSpanID: spanID.nullable(),
  startTimeUnixNano: nanos,
  attributes,
});
const endedSpan = openSpan.extend({ endTimeUnixNano: nanos, status: z.enum(['OK', 'ERROR']) });

const envelope = z.object({
  timestamp: count,
  schemaVersion: z.literal('1'),
  seq: count,
  invocationID: text,
  traceID: text.regex(/^[0-9a-f]{32}$/),
  spanID,
  sessionID: text.optional(),
});
const start = envelope.extend({ span: openSpan });
const end = envelope.extend({
  status: z.enum(['completed', 'error', 'aborted']),
  terminalReason: reason,
  usage,
  durationMs: z.number().nonnegative(),
  span: endedSpan,
});

const error = z.object({ message: text, code: text.optional() }).optional();
const notReviewed = z.object({ path: text, reason: text });
const labels = z.record(text, text).optional();
/** It is null if the command did not start, or was stopped. */
const commandExitCode = unknownOr(z.number().int());
const commandResult = { exitCode: commandExitCode, output: text, error };
const check = { command: text, round: count, variant: text.optional() };
const hook = { event: text, command: text };
const checkResult = z.object({ command: text, passed: z.boolean(), exitCode: commandExitCode });
const change = z.object({
  path: text,
  status: z.enum(['added', 'modified', 'deleted']),
  /** The numbers of lines, which a binary file does not have. */
  added: unknownOr(count),
  removed: unknownOr(count),
});
const child = { subagentSessionID: text, parentSessionID: text };
const permission = { callID: text, tool: text, permission: text, patterns: z.array(text), input: z.unknown() };
/** Streams from 1.0 have no ids on their parts. */
const id = text.optional();
const toolPart = { id, type: z.literal('tool'), tool: text, callID: text, sessionID: text };
const step = { id, messageID: text, sessionID: text };
const block = { id, text, sessionID: text, messageID: text, time };
const tokens = unknownOr(
  z.object({
    total: count,
    input: unknownOr(count),
    output: unknownOr(count),
    reasoning: unknownOr(count),
    cache: z.object({ read: unknownOr(count), write: unknownOr(count) }),
  }),
);
const message = {
  messageID: text,
  modelID: text,
  providerID: text,
  agent: text,
  finish: text.optional(),
  rawFinish: text.optional(),
  /** A wrapped program made the call beside its conversation, as for a title. */
  side: z.boolean().optional(),
  usageStatus,
  tokens,
  cost: unknownOr(
    z.object({ input: z.number(), output: z.number(), cache: z.object({ read: z.number(), write: z.number() }) }),
  ),
  context: unknownOr(z.object({ used: count, limit: count, ratio: z.number() })),
  partialText: text.optional(),
  error,
};

export const eventSchema = z.discriminatedUnion('type', [
  start.extend({
    type: z.literal('invocation_start'),
    resource: attributes,
    traceFlags: count,
    traceState: text.optional(),
    labels,
  }),
  envelope.extend({
    type: z.literal('invocation_error'),
    phase: z.enum(['validation', 'stdin', 'bootstrap', 'session']),
    message: text,
    code: text,
  }),
  end.extend({
    type: z.literal('invocation_complete'),
    exitCode: count,
    retryable: z.boolean(),
    sideEffects: z.boolean(),
    denials: count,
    text,
    /** The accepted value under an output schema. */
    output: z.unknown().optional(),
    /** A wrapped program's own exit code. */
    agentExitCode: z.number().int().optional(),
    /** The part of `durationMs` that a run of the service spent in the queue. */
    queuedMs: z.number().nonnegative().optional(),
    /** The changed files whose content `review` did not show to the model. */
    notReviewed: z.array(notReviewed).optional(),
    /** The result of each check command in the last round. */
    checks: z.array(checkResult).optional(),
    changes: z.array(change).optional(),
    privateCheckout: z.boolean().optional(),
    labels,
    error,
  }),

  start.extend({
    type: z.literal('session_start'),
    model: text,
    agent: text,
    permissions: z.array(z.object({ permission: text, pattern: text, action: z.enum(['allow', 'ask', 'deny']) })),
  }),
  envelope.extend({ type: z.literal('session_error'), reason: text, message: text, code: text.optional() }),
  end.extend({ type: z.literal('session_complete'), text, error: text.nullable() }),
  start.extend({ type: z.literal('subagent_start'), ...child, agent: text, title: text }),
  end.extend({ type: z.literal('subagent_complete'), ...child, text, error: text.nullable() }),
  envelope.extend({
    type: z.literal('error'),
    error: z.object({ name: reason, data: z.object({ message: text, statusCode: count.optional() }) }),
    sourceSessionID: text,
  }),

  start.extend({ type: z.literal('step_start'), part: z.object({ type: z.literal('step-start'), ...step }) }),
  envelope.extend({
    type: z.literal('step_finish'),
    part: z.object({
      type: z.literal('step-finish'),
      ...step,
      reason: text.optional(),
      tokens: tokens.optional(),
      cost: unknownOr(z.number()).optional(),
    }),
  }),
  end.extend({ type: z.literal('message_complete'), ...message }),
  end.extend({ type: z.literal('subagent_message_complete'), ...message, ...child }),

  start.extend({
    type: z.literal('tool_start'),
    part: z.object({ ...toolPart, state: z.object({ status: z.literal('running'), input: z.unknown() }) }),
    background: z.boolean(),
  }),
  end.extend({
    type: z.literal('tool_use'),
    part: z.object({
      ...toolPart,
      state: z.object({
        status: z.enum(['completed', 'error']),
        title: text.optional(),
        input: z.unknown(),
        output: text.optional(),
        error: text.optional(),
        metadata: z.record(text, z.unknown()),
        time,
      }),
    }),
    sequenceNum: count,
  }),

  start.extend({
    type: z.literal('compaction_start'),
    sourceSessionID: text,
    trigger: z.enum(['threshold', 'overflow', 'manual']),
  }),
  end.extend({ type: z.literal('compaction_complete'), sourceSessionID: text, summary: text.optional(), error }),

  start.extend({ type: z.literal('queue_start') }),
  end.extend({ type: z.literal('queue_complete'), error }),
  start.extend({ type: z.literal('mcp_start'), server: text }),
  end.extend({ type: z.literal('mcp_complete'), server: text, error }),
  start.extend({ type: z.literal('check_start'), ...check }),
  end.extend({ type: z.literal('check_complete'), ...check, ...commandResult }),
  start.extend({ type: z.literal('setup_start'), command: text }),
  end.extend({ type: z.literal('setup_complete'), command: text, ...commandResult }),
  start.extend({ type: z.literal('hook_start'), ...hook }),
  end.extend({ type: z.literal('hook_complete'), ...hook, decision: text.optional(), ...commandResult }),

  envelope.extend({
    type: z.literal('user_message'),
    messageID: text,
    agent: text,
    model: text,
    parts: z.array(
      z.union([
        z.object({ type: z.literal('text'), text }),
        z.object({ type: z.literal('file'), mime: text, filename: text.optional() }),
      ]),
    ),
    sequenceNum: count,
  }),
  envelope.extend({
    type: z.literal('text'),
    part: z.object({ type: z.literal('text'), ...block }),
    sequenceNum: count,
  }),
  envelope.extend({
    type: z.literal('reasoning'),
    part: z.object({ type: z.literal('reasoning'), ...block }),
    sequenceNum: count,
  }),
  envelope.extend({ type: z.literal('text_delta'), messageID: text, delta: text }),
  envelope.extend({
    type: z.literal('tool_catalog'),
    tools: z.array(z.object({ name: text, source: z.enum(['builtin', 'mcp']), server: text.optional() })),
    skills: z.array(z.object({ name: text, version: text.nullable() })),
    /** Tools that were left out, each with the flag that turns it on. */
    off: z.array(z.object({ name: text, fix: text })),
  }),
  envelope.extend({
    type: z.literal('retry'),
    attempt: count,
    delayMs: count,
    reason,
    message: text,
    /** The model of the next attempt, which differs when a fallback takes over. */
    model: text,
  }),
  envelope.extend({ type: z.literal('permission_granted'), ...permission }),
  envelope.extend({ type: z.literal('permission_rejected'), ...permission }),
  envelope.extend({
    type: z.literal('network_refused'),
    host: text,
    port: count,
    /** A sentence with the rule that would permit the connection, or why none can. */
    fix: text,
  }),
  envelope.extend({ type: z.literal('skill_loaded'), name: text, location: text }),
  envelope.extend({ type: z.literal('skill_resource_loaded'), skillName: text, filePath: text }),
  envelope.extend({ type: z.literal('structured_output'), value: z.unknown() }),
  envelope.extend({ type: z.literal('structured_output_rejected'), attempt: count, errors: z.array(text) }),
  envelope.extend({ type: z.literal('warning'), message: text }),
]);

export type RunEvent = z.infer<typeof eventSchema>;
export type EventOf<Type extends RunEvent['type']> = Extract<RunEvent, { type: Type }>;
export type Envelope = z.infer<typeof envelope>;
export type Attributes = z.infer<typeof attributes>;
export type NotReviewed = z.infer<typeof notReviewed>;
export type CheckResult = z.infer<typeof checkResult>;
export type Change = z.infer<typeof change>;
export type Labels = Record<string, string>;
export type OpenSpan = z.infer<typeof openSpan>;
/** What every end line says about its span. */
export type Verdict = Omit<z.infer<typeof end>, keyof Envelope>;
export type StartEvent = Exclude<Extract<RunEvent, { span: unknown }>, EndEvent>;
export type EndEvent = Extract<RunEvent, { terminalReason: Reason }>;
/** The last line of every stream. */
export type RunResult = EventOf<'invocation_complete'>;

type Without<Event, Key extends string> = Event extends unknown ? Omit<Event, Key> : never;
/** An event before the feed gives it its envelope. */
export type EventBody = Without<RunEvent, keyof Envelope>;
