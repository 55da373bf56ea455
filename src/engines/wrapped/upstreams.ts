// Where the gateway sends each kind of request, and with which credential. These are truerun's own provider settings.
import type { IncomingHttpHeaders } from 'node:http';
import { Secrets } from '../../core/secrets.ts';
import type { ProviderSettings } from '../../model/provider.ts';
import { providers } from '../../model/providers/index.ts';
import { resolveSettings } from '../../model/resolve.ts';
import type { Config } from '../../options/config/schema.ts';
import { Failure } from '../../protocol/failure.ts';
import type { Env } from '../../util/env.ts';
import type { GatewayProvider } from './agents/index.ts';
import { endToEndHeaders } from './relay.ts';
import { chat } from './wires/openai.ts';
import type { GatewayWire } from './wires/wire.ts';

/** The request headers in which a program may send its stand-in key. */
export const KEY_HEADERS = ['authorization', 'x-api-key', 'x-goog-api-key'];
/** Anthropic accepts a subscription's token only with this. */
const OAUTH_BETA = 'oauth-2025-04-20';
const VERSION_AT_END = /\/v1(alpha|beta)?$/;

const KEY_VARIABLES: Record<GatewayProvider, string> = {
  anthropic: 'ANTHROPIC_API_KEY, ANTHROPIC_AUTH_TOKEN or CLAUDE_CODE_OAUTH_TOKEN',
  openai: 'OPENAI_API_KEY',
  google: 'GEMINI_API_KEY',
};

/** The real API to which the gateway forwards one provider's calls. */
export interface Upstream {
  /** The provider whose prices and settings apply. */
  providerID: string;
  baseURL: string;
  /** Where the user gave the credential, for error messages. */
  keySource: string | undefined;
  /** The credential, and the headers from config. */
  headers: Record<string, string>;
}

export class Upstreams {
  /** The real credentials, which no reply may carry back to the program. */
  readonly credentials: Secrets = new Secrets();
  readonly #byProvider = new Map<string, Upstream>();

  /** Throws `auth` if there is no key for any provider. */
  constructor(config: Config, given: Env) {
    // Gemini CLI's users already have its variable set to their own gateway.
    const env: Env = { ...given, GOOGLE_BASE_URL: given.GOOGLE_BASE_URL || given.GOOGLE_GEMINI_BASE_URL };
    for (const providerID of ['anthropic', 'openai', 'openai-compatible', 'google']) {
      const settings = resolveSettings(providerID, config, env);
      const { baseURL } = settings;
      const { keySource, header } = findCredential(providerID, settings, env) ?? {};
      if (!baseURL || (!header && !providers[providerID]!.keyless)) continue;
      const headers: Record<string, string> = {};
      for (const [name, value] of Object.entries({ ...header, ...settings.headers })) {
        headers[name.toLowerCase()] = value;
        this.credentials.addVariable(name, value);
      }
      for (const name of KEY_HEADERS) this.credentials.add(headers[name]);
      this.#byProvider.set(providerID, { providerID, baseURL, keySource, headers });
    }
    if (this.#byProvider.size > 0) return;
    const fix = `Set ${Object.values(KEY_VARIABLES).join('; or ')}. A program's own login is not used.`;
    throw new Failure('auth', `There is no key for the program's model. ${fix}`);
  }

  /** The providers that a program can reach. */
  get providers(): GatewayProvider[] {
    return (Object.keys(KEY_VARIABLES) as GatewayProvider[]).filter((provider) => this.find(provider));
  }

  /** As in `run`, chat completions belong to `openai-compatible` and Responses to `openai`. Either serves both if it is alone. */
  find(provider: GatewayProvider, wire?: GatewayWire): Upstream | undefined {
    if (provider !== 'openai') return this.#byProvider.get(provider);
    const [own, compatible] = [this.#byProvider.get(provider), this.#byProvider.get('openai-compatible')];
    return wire === chat ? (compatible ?? own) : (own ?? compatible);
  }
}

export function missingKey(provider: GatewayProvider): Failure {
  return new Failure(
    'auth',
    `The program called ${provider}, for which there is no key. Set ${KEY_VARIABLES[provider]}.`,
  );
}

function findCredential(
  providerID: string,
  { apiKey, authToken }: Partial<ProviderSettings>,
  env: Env,
): { header: Record<string, string>; keySource?: string } | undefined {
  const bearer = (token: string): Record<string, string> => ({ authorization: `Bearer ${token}` });
  const keyHeader = { anthropic: 'x-api-key', google: 'x-goog-api-key' }[providerID];
  if (apiKey) return { header: keyHeader ? { [keyHeader]: apiKey } : bearer(apiKey) };
  if (authToken) return { header: bearer(authToken), keySource: 'ANTHROPIC_AUTH_TOKEN' };
  const subscription = providerID === 'anthropic' && env.CLAUDE_CODE_OAUTH_TOKEN?.trim();
  return subscription ? { header: bearer(subscription), keySource: 'CLAUDE_CODE_OAUTH_TOKEN' } : undefined;
}

/** The program's request headers, with the real credential in place of its own. */
export function buildHeaders(upstream: Upstream, incoming: IncomingHttpHeaders): Record<string, string> {
  // We choose the encodings of the reply, since we must be able to read it.
  // The program inherits the caller's `tracestate` and `baggage`, which are not for a provider.
  const dropped = new Set([...KEY_HEADERS, 'host', 'expect', 'accept-encoding', 'tracestate', 'baggage']);
  const kept = Object.entries(endToEndHeaders(incoming)).filter(([name]) => !dropped.has(name));
  const headers = { ...Object.fromEntries(kept), ...upstream.headers };
  const betas = headers['anthropic-beta']?.split(/,\s*/) ?? [];
  if (upstream.keySource === 'CLAUDE_CODE_OAUTH_TOKEN' && !betas.includes(OAUTH_BETA)) {
    headers['anthropic-beta'] = [...betas, OAUTH_BETA].join(',');
  }
  return headers;
}

/**
 * The address of a route at the upstream. Anthropic's and Google's SDKs add the version themselves, so their users'
 * base URLs have none, while ours has one. An OpenAI base URL is always complete.
 */
export function buildURL({ providerID, baseURL }: Upstream, version: string, path: string, query: string): URL {
  const url = new URL(baseURL);
  const base = url.pathname.replace(/\/+$/, '');
  const usesOwnVersion = version !== '' && !providerID.startsWith('openai');
  url.pathname = (usesOwnVersion ? base.replace(VERSION_AT_END, '') + version : base) + path;
  url.search = [url.search.slice(1), query].filter(Boolean).join('&');
  return url;
}
