import type { AskPermission } from '../engines/native/context.ts';
import { parseDuration } from './duration.ts';
import type { Env } from '../util/env.ts';
import { Failure } from '../protocol/failure.ts';
import type { ModelChoice } from '../model/resolve.ts';
import type { Tool } from '../tools/tool.ts';

/** `500ms`, `90s`, `10m`, or a number of milliseconds. */
export type Duration = string | number;

/** The command line's options, in camel case. These hold for a whole conversation. */
export interface Options {
  /** PROVIDER/MODEL, or a model object of the AI SDK. */
  model?: ModelChoice;
  fallbackModel?: string[];
  variant?: string;
  agent?: string;
  dir?: string;
  config?: string;
  isolated?: boolean;
  appendSystemPrompt?: string[];
  skill?: string[];
  /** The only tools to offer. */
  tools?: string[];
  extraTools?: Tool[];
  allow?: string[];
  deny?: string[];
  /** Edits are refused until a rule allows them. */
  editsOff?: boolean;
  /** Answers the rules that say `ask`. Without it they refuse. */
  onPermission?: AskPermission;
  requireTool?: string[];
  failOnDenial?: boolean;

  continue?: boolean;
  session?: string;
  sessionId?: string;
  fork?: boolean;
  title?: string;
  /** False stores no session. */
  save?: boolean;

  /** A JSON Schema, or the file that holds one. */
  outputSchema?: string | object;
  outputSchemaRetries?: number | string;
  outputResult?: string;
  /** The file that the stream is also written to. */
  events?: string;
  thinking?: boolean;
  deltas?: boolean;

  timeout?: Duration;
  idleTimeout?: Duration;
  maxRetries?: number | string;
  maxRepeats?: number | string;
  maxTurns?: number | string;
  maxTotalTokens?: number | string;
  maxCost?: number | string;
}

/** What is asked. */
export interface Request {
  /** The text, or its words as a shell gave them. */
  message?: string | string[];
  command?: string;
  file?: string[];
}

export interface RunLimits {
  timeoutMs: number | undefined;
  idleTimeoutMs: number;
  maxRetries: number;
  maxRepeats: number;
  maxTurns: number | undefined;
  maxTotalTokens: number | undefined;
  maxCost: number | undefined;
  outputSchemaRetries: number;
}

export function limitsOf(options: Options, env: Env): RunLimits {
  const IDLE_VARIABLE = 'TRUERUN_MODEL_STREAM_IDLE_TIMEOUT_MS';
  const idleTimeout = options.idleTimeout ?? parseInteger(IDLE_VARIABLE, env[IDLE_VARIABLE] || undefined, 0) ?? '5m';
  const maxCost = numberOf(options.maxCost);
  if (maxCost !== undefined && !(maxCost > 0))
    throw refusal('--max-cost', options.maxCost, 'US dollars above 0, such as 0.50');
  return {
    timeoutMs: parseDuration(options.timeout ?? 0, '--timeout') || undefined,
    idleTimeoutMs: parseDuration(idleTimeout, '--idle-timeout'),
    maxRetries: parseInteger('--max-retries', options.maxRetries, 0) ?? 6,
    maxRepeats: parseInteger('--max-repeats', options.maxRepeats, 0) ?? 8,
    maxTurns: parseInteger('--max-turns', options.maxTurns, 1),
    maxTotalTokens: parseInteger('--max-total-tokens', options.maxTotalTokens, 1),
    maxCost,
    outputSchemaRetries: parseInteger('--output-schema-retries', options.outputSchemaRetries, 0, 10) ?? 2,
  };
}

export function parseInteger(
  name: string,
  value: number | string | undefined,
  min: number,
  max = Infinity,
): number | undefined {
  const number = numberOf(value);
  if (number === undefined || (Number.isSafeInteger(number) && number >= min && number <= max)) return number;
  throw refusal(name, value, `a whole number ${max === Infinity ? `of at least ${min}` : `from ${min} to ${max}`}`);
}

function numberOf(value: number | string | undefined): number | undefined {
  return typeof value !== 'string' ? value : /^\d*\.?\d+$/.test(value) ? Number(value) : Number.NaN;
}

function refusal(name: string, value: number | string | undefined, wanted: string): Failure {
  return new Failure('invalid_input', `${name} is "${value}", but it must be ${wanted}.`);
}
