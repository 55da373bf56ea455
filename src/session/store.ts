import { join } from 'node:path';
import { Secrets } from '../core/secrets.ts';
import { Failure } from '../protocol/failure.ts';
import type { Reason } from '../protocol/reasons.ts';
import { addUsage, asLowerBound, noUsage, type Usage } from '../protocol/usage.ts';
import { errorMessage, orUndefined } from '../util/errors.ts';
import { newID } from '../util/ids.ts';
import { MemoryBackend, type SessionBackend, type SessionSummary, type WriteLease } from './backend.ts';
import { DiskBackend } from './disk.ts';
import { readSettings, Session, type SessionEntry, type Transcript, type Writer } from './session.ts';
import { type SessionTotals, updateTotals } from './totals.ts';

export interface SessionInfo {
  id: string;
  dir: string;
  title: string | undefined;
  /** When it was last added to, in ms since 1970. */
  updated: number;
}

export interface NewSession {
  dir: string;
  id?: string | undefined;
  parentID?: string | undefined;
  /** It is stored along with the first message that is added, so that a run which never starts leaves nothing. */
  draft?: boolean | undefined;
}

const MAX_ID_LENGTH = 1024;

/** Creates, opens, lists and deletes sessions, on disk or in memory. */
export class SessionStore {
  readonly #backend: SessionBackend;

  /** `folder` is our data folder; with none, sessions stay in memory. Keys in `secrets` are masked on disk. */
  constructor(folder: string | undefined, secrets: Secrets = new Secrets()) {
    this.#backend = folder === undefined ? new MemoryBackend() : new DiskBackend(join(folder, 'sessions'), secrets);
  }

  has(id: string): boolean {
    return this.#backend.has(id);
  }

  /** A fork starts with the entries of another session, which may be in use. */
  create({ id = newID('ses'), dir, parentID, draft }: NewSession, entries: SessionEntry[] = []): Session {
    const header = { id, dir, parentID };
    if (id === '' || id.length > MAX_ID_LENGTH) {
      throw new Failure('invalid_input', `A session id has 1 to ${MAX_ID_LENGTH} characters, not ${id.length}.`);
    }
    const create = (lease: WriteLease): Session => {
      if (this.has(id)) {
        throw new Failure('invalid_input', `Session ${quoted(id)} exists. Continue it with -s, or pick another id.`);
      }
      const write = draft ? draftWriter(lease, { header, entries }) : lease.create({ header, entries });
      return new Session({ header, entries }, { write, release: lease.release });
    };
    return this.#withLease(id, 'A session could not be created', create, 'INVOCATION_SESSION_CREATE_FAILED');
  }

