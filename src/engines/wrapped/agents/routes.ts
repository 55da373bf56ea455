// Where an agent finds each provider at the gateway.
import type { Env } from '../../../util/env.ts';
import type { GatewayAddress, GatewayProvider } from './row.ts';

const VERSIONS: Record<GatewayProvider, string> = { anthropic: 'v1', openai: 'v1', google: 'v1beta' };

/** A provider's base URL, with the version segment. */
export const findRoute = ({ origin }: GatewayAddress, provider: GatewayProvider): string =>
  `${origin}/${provider}/${VERSIONS[provider]}`;

const trimVersion = (url: string): string => url.replace(/(\/v1(beta)?)?\/*$/, '');

/** The same base URL at the gateway, if it is one that the gateway forwards to. `preferred` settles a tie. */
export function redirectURL(gateway: GatewayAddress, url: unknown, preferred: string): string | undefined {
  if (typeof url !== 'string') return undefined;
  const matching = gateway.providers.filter((id) => trimVersion(gateway.upstreams?.[id] ?? '') === trimVersion(url));
  const provider = matching.find((id) => preferred.includes(id)) ?? matching[0];
  return provider && `${gateway.origin}/${provider}${url.slice(trimVersion(url).length)}`;
}

/** The variables that the official SDKs and the AI SDK read. Only a provider that truerun has a key for gets one. */
export function listGatewayVariables(gateway: GatewayAddress): Env {
  const { origin, key, providers } = gateway;
  const keyFor = (provider: GatewayProvider): string | undefined => (providers.includes(provider) ? key : undefined);
  return {
    ANTHROPIC_BASE_URL: `${origin}/anthropic`,
    ANTHROPIC_API_KEY: keyFor('anthropic'),
    OPENAI_BASE_URL: findRoute(gateway, 'openai'),
    OPENAI_API_KEY: keyFor('openai'),
    GOOGLE_GEMINI_BASE_URL: `${origin}/google`,
    GEMINI_API_KEY: keyFor('google'),
    GOOGLE_GENERATIVE_AI_BASE_URL: findRoute(gateway, 'google'),
    GOOGLE_GENERATIVE_AI_API_KEY: keyFor('google'),
  };
}
