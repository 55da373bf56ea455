import { isAbsolute } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { RequestError, type SessionInfo } from '@agentclientprotocol/sdk/experimental/v2/unstable';
import { Secrets } from '../../core/secrets.ts';
import { registerSecrets } from '../../environment/credentials.ts';
import type { RunSpec } from '../../options/spec.ts';
import { Failure } from '../../protocol/failure.ts';
import { Conversation } from '../../runner/conversation.ts';
import { openStore } from '../../runner/sessions.ts';
import { findAgent, setUp } from '../../runner/setup.ts';
import type { Env } from '../../util/env.ts';
import { realPath } from '../../util/paths.ts';
import type { Client } from './client.ts';
import { errorOf } from './ending.ts';
import { serversOf } from './mcp.ts';
import { replay } from './replay.ts';
import type { Surroundings } from './runs.ts';
import { LiveSession } from './session.ts';

export interface HostOptions extends Surroundings {
  spec: RunSpec;
  env: Env;
}

interface Place {
  cwd: string;
  mcpServers?: unknown[] | undefined;
}

const PAGE_SIZE = 100;

/** The sessions of one connection. */
export class Host {
  readonly #given: HostOptions;
  readonly #live = new Map<string, LiveSession>();
  /** Shared, so that a key that one session was given shows in no other. */
  readonly #secrets = new Secrets();
  #stopped = false;

  constructor(given: HostOptions) {
    this.#given = given;
    registerSecrets(given.env, this.#secrets);
  }

  session(id: string): LiveSession {
    const session = this.#live.get(id);
    if (!session || session.closed) throw RequestError.sessionNotFound(id);
    return session;
  }

  create(client: Client, place: Place): Promise<LiveSession> {
    return this.#open(client, place, {});
  }

  fork(
    client: Client,
    { sessionId, cursorId, ...place }: Place & { sessionId: string; cursorId?: unknown },
  ): Promise<LiveSession> {
    if (cursorId) throw new Failure('invalid_input', 'A session is forked at its end only. Leave cursorId out.');
    this.#expect(sessionId);
    return this.#open(client, place, { session: sessionId, fork: true });
  }

  async resume(
    client: Client,
    { sessionId, ...place }: Place & { sessionId: string },
    history: boolean,
  ): Promise<LiveSession> {
    if (this.#live.get(sessionId)?.closed) await this.close(sessionId);
    if (!this.#live.has(sessionId)) this.#expect(sessionId);
    const session = await this.#open(client, place, { session: sessionId });
    if (history) replay(session);
    return session;
  }

  list({ cwd, cursor }: { cwd?: string | null; cursor?: string | null }): {
    sessions: SessionInfo[];
    nextCursor?: string;
  } {
    const dir = typeof cwd === 'string' ? realPath(absolute(cwd), '.') : undefined;
    const found = openStore(this.#given.env).list({ dir, after: cursor ?? undefined, limit: PAGE_SIZE + 1 });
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
    const store = openStore(this.#given.env);
    if (store.has(id)) store.delete(id);
  }

  /** An error that nothing caught may have cut any work short, so none of what runs can be trusted to succeed. */
  failAll(cause: Failure): void {
    this.#given.log(this.#secrets.mask(cause.message));
    for (const session of this.#live.values()) void session.runs.abort(cause);
  }

  async stop(cause?: Failure): Promise<void> {
    this.#stopped = true;
    await Promise.all([...this.#live.keys()].map((id) => this.close(id, cause)));
  }

  /** The SDK would send the message of any other error as it is. */
  rpcError(error: unknown): RequestError {
    if (error instanceof RequestError) return error;
    const failure = Failure.from(error);
    const said = this.#secrets.mask(failure.message);
    const { code, message } = errorOf(failure.reason, said);
    if (message !== said) this.#given.log(said);
    return new RequestError(code, message);
  }

  #expect(id: string): void {
    if (!openStore(this.#given.env).has(id)) throw RequestError.sessionNotFound(id);
  }

  async #open(
    client: Client,
    { cwd, mcpServers = [] }: Place,
    which: Partial<Pick<RunSpec, 'session' | 'fork'>>,
  ): Promise<LiveSession> {
    const { spec, env } = this.#given;
    const setup = await setUp(Object.freeze({ ...spec, ...which, dir: absolute(cwd) }), { env }, this.#secrets);
    const servers = serversOf(mcpServers, this.#secrets);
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
    const session = known ?? new LiveSession(conversation, client, this.#given);
    this.#live.set(id, session);
    return session;
  }
}

function absolute(cwd: string): string {
  if (!isAbsolute(cwd)) throw new Failure('invalid_input', `cwd is "${cwd}", but it must be an absolute path.`);
  return cwd;
}
