import type { ReasoningOptions } from '../model.ts';
import { type Provider, requireSetting } from '../provider.ts';
import { chooseClaudeThinking, getClaudeCapabilities, isClaude } from './anthropic.ts';

const CACHE_POINT = { bedrock: { cachePoint: { type: 'default' } } };
/** Bedrock counts what is asked for against its rate limit, so the default stays below the largest models' limits. */
const DEFAULT_ANSWER_TOKENS = 32_000;

export const amazonBedrock: Provider = {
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
  async create(modelID, settings, { env }) {
    requireSetting(settings, 'region', 'AWS_REGION');
    const { createAmazonBedrock } = await import('@ai-sdk/amazon-bedrock');
    const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = env;
    const identity =
      settings.apiKey || accessKeyId || 'accessKeyId' in settings
        ? { accessKeyId, secretAccessKey, sessionToken: env.AWS_SESSION_TOKEN }
        : { credentialProvider: (await import('@aws-sdk/credential-provider-node')).defaultProvider() };
    return createAmazonBedrock({ ...identity, ...settings })(modelID);
  },
  options: async (modelID, request) => ({ reasoningConfig: await chooseClaudeThinking(modelID, request) }),
  forModel: (modelID) =>
    isClaude(modelID)
      ? { cacheMarks: { system: CACHE_POINT, last: CACHE_POINT }, answerLimit: chooseClaudeLimit }
      : undefined,
  prices: () => import('../prices/aws.json', { with: { type: 'json' } }),
  dialect: {
    errors: { quota: /Too many tokens per day/, overflow: /input is too long/i },
    errorCodes: [[/modelStreamError/i, 500]],
    finishWords: { error: ['malformed_model_output', 'malformed_tool_use'] },
    usageFields: {
      inputTokens: 'inputTokens',
      outputTokens: 'outputTokens',
      cacheReadTokens: 'cacheReadInputTokens',
      cacheWriteTokens: 'cacheWriteInputTokens',
    },
    binaryContentType: 'amazon.eventstream',
    secretHeaders: ['x-amz-security-token'],
  },
};

/** With no limit, Bedrock stops Claude at 4,096 tokens. It refuses more than the model's limit, thinking included. */
async function chooseClaudeLimit(
  modelID: string,
  { effort }: ReasoningOptions,
  configured: number | undefined,
): Promise<number> {
  const { supportsAdaptiveThinking, maxOutputTokens } = await getClaudeCapabilities(modelID);
  if (supportsAdaptiveThinking || !effort || effort === 'none' || effort === 'provider-default')
    return configured ?? Math.min(DEFAULT_ANSWER_TOKENS, maxOutputTokens);
  const { mapReasoningToProviderBudget } = await import('@ai-sdk/provider-utils');
  const budget = mapReasoningToProviderBudget({
    reasoning: effort,
    maxOutputTokens,
    maxReasoningBudget: maxOutputTokens,
    warnings: [],
  });
  return Math.min(configured ?? DEFAULT_ANSWER_TOKENS, maxOutputTokens - (budget ?? 0));
}
