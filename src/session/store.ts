import { join } from 'node:path';
import { Secrets } from '../core/secrets.ts';
import { Failure } from '../protocol/failure.ts';
import { errorMessage } from '../util/errors.ts';
import { newID } from '../util/ids.ts';
import { DiskShelf } from './disk.ts';
import { Session, type SessionEntry, type Transcript, type Writer } from './session.ts';
import { type Hold, MemoryShelf, type Shelf, type Spine } from './shelf.ts';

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

export class SessionStore {
  readonly #shelf: Shelf;

  /** `folder` is our data folder; with none, sessions stay in memory. Keys in `secrets` are masked on disk. */
  constructor(folder: string | undefined, secrets: Secrets = new Secrets()) {
    this.#shelf = folder === undefined ? new MemoryShelf() : new DiskShelf(join(folder, 'sessions'), secrets);
  }

  has(id: string): boolean {
    return this.#shelf.has(id);
  }

  /** A fork starts with the entries of another session, which may be in use. */
  create({ id = newID('ses'), dir, parentID, draft }: NewSession, entries: SessionEntry[] = []): Session {
    const header = { id, dir, parentID };
    if (id === '' || id.length > MAX_ID_LENGTH) {
      throw new Failure('invalid_input', `A session id has 1 to ${MAX_ID_LENGTH} characters, not ${id.length}.`);
    }
    const create = (hold: Hold): Session => {
      if (this.has(id)) {
        throw new Failure('invalid_input', `Session ${quoted(id)} exists. Continue it with -s, or pick another id.`);
      }
      const write = draft ? draftWriter(hold, { header, entries }) : hold.create({ header, entries });
      return new Session({ header, entries }, { write, release: hold.release });
    };
    return this.#holding(id, 'A session could not be created', create, 'INVOCATION_SESSION_CREATE_FAILED');
  }

  open(id: string): Session {
    this.#expect(id);
    return this.#holding(id, `Session ${quoted(id)} could not be opened`, (hold) => {
      const { transcript, write } = hold.open();
      return new Session(transcript, { write, release: hold.release });
    });
  }

  /** The entries so far, with no lock. */
  read(id: string): SessionEntry[] {
    this.#expect(id);
    return explained(`Session ${quoted(id)} could not be read`, () => this.#shelf.read(id).entries);
  }

  /** The workspace that a session began in. */
  dirOf(id: string): string {
    this.#expect(id);
    return explained(`Session ${quoted(id)} could not be read`, () => this.#shelf.header(id).dir);
  }

  /** The workspace's most recently used root session. One that an editor opened and never spoke in does not count. */
  latest(dir: string): string | undefined {
    const isUsed = (id: string): boolean => this.read(id).some(({ type }) => type === 'message');
    for (const spine of this.#newestFirst()) {
      const header = spine.header();
      // A title comes with the first prompt, and spares us the read.
      if (header?.dir === dir && (spine.title() !== undefined || isUsed(header.id))) return header.id;
    }
    return undefined;
  }

  /** Root sessions, newest first. `after` is the last id of the page before. */
  list({
    dir,
    limit = Infinity,
    after,
  }: { dir?: string | undefined; limit?: number | undefined; after?: string | undefined } = {}): SessionInfo[] {
    if (after !== undefined) this.#expect(after);
    const found: SessionInfo[] = [];
    let skipping = after !== undefined;
    for (const spine of this.#newestFirst()) {
      if (found.length >= limit) break;
      const header = spine.header();
      if (skipping) skipping = header?.id !== after;
      else if (header && (dir === undefined || header.dir === dir)) {
        found.push({ id: header.id, dir: header.dir, title: spine.title(), updated: Math.floor(spine.updated) });
      }
    }
    return found;
  }

  /** Removes a session with its children at any depth, or nothing if one of them is in use. */
  delete(id: string): void {
    this.#expect(id);
    const holds: Hold[] = [];
    try {
      explained(`Session ${quoted(id)} could not be deleted`, () => {
        holds.push(this.#shelf.hold(id));
        const children = this.#shelf.spines('child').flatMap((spine) => spine.header() ?? []);
        const byParent = new Map<string | undefined, string[]>();
        for (const { parentID, id: child } of children) {
          if (!byParent.get(parentID)?.push(child)) byParent.set(parentID, [child]);
        }
        const family = new Set([id]);
        for (const member of family) {
          if (member !== id) holds.push(this.#shelf.hold(member));
          for (const child of byParent.get(member) ?? []) family.add(child);
        }
        // The root goes last, so that a delete that was cut short can be run again.
        for (const hold of holds.toReversed()) hold.remove();
      });
    } finally {
      for (const hold of holds) hold.release();
    }
  }

  #newestFirst(): Spine[] {
    const spines = explained('Sessions could not be listed', () => this.#shelf.spines('root'));
    // File times are coarse. Reversed, the later name wins a tie, and our own ids sort by time.
    return spines.toReversed().toSorted((a, b) => b.updated - a.updated);
  }

  /** The session keeps the hold. When none comes of the work, it is released. */
  #holding(id: string, problem: string, work: (hold: Hold) => Session, code?: string): Session {
    let hold: Hold | undefined;
    try {
      return work((hold = this.#shelf.hold(id)));
    } catch (error) {
      hold?.release();
      throw failureOf(error, problem, `${FIX}, point XDG_DATA_HOME elsewhere, or start afresh with --no-save`, code);
    }
  }

  #expect(id: string): void {
    if (this.has(id)) return;
    throw new Failure(
      'invalid_input',
      `There is no session ${quoted(id)}. \`truerun sessions list\` shows the stored ones.`,
    );
  }
}

const FIX = "Check the data folder's permissions and free space";
const quoted = (id: string): string => JSON.stringify(id);

/** `entries` is the session's own list, which grows with each entry that is taken. */
function draftWriter(hold: Hold, { header, entries }: Transcript): Writer['write'] {
  let write: Writer['write'] | undefined;
  return (entry) => {
    if (write) write(entry);
    else if (entry.type === 'message') {
      write = explained('The session could not be stored', () => hold.create({ header, entries: [...entries, entry] }));
    }
  };
}

function explained<T>(problem: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw failureOf(error, problem, FIX);
  }
}

function failureOf(error: unknown, problem: string, fix: string, code?: string): Failure {
  return error instanceof Failure
    ? error
    : new Failure('setup_failed', `${problem}: ${errorMessage(error)}. ${fix}.`, code);
}
