// Puts an OAuth token on the requests to a server, and gets a new one when the server refuses it.
import { extractWWWAuthenticateParams, type FetchLike, OAuthError } from '@modelcontextprotocol/client';
import { webFetch } from '../../../net/fetch.ts';
import { errorCode, errorMessage } from '../../../util/errors.ts';
import { limitSize } from '../limits.ts';

/** The time for one request to an authorization server. */
export const OAUTH_TIMEOUT_MS = 30_000;
/** One for a token that has expired, and one for a scope that the new token lacks. */
const MAX_RENEWALS = 2;

/** A server's refusal of a request's token. */
export interface Challenge {
  /** The token that was refused, if the request had one. */
  token: string | undefined;
  /** The token is valid, but its scope is too narrow. */
  lacksScope: boolean;
  scope: string | undefined;
  resourceMetadataUrl: URL | undefined;
  body: string;
}

export interface TokenSource {
  current(): string | undefined;
  /** Makes `current` give a token that may do better, or throws. */
  renew(challenge: Challenge): Promise<void>;
  /** Waits briefly for work that should not be cut short. */
  close?(): Promise<void>;
}

/** Only a person can mend this, by logging in. The message is the rest of a sentence that starts with the server's name. */
export class LoginNeeded extends Error {
  readonly challenge: Challenge;

  constructor(message: string, challenge: Challenge) {
    super(message);
    this.challenge = challenge;
  }
}

/** The transports follow no redirect to another origin, so the token goes only to the server. */
export function authorizedFetch(tokens: TokenSource): FetchLike {
  return async (url, init) => {
    for (let renewals = 0; ; renewals++) {
      const token = tokens.current();
      const headers = new Headers(init?.headers);
      if (token) headers.set('authorization', `Bearer ${token}`);
      const response = await webFetch(url, { ...init, headers });
      // DELETE only says goodbye, and the run would not wait for a new token.
      if (response.ok || renewals === MAX_RENEWALS || init?.method === 'DELETE') return response;
      const { error, scope, resourceMetadataUrl } = extractWWWAuthenticateParams(response);
      const lacksScope = response.status === 403 && error === 'insufficient_scope';
      if (response.status !== 401 && !lacksScope) return response;
      await tokens.renew({ token, lacksScope, scope, resourceMetadataUrl, body: await limitSize(response).text() });
    }
  };
}

/** For requests to an authorization server, which must not get the MCP server's headers. */
export const oauthFetch: FetchLike = async (url, init) =>
  limitSize(await webFetch(url, { ...init, signal: AbortSignal.timeout(OAUTH_TIMEOUT_MS) }));

/** What went wrong in a request to an authorization server, with no full stop at the end. */
export function describeOAuthError(error: unknown): string {
  if (errorCode(error) === 'ABORT_ERR') return `no answer came in ${OAUTH_TIMEOUT_MS / 1000} s`;
  // The library puts its own parser's complaints before a reply that is not an OAuth error.
  const message = errorMessage(error).replace(/Invalid OAuth error response:.*?Raw body: /s, '');
  const parts = error instanceof OAuthError ? new Set([String(error.code), message]) : [message || errorCode(error)];
  return [...parts]
    .filter(Boolean)
    .join(': ')
    .replace(/\.?\s*$/, '');
}

/** Without this the library would write its warnings to the console. What it warns of reaches us as an error too. */
export const SILENT = { warn: (): void => {}, debug: (): void => {} };
