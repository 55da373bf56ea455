import type { Env } from '../../../util/env.ts';
import type { AgentRow, GatewayAddress, GatewayProvider } from './row.ts';

/** The variables that the official SDKs and the AI SDK read, for each provider that has a key. */
export function gatewayVariables({ origin, key, providers }: GatewayAddress): Env {
  const keyFor = (provider: GatewayProvider): string | undefined => (providers.includes(provider) ? key : undefined);
  return {
    ANTHROPIC_BASE_URL: `${origin}/anthropic`,
    ANTHROPIC_API_KEY: keyFor('anthropic'),
    OPENAI_BASE_URL: `${origin}/openai/v1`,
    OPENAI_API_KEY: keyFor('openai'),
    GOOGLE_GEMINI_BASE_URL: `${origin}/google`,
    GEMINI_API_KEY: keyFor('google'),
    GOOGLE_GENERATIVE_AI_BASE_URL: `${origin}/google/v1beta`,
    GOOGLE_GENERATIVE_AI_API_KEY: keyFor('google'),
  };
}

/** A program of no known name. */
export const other: AgentRow = {
  name: 'other',
  prepare: async ({ command, gateway }) => ({ args: command.slice(1), env: gatewayVariables(gateway) }),
};
