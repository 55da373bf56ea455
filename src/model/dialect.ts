import type { LanguageModelV4Message, LanguageModelV4StreamPart, LanguageModelV4Usage } from '@ai-sdk/provider';
import type { Counts } from '../protocol/usage.ts';

/**
 * How one provider words its errors, finishes and counts, and what its models insist on. A gateway passes these on
 * under its own name, so every dialect applies to every call, whichever provider was configured.
 */
export interface Dialect {
  /** Patterns in the body of an error, for causes that its status does not show. */
  errors?: { [Kind in ErrorKind]?: RegExp };
  /** The HTTP status that each of its own error codes stands for. */
  errorCodes?: [RegExp, number][];
  /** A header that gives the delay before a retry, in milliseconds. */
  retryHeader?: string;
  /** The text before a delay such as `20s` in the body of an error. */
  retryPrefix?: RegExp;
  /** Its finish words, in lower case, that an adapter may report as `other`. */
  finishWords?: { [Kind in FinishKind]?: string[] };

  /** The field that holds each count in its usage. */
  usageFields?: { [Name in keyof Counts]?: string };
  /** Corrects the adapter's counts, given the usage as it was sent. */
  correctCounts?(counts: Counts, raw: LanguageModelV4Usage['raw']): Counts;
  /** Reads counts that arrive before the finish. They are all that is known of a stream that is cut. */
  readEarlyCounts?(part: Extract<LanguageModelV4StreamPart, { type: 'custom' }>): Counts | undefined;

  /** Matches the start of the line that announces the last event of its stream. */
  lastEvent?: RegExp;
  /** The type of a last event which says that the response is unfinished, though its adapter may not report that. */
  incompleteEvent?: string;
  /** Matches an event that has a finish word. */
  finishField?: RegExp;
  /** Matches an event that has usage. */
  usageField?: RegExp;
  /** The content type of its stream, if that is not server-sent events. */
  binaryContentType?: string;
  /** Adds what its adapter requires, and imitating servers leave out, to events whose text matches `when`. */
  repair?: { when: RegExp; apply(event: WireEvent): void };

  /** The part of its window that a model takes as input, if that is less than all. */
  getInputLimit?(modelID: string, contextWindow: number): number | undefined;

  /** Request headers besides `authorization` that carry a token. */
  secretHeaders?: string[];
  /** Changes a history that this model would refuse. */
  adaptHistory?(modelID: string, messages: LanguageModelV4Message[]): LanguageModelV4Message[];
}

/** The causes that only the body of an error shows. */
export type ErrorKind =
  | 'quota'
  | 'badKey'
  | 'blocked'
  /** The prompt does not fit the context window. */
  | 'overflow'
  /** An overflow whose status says to try again, though no wait would help. */
  | 'tooLarge'
  /** The request can never be served, as when the model takes no images, though the status says to try again. */
  | 'rejected'
  /** A limit that a short wait lifts, though the status says otherwise. */
  | 'throttled'
  /** The server could not parse what the model wrote. Another try may go better. */
  | 'badOutput'
  /** The model no longer accepts the signed reasoning in its history. */
  | 'staleReasoning';

/** What a finish word means. */
export type FinishKind = 'normal' | 'calls' | 'cut' | 'overflow' | 'paused' | 'error' | 'blocked';

/** The fields of a server-sent event that repairs read. */
export interface WireEvent {
  type?: string;
  object?: unknown;
  error?: unknown;
  usage?: Record<string, number | null | undefined> | null;
  message?: WireEvent;
  response?: WireEvent;
  choices?: { finish_reason?: string | null }[] | null;
}

/** Stands for a count that was not sent. No sum with it is positive, so it is never taken for a count. */
const UNKNOWN_COUNT = Number.MIN_SAFE_INTEGER;

/** Gives each of these usage fields a placeholder if it is missing. */
export function fillUsage(holder: WireEvent | undefined, ...names: string[]): void {
  if (typeof holder !== 'object' || !holder) return;
  const { usage } = holder;
  holder.usage = { ...usage, ...Object.fromEntries(names.map((name) => [name, usage?.[name] ?? UNKNOWN_COUNT])) };
}

/** One pattern that matches wherever any of the given ones does. Their flags are dropped. */
export function joinPatterns(patterns: (RegExp | undefined)[]): RegExp {
  return new RegExp(patterns.flatMap((pattern) => pattern?.source ?? []).join('|'));
}
