// One row for each provider. An adapter is loaded only when its row is used.
import type { LanguageModelV4 } from '@ai-sdk/provider';
import type { ModelConfig } from '../../options/config/schema.ts';
import { Failure } from '../../protocol/failure.ts';
import type { Env } from '../../util/env.ts';
import type { Model } from '../model.ts';
import { parseOllamaHost, rejectOllamaChunk } from '../ollama/detect.ts';
import { bedrock, bedrockAnswerLimit, claude, gemini, openrouter, type Reasoning, responses } from '../reasoning.ts';

/** What an adapter is made from: the provider's `options` in config, over its environment variables. */
export interface Settings {
  name: string;
  apiKey?: string;
  baseURL?: string;
  headers?: Record<string, string>;
  fetch: typeof fetch;
  region?: string;
  project?: string;
  location?: string;
  resourceName?: string;
}

export interface Provider {
  /** The package that `provider.ID.npm` names it by. */
  npm?: string;
  /** Its name in the GenAI conventions. */
  system: string;
  /** Its key in `providerOptions`, where that is not the provider's own name. */
  namespace?: string;
  /** The variables that may hold each setting, the usual one first. */
  variables: { [Name in keyof Settings]?: string[] };
  /** The variables that hold its other secrets, besides the key. */
  secretVariables?: string[];
  /** The variables that name a file with its secrets. */
  secretFileVariables?: string[];
  /** What it does without a key. By default it cannot be used. */
  keyless?: 'anonymous' | 'identity';
  /** An identity is looked for only when one of these is set. */
  identityVariables?: string[];
  baseURL?: string;
  /** Turns a shorter spelling of the base URL into a URL. */
  parseBaseURL?: (address: string) => string;
  /** The options of each call. */
  options?: Reasoning;
  cacheMarks?: Model['cacheMarks'];
  answerLimit?: typeof bedrockAnswerLimit;
  /** What differs when it serves a Claude model. */
  forClaude?: Partial<Provider>;
  create(modelID: string, settings: Settings, env: Env, config: ModelConfig | undefined): Promise<LanguageModelV4>;
}

const ephemeral = { anthropic: { cacheControl: { type: 'ephemeral' } } };
const cachePoint = { bedrock: { cachePoint: { type: 'default' } } };

function need(settings: Settings, name: 'baseURL' | 'region' | 'project' | 'resourceName', variable: string): string {
  const value = settings[name];
  if (value) return value;
  throw new Failure('invalid_input', `Set ${variable}, or provider.${settings.name}.options.${name} in config.`);
}

async function compatible(modelID: string, settings: Settings): Promise<LanguageModelV4> {
  const baseURL = need(settings, 'baseURL', 'OPENAI_COMPATIBLE_BASE_URL');
  const { createOpenAICompatible } = await import('@ai-sdk/openai-compatible');
  // This is the adapter's only hook that sees a chunk before any of it is passed on.
  const metadataExtractor = {
    extractMetadata: async () => undefined,
    createStreamExtractor: () => ({ processChunk: rejectOllamaChunk, buildMetadata: () => undefined }),
  };
  return createOpenAICompatible({ ...settings, baseURL, includeUsage: true, metadataExtractor }).chatModel(modelID);
}

function vertexSettings(settings: Settings, env: Env): Settings & { googleAuthOptions: object } {
  if (!settings.apiKey) need(settings, 'project', 'GOOGLE_VERTEX_PROJECT');
  const googleAuthOptions = { keyFilename: env.GOOGLE_APPLICATION_CREDENTIALS };
  return { googleAuthOptions, ...settings, location: settings.location ?? 'global' };
}

/** It starts with the first request, so that whatever goes wrong is reported as a failure to sign in. */
function entraTokens(): () => Promise<string> {
  let next: (() => Promise<string>) | undefined;
  return async () => {
    const { DefaultAzureCredential, getBearerTokenProvider } = await import('@azure/identity');
    next ??= getBearerTokenProvider(new DefaultAzureCredential(), 'https://cognitiveservices.azure.com/.default');
    return next();
  };
}