  open(id: string): Session {
    this.#requireSession(id);
    return this.#withLease(id, `Session ${quoted(id)} could not be opened`, (lease) => {
      const { transcript, write } = lease.open();
      return new Session(transcript, { write, release: lease.release });
    });
  }

  /** The entries so far, with no lock. */
  read(id: string): SessionEntry[] {
    this.#requireSession(id);
    return explainErrors(`Session ${quoted(id)} could not be read`, () => this.#backend.read(id).entries);
  }

  /** The workspace that a session began in. */
  readWorkspace(id: string): string {
    this.#requireSession(id);
    return explainErrors(`Session ${quoted(id)} could not be read`, () => this.#backend.header(id).dir);
  }

  /** The workspace's most recently used root session. One that an editor opened and never spoke in does not count. */
  latest(dir: string): string | undefined {
    const isUsed = (id: string): boolean => this.read(id).some(({ type }) => type === 'message');
    for (const summary of this.#newestFirst()) {
      const header = summary.header();
      // A session gets its title with its first prompt, so one that has a title need not be read.
      if (header?.dir === dir && (summary.title() !== undefined || isUsed(header.id))) return header.id;
    }
    return undefined;
  }

  /** Root sessions, newest first. `after` is the last id of the page before. */
  list({
    dir,
    limit = Infinity,
    after,
  }: { dir?: string | undefined; limit?: number | undefined; after?: string | undefined } = {}): SessionInfo[] {
    if (after !== undefined) this.#requireSession(after);
    const found: SessionInfo[] = [];
    let skipping = after !== undefined;
    for (const summary of this.#newestFirst()) {
      if (found.length >= limit) break;
      const header = summary.header();
      if (skipping) skipping = header?.id !== after;
      else if (header && (dir === undefined || header.dir === dir)) {
        found.push({ id: header.id, dir: header.dir, title: summary.title(), updated: Math.floor(summary.updated) });
      }
    }
    return found;
  }

  /** The model, outcome and cost of a listed session. Those of a damaged one are unknown. */
  readTotals({ id, updated }: SessionInfo): SessionTotals {
    const stored = this.#backend.readTotals?.(id);
    if (stored?.updated === updated) return stored;
    const unknown = { model: null, terminalReason: null, usage: asLowerBound(noUsage) };
    return orUndefined(() => updateTotals(stored, this.read(id))) ?? unknown;
  }

  /** Adds a run that has ended to its session's totals. `from` is how many entries the session had before the run. */
  addRun({ id, entries }: Session, from: number, run: { terminalReason: Reason; usage: Usage }): void {
    const earlier = updateTotals(this.#backend.readTotals?.(id), entries.slice(0, from));
    const sum = addUsage(earlier.usage, run.usage);
    this.#backend.writeTotals?.(id, {
      model: readSettings(entries).model ?? null,
      terminalReason: run.terminalReason,
      usage: earlier.usage.status === 'missing' ? asLowerBound(sum) : sum,
      entries: entries.length,
    });
  }

  /** Adds the usage of a call that went on in the background after its run had ended. */
  addUsage({ id }: Session, usage: Usage): void {
    const none = { model: null, terminalReason: null, usage: noUsage, entries: 0, updated: 0 };
    const stored = this.#backend.readTotals?.(id) ?? none;
    this.#backend.writeTotals?.(id, { ...stored, usage: addUsage(stored.usage, usage) });
  }

  /** Removes a session with its children at any depth, or nothing if one of them is in use. */
  delete(id: string): void {
    this.#requireSession(id);
    const leases: WriteLease[] = [];
    try {
      explainErrors(`Session ${quoted(id)} could not be deleted`, () => {
        leases.push(this.#backend.acquire(id));
        const children = this.#backend.list('child').flatMap((summary) => summary.header() ?? []);
        const byParent = new Map<string | undefined, string[]>();
        for (const { parentID, id: child } of children) {
          if (!byParent.get(parentID)?.push(child)) byParent.set(parentID, [child]);
        }
        const family = new Set([id]);
        for (const member of family) {
          if (member !== id) leases.push(this.#backend.acquire(member));
          for (const child of byParent.get(member) ?? []) family.add(child);
        }
        // The root goes last, so that a delete that was cut short can be run again.
        for (const lease of leases.toReversed()) lease.remove();
      });
    } finally {
      for (const lease of leases) lease.release();
    }
  }

  #newestFirst(): SessionSummary[] {
    const summaries = explainErrors('Sessions could not be listed', () => this.#backend.list('root'));
    // File times are coarse. Reversed, the later name wins a tie, and our own ids sort by time.
    return summaries.toReversed().toSorted((a, b) => b.updated - a.updated);
  }

  /** Runs `work` with the session's write lease. The session keeps the lease, unless `work` throws. */
  #withLease(id: string, problem: string, work: (lease: WriteLease) => Session, code?: string): Session {
    let lease: WriteLease | undefined;
    try {
      return work((lease = this.#backend.acquire(id)));
    } catch (error) {
      lease?.release();
      throw toFailure(error, problem, `${FIX}, point XDG_DATA_HOME elsewhere, or start afresh with --no-save`, code);
    }
  }

  #requireSession(id: string): void {
    if (this.has(id)) return;
    throw new Failure(
      'invalid_input',
      `There is no session ${quoted(id)}. \`truerun sessions list\` shows the stored ones.`,
    );
  }
}

const FIX = "Check the data folder's permissions and free space";
const quoted = (id: string): string => JSON.stringify(id);

/** A writer that stores nothing until the first message. `entries` is the session's own, growing list. */
function draftWriter(lease: WriteLease, { header, entries }: Transcript): Writer['write'] {
  let write: Writer['write'] | undefined;
  return (entry) => {
    if (write) write(entry);
    else if (entry.type === 'message') {
      write = explainErrors('The session could not be stored', () =>
        lease.create({ header, entries: [...entries, entry] }),
      );
    }
  };
}

function explainErrors<T>(problem: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw toFailure(error, problem, FIX);
  }
}

function toFailure(error: unknown, problem: string, fix: string, code?: string): Failure {
  return error instanceof Failure
    ? error
    : new Failure('setup_failed', `${problem}: ${errorMessage(error)}. ${fix}.`, code);
}
