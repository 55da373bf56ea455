import { createHash } from 'node:crypto';
import { mkdirSync, renameSync, unlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type {
  AuthorizationServerMetadata,
  OAuthClientInformationMixed,
  OAuthTokens,
} from '@modelcontextprotocol/client';
import { z } from 'zod';
import type { Secrets } from '../../../core/secrets.ts';
import { MIB } from '../../../util/bytes.ts';
import { ignoring } from '../../../util/errors.ts';
import { readText } from '../../../util/files.ts';
import { tryParseJSON } from '../../../util/json.ts';
import { lock, type Lock } from '../../../util/lock.ts';
import { OAUTH_TIMEOUT_MS } from './authorized-fetch.ts';

const MAX_FILE_BYTES = 4 * MIB;
const LOCK_POLL_MS = 50;
/** Longer than the one request that a holder makes. */
const LOCK_WAIT_MS = OAUTH_TIMEOUT_MS + 10_000;

/** What a login leaves. It names the authorization server, so that the MCP server cannot steer a refresh elsewhere. */
export interface Login {
  authorizationServerUrl: string;
  metadata: AuthorizationServerMetadata | undefined;
  resource: string | undefined;
  /** A secret from config is not copied here. */
  client: OAuthClientInformationMixed;
  tokens: OAuthTokens;
}

const usableLogin = z.object({
  authorizationServerUrl: z.string(),
  client: z.object({ client_id: z.string(), client_secret: z.string().optional() }),
  tokens: z.object({ access_token: z.string(), refresh_token: z.string().optional() }),
});

class LockInUse extends Error {}

/** The stored login for one server's URL. Its tokens are masked from the moment that they are read or written. */
export class LoginFile {
  readonly #url: string;
  readonly #path: string;
  readonly #secrets: Secrets;

  constructor(dataFolder: string, url: string, secrets: Secrets) {
    this.#url = new URL(url).href;
    this.#path = join(dataFolder, 'mcp-logins', `${createHash('sha256').update(this.#url).digest('hex')}.json`);
    this.#secrets = secrets;
  }

  /** A damaged file counts as no login, since the remedy is the same. */
  read(): Login | undefined {
    const stored = tryParseJSON(
      ignoring(['ENOENT', 'ENOTDIR', 'EACCES'], () => readText(this.#path, MAX_FILE_BYTES)) ?? '',
    );
    if (!usableLogin.safeParse(stored).success) return undefined;
    this.#mask(stored as Login);
    return stored as Login;
  }

  /** Call it under `withLock`. */
  write(login: Login): void {
    this.#mask(login);
    const draft = `${this.#path}.new`;
    writeFileSync(draft, JSON.stringify({ ...login, url: this.#url }), { mode: 0o600, flush: true });
    renameSync(draft, this.#path);
  }

  /** Call it under `withLock`. It returns whether there was a login. */
  remove(): boolean {
    return ignoring(['ENOENT'], () => (unlinkSync(this.#path), true)) ?? false;
  }

  /** A refresh token may work only once, so the processes that share a login change it one at a time. */
  async withLock<T>(work: () => T | Promise<T>): Promise<T> {
    mkdirSync(dirname(this.#path), { recursive: true, mode: 0o700 });
    const held = await this.#lock();
    try {
      return await work();
    } finally {
      held.release();
    }
  }

  async #lock(): Promise<Lock> {
    for (const deadline = Date.now() + LOCK_WAIT_MS; ; await sleep(LOCK_POLL_MS)) {
      try {
        return lock(`${this.#path}.lock`, (pid) => new LockInUse(`the process ${pid} keeps ${this.#path} locked`));
      } catch (error) {
        if (!(error instanceof LockInUse) || Date.now() > deadline) throw error;
      }
    }
  }

  #mask({ client, tokens }: Login): void {
    for (const key of [tokens.access_token, tokens.refresh_token, tokens.id_token, client.client_secret]) {
      this.#secrets.add(key);
    }
  }
}
