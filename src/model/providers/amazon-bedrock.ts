import type { JSONObject, LanguageModelV4CallOptions, LanguageModelV4Message } from '@ai-sdk/provider';
import type { Effort, ReasoningOptions } from '../model.ts';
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
  async create(modelID, settings, { env, family }) {
    requireSetting(settings, 'region', 'AWS_REGION');
    const { createAmazonBedrock } = await import('@ai-sdk/amazon-bedrock');
    const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = env;
    const identity =
      settings.apiKey || accessKeyId || 'accessKeyId' in settings
        ? { accessKeyId, secretAccessKey, sessionToken: env.AWS_SESSION_TOKEN }
        : { credentialProvider: (await import('@aws-sdk/credential-provider-node')).defaultProvider() };
    const bedrock = createAmazonBedrock({ ...identity, ...settings });
    if (!isClaude(family)) return bedrock(modelID);
    const adapter = bedrock(modelID, { modelFamily: 'anthropic' });
    const doStream = adapter.doStream.bind(adapter);
    adapter.doStream = async (options) => {
      const adapted = { ...options, prompt: options.prompt.map(enableCitations) };
      return doStream(family === modelID ? adapted : await adaptToFamily(adapted, family));
    };
    return adapter;
  },
  options: async (modelID, request) => ({ reasoningConfig: await chooseClaudeThinking(modelID, request) }),
  forModel: (modelID) =>
    isClaude(modelID)
      ? { cacheMarks: { system: CACHE_POINT, last: CACHE_POINT }, answerLimit: chooseClaudeLimit }
      : undefined,
  prices: () => import('../prices/aws.json', { with: { type: 'json' } }),
  dialect: {
    errors: { quota: /Too many tokens per day/, overflow: /input is too long/i, throttled: /ThrottlingException/ },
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

/** Without citations, Bedrock gives Claude only the text of a PDF, and none of its charts or pictures. */
function enableCitations(message: LanguageModelV4Message): LanguageModelV4Message {
  if (message.role !== 'user') return message;
  const providerOptions = { bedrock: { citations: { enabled: true } } };
  const content = message.content.map((part) =>
    part.type === 'file' && part.mediaType === 'application/pdf' ? { ...part, providerOptions } : part,
  );
  return { ...message, content };
}

/** The adapter cannot tell which Claude is behind an inference profile, so its choices are made here. */
async function adaptToFamily(options: LanguageModelV4CallOptions, family: string): Promise<LanguageModelV4CallOptions> {
  const { supportsAdaptiveThinking, rejectsSamplingParameters } = await getClaudeCapabilities(family);
  const { reasoning: effort, providerOptions: { bedrock } = {} } = options;
  const temperature = rejectsSamplingParameters ? undefined : options.temperature;
  if (!effort || effort === 'none') return { ...options, temperature };
  const chosen = supportsAdaptiveThinking
    ? { type: 'adaptive', maxReasoningEffort: effort === 'minimal' ? 'low' : effort }
    : { type: 'enabled', budgetTokens: await computeThinkingBudget(family, effort) };
  const reasoningConfig = { ...chosen, ...(bedrock?.reasoningConfig as JSONObject | undefined) };
  return {
    ...options,
    temperature,
    reasoning: undefined,
    providerOptions: { bedrock: { ...bedrock, reasoningConfig } },
  };
}

/** With no limit, Bedrock stops Claude at 4,096 tokens. It refuses more than the model's limit, thinking included. */
async function chooseClaudeLimit(
  family: string,
  { effort }: ReasoningOptions,
  configured: number | undefined,
): Promise<number> {
  const { maxOutputTokens } = await getClaudeCapabilities(family);
  const budget = await computeThinkingBudget(family, effort);
  if (budget === undefined) return configured ?? Math.min(DEFAULT_ANSWER_TOKENS, maxOutputTokens);
  return Math.min(configured ?? DEFAULT_ANSWER_TOKENS, maxOutputTokens - budget);
}

/** The thinking budget of an effort, for the older models that take one. */
async function computeThinkingBudget(family: string, effort: Effort): Promise<number | undefined> {
  const { supportsAdaptiveThinking, maxOutputTokens } = await getClaudeCapabilities(family);
  if (supportsAdaptiveThinking || !effort || effort === 'none' || effort === 'provider-default') return undefined;
  const { mapReasoningToProviderBudget } = await import('@ai-sdk/provider-utils');
  return mapReasoningToProviderBudget({
    reasoning: effort,
    maxOutputTokens,
    maxReasoningBudget: maxOutputTokens,
    warnings: [],
  });
}
