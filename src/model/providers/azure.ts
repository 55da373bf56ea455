import { type Provider, requireSetting } from '../provider.ts';
import { openai } from './openai.ts';

export const azure: Provider = {
  npm: '@ai-sdk/azure',
  system: 'azure.ai.openai',
  namespace: 'azure',
  variables: {
    apiKey: ['AZURE_API_KEY', 'AZURE_OPENAI_API_KEY'],
    baseURL: ['AZURE_BASE_URL', 'AZURE_OPENAI_BASE_URL'],
    resourceName: ['AZURE_RESOURCE_NAME'],
  },
  secretVariables: [
    'AZURE_CLIENT_CERTIFICATE_PASSWORD',
    'AZURE_CLIENT_SECRET',
    'AZURE_PASSWORD',
    'IDENTITY_HEADER',
    'MSI_SECRET',
  ],
  keyless: 'identity',
  identityVariables: ['AZURE_CLIENT_ID', 'AZURE_TOKEN_CREDENTIALS', 'IDENTITY_ENDPOINT', 'MSI_ENDPOINT'],
  async create(modelID, settings) {
    if (!settings.baseURL) requireSetting(settings, 'resourceName', 'AZURE_RESOURCE_NAME');
    const { createAzure } = await import('@ai-sdk/azure');
    const identity = settings.apiKey ? {} : { apiKey: undefined, tokenProvider: createEntraTokenProvider() };
    return createAzure({ ...settings, ...identity }).responses(modelID);
  },
  wire: openai.wire,
  options: openai.options,
  prices: () => import('../prices/azure.json', { with: { type: 'json' } }),
  dialect: { errors: { blocked: /"content_filter"/ }, retryHeader: 'x-ms-retry-after-ms' },
};

/** Nothing is loaded until the first request, so that whatever goes wrong is reported as a failure to sign in. */
function createEntraTokenProvider(): () => Promise<string> {
  let getToken: (() => Promise<string>) | undefined;
  return async () => {
    const { DefaultAzureCredential, getBearerTokenProvider } = await import('@azure/identity');
    getToken ??= getBearerTokenProvider(new DefaultAzureCredential(), 'https://cognitiveservices.azure.com/.default');
    return getToken();
  };
}
