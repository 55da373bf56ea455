import type { Dialect } from '../dialect.ts';
import type { Provider } from '../provider.ts';
import { amazonBedrock } from './amazon-bedrock.ts';
import { anthropic } from './anthropic.ts';
import { azure } from './azure.ts';
import { googleVertex } from './google-vertex.ts';
import { google } from './google.ts';
import { mistralDialect } from './mistral.ts';
import { ollama } from './ollama/index.ts';
import { openaiCompatible } from './openai-compatible.ts';
import { openai } from './openai.ts';
import { openrouter } from './openrouter.ts';
import { script } from './script/index.ts';

/** Every built-in provider, by the name that comes before the slash in PROVIDER/MODEL. */
export const providers: Record<string, Provider> = {
  google,
  anthropic,
  openai,
  'openai-compatible': openaiCompatible,
  ollama,
  openrouter,
  azure,
  'google-vertex': googleVertex,
  'amazon-bedrock': amazonBedrock,
  script,
};

/** The adapter of a provider in config that names none. */
export const defaultProvider: Provider = openaiCompatible;

/** Every provider's dialect, and those of makers whose models are reached only through other providers. */
export const dialects: Dialect[] = [
  ...Object.values(providers).flatMap(({ dialect }) => dialect ?? []),
  mistralDialect,
];

/** Every environment variable that holds a provider's key or another of its secrets. */
export const providerSecretVariables: string[] = Object.values(providers).flatMap((provider) => [
  ...(provider.variables.apiKey ?? []),
  ...(provider.variables.authToken ?? []),
  ...(provider.secretVariables ?? []),
]);

/** Every environment variable that names a file with a provider's secrets. */
export const providerSecretFileVariables: string[] = Object.values(providers).flatMap(
  (provider) => provider.secretFileVariables ?? [],
);

/** The built-in provider of this name, if there is one. */
export function findBuiltInProvider(id: string): Provider | undefined {
  return Object.hasOwn(providers, id) ? providers[id] : undefined;
}
