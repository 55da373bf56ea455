import { createPrivateKey } from 'node:crypto';
import {
  auth,
  AuthorizationServerMismatchError,
  ClientCredentialsProvider,
  computeScopeUnion,
  PrivateKeyJwtProvider,
} from '@modelcontextprotocol/client';
import type { Secrets } from '../../../core/secrets.ts';
import type { OAuthConfig } from '../../../options/config/schema.ts';
import { orUndefined } from '../../../util/errors.ts';
import { type Challenge, describeOAuthError, oauthFetch, SILENT, type TokenSource } from './authorized-fetch.ts';

/** By a key's curve, or else its type. */
const ALGORITHMS: Record<string, string> = {
  rsa: 'RS256',
  prime256v1: 'ES256',
  secp384r1: 'ES384',
  secp521r1: 'ES512',
};

/** Tokens for a client that has a secret or a private key. Nobody logs in, and they are kept only in memory. */
export class ClientCredentials implements TokenSource {
  readonly #url: string;
  readonly #config: OAuthConfig;
  readonly #place: string;
  readonly #secrets: Secrets;
  #token: string | undefined;
  /** All that the server has asked for so far. */
  #scope: string | undefined;
  #renewal: Promise<void> | undefined;

  /** `place` is where `config` stands in the user's config, for messages. */
  constructor(url: string, config: OAuthConfig, place: string, secrets: Secrets) {
    this.#url = url;
    this.#config = config;
    this.#place = place;
    this.#secrets = secrets;
  }

  current(): string | undefined {
    return this.#token;
  }

  async renew({ token, scope, resourceMetadataUrl }: Challenge): Promise<void> {
    this.#scope = computeScopeUnion(this.#scope, scope);
    if (token !== this.#token) return;
    await (this.#renewal ??= this.#fetchToken(resourceMetadataUrl).finally(() => (this.#renewal = undefined)));
  }

  async #fetchToken(resourceMetadataUrl: URL | undefined): Promise<void> {
    const provider = this.#createProvider();
    const scope = this.#config.scope ?? this.#scope;
    try {
      await auth(provider, { serverUrl: this.#url, resourceMetadataUrl, scope, fetchFn: oauthFetch });
    } catch (error) {
      const message =
        error instanceof AuthorizationServerMismatchError
          ? `it names the authorization server ${error.currentIssuer}, which is not ${this.#place}.issuer`
          : `it got no token (${describeOAuthError(error)}) with the client in ${this.#place}`;
      throw new Error(message, { cause: error });
    }
    this.#token = provider.tokens()?.access_token;
    this.#secrets.add(this.#token);
  }

  #createProvider(): ClientCredentialsProvider | PrivateKeyJwtProvider {
    // Config has checked that there is an id, an issuer, and either a secret or a key.
    const { clientId, issuer, clientSecret, privateKey } = this.#config;
    const client = { clientId: clientId!, expectedIssuer: issuer!, logger: SILENT };
    if (clientSecret) return new ClientCredentialsProvider({ ...client, clientSecret });
    const key = orUndefined(() => createPrivateKey(privateKey!));
    const algorithm = ALGORITHMS[key?.asymmetricKeyDetails?.namedCurve ?? key?.asymmetricKeyType ?? ''];
    if (!key || !algorithm) {
      throw new Error(
        `${this.#place}.privateKey must be an RSA or NIST EC private key in PEM form, with no passphrase`,
      );
    }
    const pkcs8 = String(key.export({ type: 'pkcs8', format: 'pem' }));
    return new PrivateKeyJwtProvider({ ...client, algorithm, privateKey: pkcs8 });
  }
}
