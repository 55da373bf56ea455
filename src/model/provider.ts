// What each file in providers/ declares. Those files are loaded on every run, so each imports its adapter only in `create`.
import type { JSONObject, LanguageModelV4 } from '@ai-sdk/provider';
import type { ModelConfig } from '../options/config/schema.ts';
import { Failure } from '../protocol/failure.ts';
import type { Env } from '../util/env.ts';
import type { Dialect } from './dialect.ts';
import type { Model, ModelRequest, ReasoningOptions, ServerDetector } from './model.ts';
import type { ModelTransport } from './transport.ts';
import type { Wire } from './wire.ts';

export interface Provider {
  /** The package by which `provider.ID.npm` in config names this adapter. */
  npm?: string;
  /** Whether this adapter is used even if config names another for this provider. */
  ignoresNpm?: boolean;
  /** Whether a provider in config that borrows this adapter must give a base URL. */
  needsBaseURL?: boolean;
  /** Its name in the GenAI conventions. */
  system: string;
  /** Its key in `providerOptions`, where that is not the provider's own name. */
  namespace?: string;

  /** The environment variables that may hold each setting, the usual one first. */
  variables: { [Name in keyof ProviderSettings]?: string[] };
  /** The variables that hold its other secrets, besides the key. */
  secretVariables?: string[];
  /** The variables that name a file with its secrets. */
  secretFileVariables?: string[];
  /** Without a key it calls anonymously or with a cloud identity, or it never has one. By default it needs a key. */
  keyless?: 'anonymous' | 'identity' | 'always';
  /** A cloud identity is looked for only when one of these variables is set. */
  identityVariables?: string[];
  /** The default base URL. */
  baseURL?: string;
  /** Turns a shorter spelling of the base URL into a URL. */
  parseBaseURL?: (address: string) => string;
  /** A GET beneath the base URL that costs nothing, and that the server refuses if the key is bad. */
  keyCheck?: { path: string; header: string; prefix?: string; headers?: Record<string, string> };

  /** Makes the AI SDK adapter. It throws `invalid_input` if a setting is missing. */
  create(modelID: string, settings: ProviderSettings, context: ProviderContext): Promise<LanguageModelV4>;
  /** The API that its adapter speaks. Without it, requests and events pass unchanged. */
  wire?: Wire;
  /** The options of each call that the adapter does not work out by itself. */
  options?: (family: string, request: ModelRequest) => JSONObject | Promise<JSONObject>;
  /** The output limit to send, given the one in config. */
  answerLimit?(family: string, reasoning: ReasoningOptions, configured: number | undefined): Promise<number>;
  cacheMarks?: Model['cacheMarks'];
  /** Its adapter is slow to make and depends only on the settings, so runs with the same settings share one. */
  sharesAdapter?: boolean;
  /** What differs when it serves this model. */
  forModel?(family: string): Partial<Provider> | undefined;

  /** Loads its snapshot in `prices/`. */
  prices?: () => Promise<{ default: unknown }>;
  readBilledCost?: Model['readBilledCost'];
  dialect?: Dialect;
  /** For a server that imitates other providers' APIs, but must be called through its own. */
  createDetector?(modelID: string, settings: ProviderSettings, context: ProviderContext): ServerDetector;
}

/** What is handed to the adapter: the provider's `options` in config, over its environment variables. */
export interface ProviderSettings {
  name: string;
  apiKey?: string;
  /** A bearer token, for a provider that takes one in place of its key. */
  authToken?: string;
  baseURL?: string;
  headers?: Record<string, string>;
  fetch: typeof fetch;
  region?: string;
  project?: string;
  location?: string;
  resourceName?: string;
}

/** What else a provider may need to make its adapter. */
export interface ProviderContext {
  env: Env;
  /** The id by which the model is known: its `family` in config, or else its own. */
  family: string;
  modelConfig: ModelConfig | undefined;
  /** What `settings.fetch` sends through, for an adapter that makes its own requests. */
  transport: ModelTransport;
  /** Shows a chunk to the other providers' detectors. */
  inspectChunk: (chunk: unknown) => void;
}

/** Returns a setting, or throws an error that names the variable to set. */
export function requireSetting(
  settings: ProviderSettings,
  name: Exclude<keyof ProviderSettings, 'headers' | 'fetch'>,
  variable: string,
): string {
  const value = settings[name];
  if (value) return value;
  throw new Failure('invalid_input', `Set ${variable}, or provider.${settings.name}.options.${name} in config.`);
}
