// A person's login: OAuth's authorization code flow, with PKCE.
import {
  auth,
  computeScopeUnion,
  type OAuthClientInformationMixed,
  type OAuthClientProvider,
  type OAuthDiscoveryState,
  type OAuthTokens,
} from '@modelcontextprotocol/client';
import type { Secrets } from '../../../core/secrets.ts';
import type { OAuthConfig } from '../../../options/config/schema.ts';
import { type Challenge, oauthFetch, SILENT } from './authorized-fetch.ts';
import type { LoginCallback } from './callback.ts';
import type { Login } from './login-file.ts';

export interface LoginRequest {
  serverUrl: string;
  config: OAuthConfig;
  /** How the server refused a request with no token, if it did. */
  challenge: Challenge | undefined;
  /** Scopes that the user asks for besides those in config. */
  scope: string | undefined;
  callback: LoginCallback;
  secrets: Secrets;
  /** Sends the person to this address. */
  show: (address: URL) => void;
}

/** Waits for as long as the person takes. */
export async function authorize(request: LoginRequest): Promise<Login> {
  const { serverUrl, config, challenge, callback, secrets } = request;
  const { clientId, clientSecret, issuer } = config;
  let registered: OAuthClientInformationMixed | undefined;
  let discovery: OAuthDiscoveryState | undefined;
  let resource: string | undefined;
  let tokens: OAuthTokens | undefined;
  let askedScope: string | undefined;
  let verifier = '';
  const saveClientInformation = (client: OAuthClientInformationMixed): void => {
    secrets.add(client.client_secret);
    registered = client;
  };
  const provider: OAuthClientProvider = {
    sdkLogger: SILENT,
    redirectUrl: callback.url,
    clientMetadataUrl: config.clientMetadataUrl,
    clientMetadata: {
      client_name: 'truerun',
      redirect_uris: [callback.url],
      grant_types: ['authorization_code', 'refresh_token'],
      response_types: ['code'],
      token_endpoint_auth_method: 'none',
    },
    clientInformation: () => (clientId ? { client_id: clientId, client_secret: clientSecret, issuer } : registered),
    // Where it cannot save a client, the library refuses another issuer instead of registering with it.
    ...(!clientId && { saveClientInformation }),
    state: () => callback.state,
    tokens: () => undefined,
    saveTokens: (given) => void (tokens = given),
    codeVerifier: () => verifier,
    saveCodeVerifier: (given) => void (verifier = given),
    discoveryState: () => discovery,
    saveDiscoveryState: (given) => void (discovery = given),
    saveResourceUrl: (given) => void (resource = given),
    redirectToAuthorization(address) {
      askedScope = address.searchParams.get('scope') ?? undefined;
      request.show(address);
    },
  };
  const options = {
    serverUrl,
    resourceMetadataUrl: challenge?.resourceMetadataUrl,
    scope: computeScopeUnion(config.scope ?? challenge?.scope, request.scope),
    fetchFn: oauthFetch,
  };
  await auth(provider, options);
  const answer = await callback.answer;
  const authorizationCode = answer.get('code');
  if (!authorizationCode) {
    const cause = [answer.get('error') ?? 'it gave no code', answer.get('error_description')]
      .filter(Boolean)
      .join(': ');
    throw new Error(`the authorization server refused (${cause})`);
  }
  await auth(provider, { ...options, authorizationCode, iss: answer.get('iss') ?? undefined });
  return {
    authorizationServerUrl: discovery!.authorizationServerUrl,
    metadata: discovery!.authorizationServerMetadata,
    resource,
    client: registered ?? { client_id: clientId! },
    tokens: { scope: askedScope, ...tokens! },
  };
}
