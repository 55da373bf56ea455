// What the rest of the program knows of a model: what it can be asked, and how it is called.
import type {
  LanguageModelV4,
  LanguageModelV4CallOptions,
  LanguageModelV4FunctionTool,
  LanguageModelV4Message,
  SharedV4ProviderOptions,
} from '@ai-sdk/provider';
import { Failure } from '../protocol/failure.ts';
import type { Cost, Counts } from '../protocol/usage.ts';
import type { Learned } from './learned.ts';
import type { ModelTransport } from './transport.ts';
import type { Wire } from './wire.ts';

/** A model that is ready to call, and what we know about it. */
export interface Model {
  /** PROVIDER/MODEL */
  name: string;
  providerID: string;
  modelID: string;
  /** The id by which the model is known: its `family` in config, or else its own. */
  family: string;
  adapter: LanguageModelV4;
  wire?: Wire;
  learned: Learned;
  /** Carries the adapter's requests. A model object from a library user has none, since it keeps its own `fetch`. */
  transport?: ModelTransport;
  /** Each replaces the adapter if the server turns out to be its provider's. */
  detectors?: ServerDetector[];
  /** The provider's name in the GenAI conventions. */
  system: string;
  server?: URL;
  /** Where the user gives the key, for error messages. */
  keySource?: string;
  /** A GET that costs nothing, and that the server refuses if the key is bad. */
  keyCheck?: { url: string; headers: Record<string, string> } | undefined;
  /** Keys that came neither from the environment nor from config, and so have yet to be registered for masking. */
  keys?: string[];
  /** Whether it signs in with a cloud identity instead of a key. */
  usesIdentity?: boolean;
  /** More words that this server uses for a normal end. */
  normalFinish?: string[];
  /** The `providerOptions` of a call. */
  options?: (request: ModelRequest) => Promise<SharedV4ProviderOptions>;
  /** Set on the system prompt and on the last message, for a provider that caches only what is marked. */
  cacheMarks?: { system: SharedV4ProviderOptions; last?: SharedV4ProviderOptions };
  maxOutputTokens?: number;
  /** The limit to send instead of `maxOutputTokens`, for an adapter that adds the thinking budget to it. */
  answerLimit?: (reasoning: ReasoningOptions) => Promise<number | undefined>;
  contextWindow?: number;
  /** The most input that it takes, if that is less than its window. */
  inputLimit?: number;
  /** Absent when the model has no price. */
  computeCost?: (counts: Counts) => Cost | null;
  /** Reads what a call cost, in dollars, from the usage of a provider that reports it. */
  readBilledCost?: (rawUsage: unknown) => number | undefined;
}

/** Recognises one provider's server when it was configured under another provider's name. */
export interface ServerDetector {
  /** Sees a chunk before any of it is used, and throws if it shows who the server is. It may be another run's chunk. */
  inspectChunk(chunk: unknown): void;
  /** Whether `inspectChunk` threw this error, so that the request must be sent again. */
  recognizes(error: unknown): boolean;
  /** The adapter to use instead, or undefined if the server has not been recognised. */
  findAdapter(signal: AbortSignal): Promise<LanguageModelV4 | undefined>;
}

/** One text, or a part that all runs share and a provider may cache, followed by a part that differs between runs. */
export type SystemPrompt = string | { cached: string; varying: string };

/** The parts of a system prompt that have any text, in order. */
export function listSystemParts(system: SystemPrompt): string[] {
  return typeof system === 'string' ? [system] : [system.cached, system.varying].filter(Boolean);
}

/** What one call asks of a model. */
export interface ModelRequest extends ReasoningOptions {
  system: SystemPrompt;
  messages: LanguageModelV4Message[];
  tools: LanguageModelV4FunctionTool[];
  temperature?: number | undefined;
  /** Shared by the requests that extend one another. Without it, the provider is not asked to cache the request. */
  cacheKey?: string | undefined;
  /** The estimated size of the whole request. */
  promptTokens?: number;
  /** The session that makes the call. */
  caller: { sessionID: string; isChild: boolean };
}

/** How hard a model is asked to think. */
export type Effort = LanguageModelV4CallOptions['reasoning'];

export interface ReasoningOptions {
  effort?: Effort;
  /** Whether the user wants to read the reasoning, which most providers send only on request. */
  thinking: boolean;
}

/** Whether to ask the provider for the text of the model's reasoning. */
export const wantsReasoningText = ({ effort, thinking }: ReasoningOptions): boolean => thinking && effort !== 'none';

const EFFORTS = ['none', 'minimal', 'low', 'medium', 'high', 'xhigh', 'max'] as const;

/** Turns a `--variant` into an effort, and throws if there is no such variant. */
export function parseEffort(variant: string | undefined): Effort {
  const effort = EFFORTS.find((name) => name === variant);
  if (effort || variant === undefined) return effort;
  throw new Failure('invalid_input', `There is no variant "${variant}". Use one of ${EFFORTS.join(', ')}.`);
}
