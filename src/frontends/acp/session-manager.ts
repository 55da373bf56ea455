import { isAbsolute } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { RequestError, type SessionInfo } from '@agentclientprotocol/sdk/experimental/v2/unstable';
import { Secrets } from '../../core/secrets.ts';
import { registerSecrets } from '../../environment/credentials.ts';
import type { RunSpec } from '../../options/spec.ts';
import { Failure } from '../../protocol/failure.ts';
import { Conversation } from '../../runner/conversation.ts';
import { findAgent } from '../../runner/selection.ts';
import { openStore } from '../../runner/sessions.ts';
import { setUp } from '../../runner/setup.ts';
import type { Env } from '../../util/env.ts';
import { realPath } from '../../util/paths.ts';
import type { Client } from './client.ts';
import { toRpcError } from './ending.ts';
import type { AcpOutputs } from './invocations.ts';
import { parseMcpServers } from './mcp-servers.ts';
import { replay } from './replay.ts';
import { LiveSession } from './session.ts';

export interface AcpOptions extends AcpOutputs {
  spec: RunSpec;
  env: Env;
}

/** Runs a request's handler with the session manager. Whatever it throws is safe to send to the client. */
export type WithSessions = <T>(handler: (host: SessionManager) => T | Promise<T>) => Promise<T>;

interface WorkspaceParams {
  cwd: string;
  mcpServers?: unknown[] | undefined;
}

const PAGE_SIZE = 100;

/** The sessions of one connection. */
export class SessionManager {
  readonly #options: AcpOptions;
  readonly #live = new Map<string, LiveSession>();
  /** Shared, so that a key that one session was given shows in no other. */
  readonly #secrets = new Secrets();
  #stopped = false;

  constructor(options: AcpOptions) {
    this.#options = options;
    registerSecrets(options.env, this.#secrets);
  }

  session(id: string): LiveSession {
    const session = this.#live.get(id);
    if (!session || session.closed) throw RequestError.sessionNotFound(id);
    return session;
  }

  create(client: Client, params: WorkspaceParams): Promise<LiveSession> {
    return this.#open(client, params, {});
  }

  fork(
    client: Client,
    { sessionId, cursorId, ...params }: WorkspaceParams & { sessionId: string; cursorId?: unknown },
  ): Promise<LiveSession> {
    if (cursorId) throw new Failure('invalid_input', 'A session is forked at its end only. Leave cursorId out.');
    this.#requireStored(sessionId);
    return this.#open(client, params, { session: sessionId, fork: true });
  }

  async resume(
    client: Client,
    { sessionId, ...params }: WorkspaceParams & { sessionId: string },
    history: boolean,
  ): Promise<LiveSession> {
    if (this.#live.get(sessionId)?.closed) await this.close(sessionId);
    if (!this.#live.has(sessionId)) this.#requireStored(sessionId);
    const session = await this.#open(client, params, { session: sessionId });
    if (history) replay(session);
    return session;
  }

  list({ cwd, cursor }: { cwd?: string | null; cursor?: string | null }): {
    sessions: SessionInfo[];
    nextCursor?: string;
  } {
    const dir = typeof cwd === 'string' ? realPath(requireAbsolute(cwd), '.') : undefined;
    const found = openStore(this.#options.env).list({ dir, after: cursor ?? undefined, limit: PAGE_SIZE + 1 });
    const sessions = found.slice(0, PAGE_SIZE).map(({ id, dir: folder, title, updated }) => {
      return { sessionId: id, cwd: folder, title, updatedAt: new Date(updated).toISOString() };
    });
    return { sessions, nextCursor: found.length > PAGE_SIZE ? sessions.at(-1)!.sessionId : undefined };
  }

  cancel(id: string): void {
    this.#live.get(id)?.cancel();
  }

  async close(id: string, cause?: Failure): Promise<void> {
    await this.#live.get(id)?.close(cause);
    this.#live.delete(id);
  }

  async delete(id: string): Promise<void> {
    await this.close(id);
    const store = openStore(this.#options.env);
    if (store.has(id)) store.delete(id);
  }

  /** Fails all running work. An uncaught error may have cut any of it short, so none can be trusted to succeed. */
  failAll(cause: Failure): void {
    this.#options.log(this.#secrets.mask(cause.message));
    for (const session of this.#live.values()) void session.invocations.abort(cause);
  }

  async stop(cause?: Failure): Promise<void> {
    this.#stopped = true;
    await Promise.all([...this.#live.keys()].map((id) => this.close(id, cause)));
  }

  /** Converts an error to one that is safe to send. The SDK would send any other error's message unchanged. */
  rpcError(error: unknown): RequestError {
    if (error instanceof RequestError) return error;
    const failure = Failure.from(error);
    const masked = this.#secrets.mask(failure.message);
    const { code, message } = toRpcError(failure.reason, masked);
    if (message !== masked) this.#options.log(masked);
    return new RequestError(code, message);
  }

  #requireStored(id: string): void {
    if (!openStore(this.#options.env).has(id)) throw RequestError.sessionNotFound(id);
  }

  async #open(
    client: Client,
    { cwd, mcpServers = [] }: WorkspaceParams,
    which: Partial<Pick<RunSpec, 'session' | 'fork'>>,
  ): Promise<LiveSession> {
    const { spec, env } = this.#options;
    const setup = await setUp(
      Object.freeze({ ...spec, ...which, dir: requireAbsolute(cwd) }),
      { env, isAttended: true },
      this.#secrets,
    );
    const servers = parseMcpServers(mcpServers, this.#secrets);
    findAgent(setup, spec.agent);
    if (this.#stopped) throw RequestError.requestCancelled();

    const known = which.fork ? undefined : this.#live.get(which.session ?? '');
    const conversation = known ? this.session(which.session!).conversation : new Conversation(setup);
    const { id, dir, parentID } = conversation.session;
    if (dir !== setup.dir || parentID) {
      if (!known) await conversation.close();
      const fix = parentID ? `is a child. Resume ${parentID}` : `belongs to ${dir}. Give that as cwd, or fork it`;
      throw new Failure('invalid_input', `Session ${id} ${fix}.`);
    }
    const mcp = { ...setup.config.mcp, ...servers };
    if (!isDeepStrictEqual(mcp, conversation.tools.mcpServers)) conversation.tools.restartServers(mcp);
    const session = known ?? new LiveSession(conversation, client, this.#options);
    this.#live.set(id, session);
    return session;
  }
}

function requireAbsolute(cwd: string): string {
  if (!isAbsolute(cwd)) throw new Failure('invalid_input', `cwd is "${cwd}", but it must be an absolute path.`);
  return cwd;
}
