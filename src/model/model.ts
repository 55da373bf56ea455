import type { LanguageModelV4, SharedV4ProviderOptions } from '@ai-sdk/provider';
import type { Cost, Counts } from '../protocol/usage.ts';
import type { OllamaDetector } from './ollama/detect.ts';
import type { ReasoningOptions } from './reasoning.ts';

/** A model that is ready to call, and what we know about it. */
export interface Model {
  /** PROVIDER/MODEL */
  name: string;
  providerID: string;
  modelID: string;
  adapter: LanguageModelV4;
  /** Replaces the adapter if the server turns out to be Ollama. */
  ollamaDetector?: OllamaDetector;
  /** The provider's name in the GenAI conventions. */
  system: string;
  server?: URL;
  /** Where the user gives the key, for messages. */
  keySource?: string;
  /** It signs in with a cloud identity in place of a key. */
  usesIdentity?: boolean;
  /** More words that this server uses for a normal end. */
  normalFinish?: string[];
  options?: (wish: ReasoningOptions) => Promise<SharedV4ProviderOptions>;
  /** Set on the system prompt and on the last message, where a provider caches only what is marked. */
  cacheMarks?: { system: SharedV4ProviderOptions; last?: SharedV4ProviderOptions };
  maxOutputTokens?: number;
  /** What to ask for in place of that, where an adapter adds the thinking budget to it. */
  answerLimit?: (wish: ReasoningOptions) => Promise<number | undefined>;
  contextWindow?: number;
  /** Absent when the model has no price. */
  costOf?: (counts: Counts) => Cost | null;
}
