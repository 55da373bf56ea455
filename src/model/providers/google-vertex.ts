import type { Env } from '../../util/env.ts';
import { type Provider, type ProviderSettings, requireSetting } from '../provider.ts';
import { anthropicMessages, chooseClaudeThinking, CLAUDE_CACHE_MARK, isClaude } from './anthropic.ts';
import { google } from './google.ts';

export const googleVertex: Provider = {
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
  async create(modelID, settings, { env }) {
    const options = toVertexOptions(settings, env);
    return (await import('@ai-sdk/google-vertex')).createGoogleVertex(options)(modelID);
  },
  wire: google.wire,
  options: google.options,
  forModel: (modelID) => (isClaude(modelID) ? claudeOnVertex : undefined),
  prices: google.prices,
  dialect: { finishWords: { blocked: ['model_armor'] } },
};

const claudeOnVertex: Partial<Provider> = {
  namespace: 'anthropic',
  wire: anthropicMessages,
  async create(modelID, settings, { env }) {
    // Vertex takes no API key for Claude.
    const options = toVertexOptions({ ...settings, apiKey: undefined }, env);
    return (await import('@ai-sdk/google-vertex/anthropic')).createVertexAnthropic(options)(modelID);
  },
  options: async (modelID, request) => ({ thinking: await chooseClaudeThinking(modelID, request) }),
  cacheMarks: { system: CLAUDE_CACHE_MARK, last: CLAUDE_CACHE_MARK },
};

function toVertexOptions(settings: ProviderSettings, env: Env): ProviderSettings & { googleAuthOptions: object } {
  if (!settings.apiKey) requireSetting(settings, 'project', 'GOOGLE_VERTEX_PROJECT');
  const googleAuthOptions = { keyFilename: env.GOOGLE_APPLICATION_CREDENTIALS };
  return { googleAuthOptions, ...settings, location: settings.location ?? 'global' };
}
