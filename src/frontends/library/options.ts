import { z } from 'zod';
import type { PermissionRequest } from '../../engines/native/context.ts';
import type { Env } from '../../util/env.ts';
import { Failure } from '../../protocol/failure.ts';
import type { Job } from '../../runner/job.ts';
import type { Options, Request } from '../../options/spec.ts';

/** A tool of the host's own, in the shape that the AI SDK's `tool()` gives. It fails by throwing. */
export interface ExtraTool {
  description?: unknown;
  /** A zod schema, another Standard Schema, or the AI SDK's `jsonSchema()`. */
  inputSchema: object;
  /** A result that is not a string reaches the model as JSON. */
  execute?: (input: never, options: never) => unknown;
  /** Unless this is false or absent, each call is put to `onPermission`, until a rule allows the tool. */
  needsApproval?: unknown;
  /** What the model is shown of the result. Of content, only the text reaches it. */
  toModelOutput?: (options: never) => unknown;
  /** False when a call changes nothing. Such calls may overlap, and do not set `sideEffects`. */
  sideEffects?: boolean;
}

export interface RunOptions
  extends Omit<Options, 'extraTools' | 'onPermission' | 'editsOff'>, Omit<Request, 'message'> {
  message?: string;
  /** Cancels the run. */
  signal?: AbortSignal;
  /** In place of `process.env`: keys, config, and what child processes get. */
  env?: Env;
  /** The parent span, when the host has no active one. By default it is `env.TRACEPARENT`. */
  traceparent?: string;
  extraTools?: Record<string, ExtraTool>;
  /** Answers the rules that say `ask`, which otherwise refuse. Only `true` and `'always'` allow. */
  onPermission?: (request: PermissionRequest) => boolean | 'always' | Promise<boolean | 'always'>;
}

const isModel = (value: unknown): boolean => typeof value === 'string' || 'doStream' in Object(value);

/** Callers without types get a refusal too: a misspelt `deny` or limit must not pass in silence. */
function optionsSchema(): z.ZodType {
  const text = z.string();
  const texts = z.array(text);
  const flag = z.boolean();
  const amount = z.union([z.number(), text]);
  const object = z.custom((value) => typeof value === 'object' && value !== null, 'expected an object');
  const shape: Record<keyof RunOptions, z.ZodType> = {
    message: text,
    command: text,
    file: texts,
    model: z.custom(isModel, 'expected PROVIDER/MODEL or an AI SDK language model'),
    fallbackModel: texts,
    variant: text,
    agent: text,
    dir: text,
    config: text,
    isolated: flag,
    appendSystemPrompt: texts,
    skill: texts,
    tools: texts,
    allow: texts,
    deny: texts,
    requireTool: texts,
    failOnDenial: flag,
    continue: flag,
    session: text,
    sessionId: text,
    fork: flag,
    title: text,
    save: flag,
    outputSchema: z.union([text, object]),
    outputSchemaRetries: amount,
    outputResult: text,
    events: text,
    thinking: flag,
    deltas: flag,
    timeout: amount,
    idleTimeout: amount,
    maxRetries: amount,
    maxRepeats: amount,
    maxTurns: amount,
    maxTotalTokens: amount,
    maxCost: amount,
    signal: z.instanceof(AbortSignal),
    env: object,
    traceparent: text,
    extraTools: object,
    onPermission: z.custom((value) => typeof value === 'function', 'expected a function'),
  };
  return z.strictObject(shape).partial();
}

let schema: z.ZodType | undefined;

export async function jobOf(options: RunOptions): Promise<Job> {
  const { error } = (schema ??= optionsSchema()).safeParse(options, { jitless: true });
  if (error) throw new Failure('invalid_input', `The options of run() are not usable:\n${z.prettifyError(error)}`);
  const { extraTools, onPermission } = options;
  return {
    ...options,
    extraTools: extraTools && (await (await import('./tools.ts')).toolsOf(extraTools)),
    onPermission:
      onPermission &&
      (async (request) => {
        // A callback that throws has not said yes.
        const answer: unknown = await Promise.resolve(request)
          .then(onPermission)
          .catch(() => false);
        return answer === 'always' ? answer : answer === true ? 'once' : 'reject';
      }),
  };
}
