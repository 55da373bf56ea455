// Adapters turn an effort into each provider's own setting. These are the options that they leave to us.
import type { JSONObject, LanguageModelV4CallOptions } from '@ai-sdk/provider';
import { Failure } from '../protocol/failure.ts';

export type Effort = LanguageModelV4CallOptions['reasoning'];

export interface ReasoningOptions {
  effort?: Effort;
  /** The user wants to read the reasoning, which most providers send only on request. */
  thinking: boolean;
}

export type Reasoning = (modelID: string, wish: ReasoningOptions) => JSONObject | Promise<JSONObject>;

const wantsThoughts = ({ effort, thinking }: ReasoningOptions): boolean => thinking && effort !== 'none';

/** Gemini refuses a request for thoughts from a model that is not thinking. */
export const gemini: Reasoning = (modelID, wish) => {
  const thinks = wish.effort || !/gemini-(1\.|2\.0)|2\.5-flash-lite|gemma/.test(modelID);
  return thinks && wantsThoughts(wish) ? { thinkingConfig: { includeThoughts: true } } : {};
};

export const responses: Reasoning = (modelID, wish) => ({
  // Nothing is kept on the server, so reasoning comes back encrypted and is replayed.
  store: false,
  // The adapter would ask for summaries with every effort, and not every account may have them.
  reasoningSummary: wantsThoughts(wish) ? 'auto' : null,
  // It also drops the effort for a name that it does not know, such as that of an Azure deployment.
  forceReasoning: wish.effort && !/gpt-[34]|-chat/.test(modelID) ? true : undefined,
});

async function capabilitiesOf(
  modelID: string,
): Promise<{ supportsAdaptiveThinking: boolean; maxOutputTokens: number }> {
  const { getModelCapabilities } = await import('@ai-sdk/anthropic/internal');
  return getModelCapabilities(modelID.slice(modelID.indexOf('claude')));
}

/** Newer Claude models decide for themselves when to think, and hide it unless they are asked for summaries. */
async function adaptiveThinking(modelID: string, wish: ReasoningOptions): Promise<JSONObject | undefined> {
  if (!wantsThoughts(wish) || !modelID.includes('claude')) return undefined;
  const { supportsAdaptiveThinking } = await capabilitiesOf(modelID);
  return supportsAdaptiveThinking ? { type: 'adaptive', display: 'summarized' } : undefined;
}

export const claude: Reasoning = async (modelID, wish) => ({ thinking: await adaptiveThinking(modelID, wish) });

export const bedrock: Reasoning = async (modelID, wish) => ({ reasoningConfig: await adaptiveThinking(modelID, wish) });

export const openrouter: Reasoning = (_modelID, { effort }) =>
  effort ? { reasoning: { effort: effort === 'max' ? 'xhigh' : effort } } : {};

/** Bedrock counts what is asked for against its rate limit, so the default stays below the largest models' limits. */
const BEDROCK_ANSWER_TOKENS = 32_000;

/** Unasked, Bedrock stops Claude at 4,096 tokens. It refuses more than the model's limit, thinking included. */
export async function bedrockAnswerLimit(
  modelID: string,
  { effort }: ReasoningOptions,
  configured: number | undefined,
): Promise<number> {
  const { supportsAdaptiveThinking, maxOutputTokens } = await capabilitiesOf(modelID);
  if (supportsAdaptiveThinking || !effort || effort === 'none' || effort === 'provider-default')
    return configured ?? Math.min(BEDROCK_ANSWER_TOKENS, maxOutputTokens);
  const { mapReasoningToProviderBudget } = await import('@ai-sdk/provider-utils');
  const budget = mapReasoningToProviderBudget({
    reasoning: effort,
    maxOutputTokens,
    maxReasoningBudget: maxOutputTokens,
    warnings: [],
  });
  return Math.min(configured ?? BEDROCK_ANSWER_TOKENS, maxOutputTokens - (budget ?? 0));
}

const EFFORTS = ['none', 'minimal', 'low', 'medium', 'high', 'xhigh', 'max'] as const;

export function parseEffort(variant: string | undefined): Effort {
  const effort = EFFORTS.find((name) => name === variant);
  if (effort || variant === undefined) return effort;
  throw new Failure('invalid_input', `There is no variant "${variant}". Use one of ${EFFORTS.join(', ')}.`);
}
