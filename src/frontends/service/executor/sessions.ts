// The sessions of the service's runs. Each has a folder of its own, with its children, apart from the command line's.
import { createHash } from 'node:crypto';
import { existsSync, rmSync, utimesSync } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { Failure } from '../../../protocol/failure.ts';
import { openStore } from '../../../runner/sessions.ts';
import type { SessionPlace } from '../../../runner/setup.ts';
import { headerLine, parseTranscript } from '../../../session/format.ts';
import { SessionStore } from '../../../session/store.ts';
import { MIB } from '../../../util/bytes.ts';
import { dataFolder } from '../../../util/env.ts';
import { errorMessage, orUndefined } from '../../../util/errors.ts';
import { newID } from '../../../util/ids.ts';
import { isInside, shownPath } from '../../../util/paths.ts';
import { refusal, type ServerPolicy } from '../policy/server-policy.ts';
import type { DeletedRun, QueuedRun, RunStore, SharedSession } from '../queue/backend.ts';

/** A session that has grown past this cannot be continued. */
const MAX_SESSION_BYTES = 64 * MIB;
const SWEEPS_PER_RETENTION = 4;
const MAX_SWEEP_INTERVAL_MS = 3_600_000;
const REPO_PREFIX = 'repo ';

/** A session that one run is using. */
export interface SessionLease {
  id: string;
  /** Undefined for a session in the command line's store. */
  place: SessionPlace | undefined;
  /** Call it when the run has closed the session, and before its last line. */
  release(): Promise<void>;
}

export class ServiceSessions {
  readonly #server: ServerPolicy;
  readonly #retentionMs: number;
  readonly #folder: string | undefined;
  /** By folder. A session that is forgotten while a run uses it goes when that run ends. */
  readonly #inUse = new Map<string, { isForgotten: boolean }>();