export const providers: Record<string, Provider> = {
  google: {
    npm: '@ai-sdk/google',
    system: 'gcp.gemini',
    namespace: 'google',
    variables: {
      apiKey: ['GOOGLE_GENERATIVE_AI_API_KEY', 'GEMINI_API_KEY', 'GOOGLE_API_KEY'],
      baseURL: ['GOOGLE_GENERATIVE_AI_BASE_URL', 'GEMINI_BASE_URL', 'GOOGLE_BASE_URL'],
    },
    baseURL: 'https://generativelanguage.googleapis.com/v1beta',
    options: gemini,
    async create(modelID, settings) {
      const { createGoogle } = await import('@ai-sdk/google');
      return createGoogle({ ...settings, name: undefined })(modelID);
    },
  },
  anthropic: {
    npm: '@ai-sdk/anthropic',
    system: 'anthropic',
    namespace: 'anthropic',
    variables: { apiKey: ['ANTHROPIC_API_KEY'], baseURL: ['ANTHROPIC_BASE_URL'] },
    secretVariables: ['ANTHROPIC_AUTH_TOKEN'],
    baseURL: 'https://api.anthropic.com/v1',
    // At the top of the request this caches the whole conversation, with no mark that moves from turn to turn.
    options: async (modelID, wish) => ({ ...ephemeral.anthropic, ...(await claude(modelID, wish)) }),
    cacheMarks: { system: ephemeral },
    async create(modelID, settings) {
      const { createAnthropic } = await import('@ai-sdk/anthropic');
      return createAnthropic({ ...settings, name: undefined })(modelID);
    },
  },
  openai: {
    npm: '@ai-sdk/openai',
    system: 'openai',
    namespace: 'openai',
    variables: { apiKey: ['OPENAI_API_KEY'], baseURL: ['OPENAI_BASE_URL'] },
    baseURL: 'https://api.openai.com/v1',
    options: responses,
    async create(modelID, settings) {
      const { createOpenAI } = await import('@ai-sdk/openai');
      return createOpenAI({ ...settings, name: undefined }).responses(modelID);
    },
  },
  'openai-compatible': {
    npm: '@ai-sdk/openai-compatible',
    system: 'openai_compatible',
    variables: { apiKey: ['OPENAI_COMPATIBLE_API_KEY'], baseURL: ['OPENAI_COMPATIBLE_BASE_URL'] },
    keyless: 'anonymous',
    create: compatible,
  },
  ollama: {
    npm: 'ai-sdk-ollama',
    system: 'ollama',
    variables: { apiKey: ['OLLAMA_API_KEY'], baseURL: ['OLLAMA_BASE_URL', 'OLLAMA_HOST'] },
    keyless: 'anonymous',
    baseURL: 'http://127.0.0.1:11434',
    parseBaseURL: parseOllamaHost,
    create: async (modelID, settings, _env, config) =>
      (await import('../ollama/adapter.ts')).ollamaModel(modelID, settings, config),
  },
  openrouter: {
    npm: '@openrouter/ai-sdk-provider',
    system: 'openrouter',
    namespace: 'openrouter',
    variables: { apiKey: ['OPENROUTER_API_KEY'], baseURL: ['OPENROUTER_BASE_URL'] },
    baseURL: 'https://openrouter.ai/api/v1',
    forClaude: { cacheMarks: { system: ephemeral, last: ephemeral } },
    options: openrouter,
    create: async (modelID, settings) => (await import('../openrouter.ts')).openrouterModel(modelID, settings),
  },
  azure: {
    npm: '@ai-sdk/azure',
    system: 'azure.ai.openai',
    namespace: 'azure',
    variables: {
      apiKey: ['AZURE_API_KEY', 'AZURE_OPENAI_API_KEY'],
      baseURL: ['AZURE_BASE_URL', 'AZURE_OPENAI_BASE_URL'],
      resourceName: ['AZURE_RESOURCE_NAME'],
    },
    keyless: 'identity',
    secretVariables: [
      'AZURE_CLIENT_CERTIFICATE_PASSWORD',
      'AZURE_CLIENT_SECRET',
      'AZURE_PASSWORD',
      'IDENTITY_HEADER',
      'MSI_SECRET',
    ],
    identityVariables: ['AZURE_CLIENT_ID', 'AZURE_TOKEN_CREDENTIALS', 'IDENTITY_ENDPOINT', 'MSI_ENDPOINT'],
    options: responses,
    async create(modelID, settings) {
      if (!settings.baseURL) need(settings, 'resourceName', 'AZURE_RESOURCE_NAME');
      const { createAzure } = await import('@ai-sdk/azure');
      const identity = settings.apiKey ? {} : { apiKey: undefined, tokenProvider: entraTokens() };
      return createAzure({ ...settings, ...identity }).responses(modelID);
    },
  },
  'google-vertex': {
    npm: '@ai-sdk/google-vertex',
    system: 'gcp.vertex_ai',
    namespace: 'vertex',
    variables: {
      apiKey: ['GOOGLE_VERTEX_API_KEY'],
      baseURL: ['GOOGLE_VERTEX_BASE_URL'],
      project: ['GOOGLE_VERTEX_PROJECT', 'GOOGLE_CLOUD_PROJECT'],
      location: ['GOOGLE_VERTEX_LOCATION', 'GOOGLE_CLOUD_LOCATION'],
    },
    secretFileVariables: ['GOOGLE_APPLICATION_CREDENTIALS'],
    keyless: 'identity',
    options: gemini,
    async create(modelID, settings, env) {
      const options = vertexSettings(settings, env);
      return (await import('@ai-sdk/google-vertex')).createGoogleVertex(options)(modelID);
    },
    forClaude: {
      namespace: 'anthropic',
      options: claude,
      cacheMarks: { system: ephemeral, last: ephemeral },
      async create(modelID, settings, env) {
        // Vertex takes no API key for Claude.
        const options = vertexSettings({ ...settings, apiKey: undefined }, env);
        return (await import('@ai-sdk/google-vertex/anthropic')).createVertexAnthropic(options)(modelID);
      },
    },
  },
  'amazon-bedrock': {
    npm: '@ai-sdk/amazon-bedrock',
    system: 'aws.bedrock',
    namespace: 'bedrock',
    variables: {
      apiKey: ['AWS_BEARER_TOKEN_BEDROCK'],
      baseURL: ['AWS_ENDPOINT_URL_BEDROCK_RUNTIME', 'AMAZON_BEDROCK_BASE_URL'],
      region: ['AWS_REGION', 'AWS_DEFAULT_REGION'],
    },
    secretVariables: [
      'AWS_ACCESS_KEY_ID',
      'AWS_CONTAINER_AUTHORIZATION_TOKEN',
      'AWS_SECRET_ACCESS_KEY',
      'AWS_SESSION_TOKEN',
    ],
    keyless: 'identity',
    options: bedrock,
    forClaude: { cacheMarks: { system: cachePoint, last: cachePoint }, answerLimit: bedrockAnswerLimit },
    async create(modelID, settings, env) {
      need(settings, 'region', 'AWS_REGION');
      const { createAmazonBedrock } = await import('@ai-sdk/amazon-bedrock');
      const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = env;
      const identity =
        settings.apiKey || accessKeyId || 'accessKeyId' in settings
          ? { accessKeyId, secretAccessKey, sessionToken: env.AWS_SESSION_TOKEN }
          : { credentialProvider: (await import('@aws-sdk/credential-provider-node')).defaultProvider() };
      return createAmazonBedrock({ ...identity, ...settings })(modelID);
    },
  },
};

/** Every environment variable that holds a provider's key or another of its secrets. */
export const providerSecretVariables: string[] = Object.values(providers).flatMap((provider) => [
  ...(provider.variables.apiKey ?? []),
  ...(provider.secretVariables ?? []),
]);

/** Every environment variable that names a file with a provider's secrets. */
export const providerSecretFileVariables: string[] = Object.values(providers).flatMap(
  (provider) => provider.secretFileVariables ?? [],
);
