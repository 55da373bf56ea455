import { setTimeout as sleep } from 'node:timers/promises';
import { computeScopeUnion, OAuthError, refreshAuthorization } from '@modelcontextprotocol/client';
import type { OAuthConfig } from '../../../options/config/schema.ts';
import { quoteForShell } from '../../../util/text.ts';
import { type Challenge, describeOAuthError, LoginNeeded, oauthFetch, type TokenSource } from './authorized-fetch.ts';
import type { Login, LoginFile } from './login-file.ts';

/** Less than the time that a stopped run has to end. */
const CLOSE_WAIT_MS = 2000;
/** With these the authorization server says that this login will never work again. */
const FINAL_ERRORS = new Set([
  'invalid_grant',
  'invalid_client',
  'unauthorized_client',
  'invalid_token',
  'access_denied',
]);

/** The tokens that `truerun mcp login` stored. The file is read for each request, since another run may refresh it. */
export class StoredLogin implements TokenSource {
  readonly #file: LoginFile | undefined;
  readonly #config: OAuthConfig;
  readonly #command: string[];
  #lastRefresh: Promise<unknown> | undefined;

  /** `command` is what logs in to this server. There is no file where there is no data folder. */
  constructor(file: LoginFile | undefined, config: OAuthConfig, command: string[]) {
    this.#file = file;
    this.#config = config;
    this.#command = command;
  }

  current(): string | undefined {
    return this.#file?.read()?.tokens.access_token;
  }

  async renew(challenge: Challenge): Promise<void> {
    const file = this.#file;
    const before = file?.read();
    if (!file || !before || challenge.lacksScope) throw this.#explainNeed(challenge, before);
    try {
      await file.withLock(async () => {
        const login = file.read();
        // Another run or call has refreshed it, or the user has logged out.
        if (!login || login.tokens.access_token !== challenge.token) return;
        await (this.#lastRefresh = this.#refresh(login, challenge).then((tokens) => file.write({ ...login, tokens })));
      });
    } catch (error) {
      if (error instanceof LoginNeeded) throw error;
      if (error instanceof OAuthError && FINAL_ERRORS.has(error.code)) throw this.#explainNeed(challenge, before);
      const fix = `If this lasts, run \`${this.#formatCommand()}\``;
      throw new Error(`its login could not be refreshed (${describeOAuthError(error)}). ${fix}`, { cause: error });
    }
  }

  /** If the process ended in the middle of a refresh, the old refresh token would be spent and the new one lost. */
  async close(): Promise<void> {
    await Promise.race([this.#lastRefresh?.catch(() => {}), sleep(CLOSE_WAIT_MS, undefined, { ref: false })]);
  }

  async #refresh(login: Login, challenge: Challenge): Promise<Login['tokens']> {
    const { authorizationServerUrl, metadata, resource, client, tokens } = login;
    if (!tokens.refresh_token) throw this.#explainNeed(challenge, login);
    const { clientId, clientSecret } = this.#config;
    const fresh = await refreshAuthorization(authorizationServerUrl, {
      metadata,
      resource,
      clientInformation: client.client_id === clientId ? { ...client, client_secret: clientSecret } : client,
      refreshToken: tokens.refresh_token,
      fetchFn: oauthFetch,
    });
    return { scope: tokens.scope, ...fresh };
  }

  #explainNeed(challenge: Challenge, login: Login | undefined): LoginNeeded {
    if (challenge.lacksScope) {
      const scope = computeScopeUnion(login?.tokens.scope, challenge.scope);
      const command = this.#formatCommand(scope ? ['--scope', scope] : []);
      return new LoginNeeded(`needs a login with a wider scope. Run \`${command}\`.`, challenge);
    }
    const run = `Run \`${this.#formatCommand()}\``;
    if (login)
      return new LoginNeeded(`needs a new login, since the last has expired or was revoked. ${run}.`, challenge);
    const answer = `It answered HTTP 401${challenge.body && `: ${challenge.body}`}`;
    return new LoginNeeded(
      `needs a login. ${run}, or give it a key or an OAuth client in config. ${answer}`,
      challenge,
    );
  }

  #formatCommand(more: string[] = []): string {
    return [...this.#command, ...more].map(quoteForShell).join(' ');
  }
}