  constructor(server: ServerPolicy, retentionMs: number) {
    this.#server = server;
    this.#retentionMs = retentionMs;
    const data = dataFolder(server.env);
    // Servers for other roots have other tenants, and another retention.
    this.#folder = data && join(data, 'service-sessions', hash(server.root));
    const intervalMs = Math.min(retentionMs / SWEEPS_PER_RETENTION, MAX_SWEEP_INTERVAL_MS);
    setInterval(() => this.#inUse.forEach((_, folder) => touch(folder)), intervalMs).unref();
    const sweep = async (): Promise<void> => {
      await this.#removeExpired();
      setTimeout(() => void sweep(), intervalMs).unref();
    };
    void sweep();
  }

  /** Finds or names the run's session. A shared queue has the copy that other workers can reach. */
  async open({ meta: { tenant }, request }: QueuedRun, queue: RunStore): Promise<SessionLease> {
    const { sessionId, repo, dir, tenantPolicy } = request;
    const id = sessionId ?? newID('ses');
    const shared = queue.openSession?.(id);
    const folder = this.#locate(tenant, id);
    const isOutside = sessionId !== undefined && tenant === undefined && repo === undefined && this.#isOutside(id, dir);
    if (folder === undefined || isOutside) return { id, place: undefined, release: async () => {} };

    const project = repo === undefined ? dir : REPO_PREFIX + repo.replace(/\/?\.git$/, '');
    const store = new SessionStore(folder);
    const use = { isForgotten: false };
    this.#inUse.set(folder, use);
    try {
      if (sessionId !== undefined) {
        touch(folder);
        const file = await shared?.read();
        if (file) restore(store, folder, id, file);
        else if (store.has(id)) checkSize(id, serialize(store, id));
        if (store.has(id)) checkProject(id, store.readWorkspace(id), project, tenantPolicy?.dir ?? '.');
      }
    } catch (error) {
      this.#inUse.delete(folder);
      throw error;
    }
    const hadHistory = sessionId !== undefined && store.has(id);
    // A shared queue tells of a deletion late, by when the name may stand for a new session.
    const wasDeleted = async (): Promise<boolean> => use.isForgotten && hadHistory && !(await shared?.read());
    const release = async (): Promise<void> => {
      try {
        if (shared && store.has(id) && !(await wasDeleted())) await share(serialize(store, id), shared);
      } finally {
        // Once the queue has it, a copy here could only be out of date.
        if (shared || use.isForgotten) remove(folder);
        else touch(folder);
        if (this.#inUse.get(folder) === use) this.#inUse.delete(folder);
      }
    };
    return { id, place: { folder, project, isRemote: repo !== undefined }, release };
  }

  forget({ tenant, sessionID }: DeletedRun): void {
    const folder = sessionID === undefined ? undefined : this.#locate(tenant, sessionID);
    if (folder === undefined) return;
    const use = this.#inUse.get(folder);
    if (use) use.isForgotten = true;
    else remove(folder);
  }

  #locate(tenant: string | undefined, id: string): string | undefined {
    return this.#folder && join(this.#folder, hash(JSON.stringify([tenant, id])));
  }

  /** Whether the command line or 1.0 stored this session. The operator's runs continue such a one where it is. */
  #isOutside(id: string, dir: string): boolean {
    const { env, root } = this.#server;
    const store = openStore(env);
    if (!store.has(id) || existsSync(this.#locate(undefined, id)!)) return false;
    const began = store.readWorkspace(id);
    if (!isInside(root, began)) {
      throw refusal(`Session "${id}" belongs to a folder outside the server's --dir. Pick another sessionId.`);
    }
    checkProject(id, shownPath(root, began), shownPath(root, resolve(root, dir)), '.');
    return true;
  }

  /** A folder's time says when it was last used, also to another process that shares the data folder. */
  async #removeExpired(): Promise<void> {
    if (this.#folder === undefined) return;
    for (const name of await readdir(this.#folder).catch(() => [])) {
      const folder = join(this.#folder, name);
      const lastUsed = (await stat(folder).catch(() => undefined))?.mtimeMs ?? Infinity;
      if (Date.now() - lastUsed > this.#retentionMs && !this.#inUse.has(folder)) orUndefined(() => remove(folder));
    }
  }
}

/** The runner tells two folders apart by their repository. These are the mistakes that only a request can make. */
function checkProject(id: string, began: string, project: string, ownRoot: string): void {
  if (began === project) return;
  if ([began, project].some((name) => name.startsWith(REPO_PREFIX))) {
    const where = began.startsWith(REPO_PREFIX) ? `the ${began}` : 'a folder';
    throw refusal(`Session "${id}" belongs to ${where}. Continue it there, or pick another sessionId.`);
  }
  // The caller has most likely left `dir` out, and expects the session's.
  if (project !== ownRoot) return;
  const name = shownPath(resolve('/', ownRoot), resolve('/', began));
  throw refusal(`Session "${id}" began in ${name}, not in the root. Give its dir.`);
}

function serialize(store: SessionStore, id: string): Buffer {
  const lines = store.read(id).map((entry) => `${JSON.stringify(entry)}\n`);
  return Buffer.from(headerLine({ id, dir: store.readWorkspace(id) }) + lines.join(''));
}

function restore(store: SessionStore, folder: string, id: string, file: Buffer): void {
  checkSize(id, file);
  const { header, entries } = parseTranscript(file, `Session "${id}"`);
  remove(folder);
  store.create(header, entries).close();
}

async function share(file: Buffer, shared: SharedSession): Promise<void> {
  // One byte too many is enough for the next run to refuse it, where an older copy would go on from the wrong place.
  await shared.write(file.subarray(0, MAX_SESSION_BYTES + 1)).catch((error: unknown) => {
    throw new Failure('output_failed', `The session could not be stored in the queue: ${errorMessage(error)}`);
  });
}

function checkSize(id: string, file: Buffer): void {
  if (file.length <= MAX_SESSION_BYTES) return;
  throw refusal(
    `Session "${id}" is over ${MAX_SESSION_BYTES / MIB} MiB, too large to continue. Pick another sessionId.`,
  );
}

function hash(text: string): string {
  return createHash('sha256').update(text).digest('hex').slice(0, 32);
}

function touch(folder: string): void {
  const now = new Date();
  orUndefined(() => utimesSync(folder, now, now));
}

function remove(folder: string): void {
  rmSync(folder, { recursive: true, force: true });
}
