import { inUse } from './lock.ts';
import { type Header, readSettings, type SessionEntry, type Transcript, type Writer } from './session.ts';

/** Enough of a session to sort it by. The rest costs a read, so it waits until it is asked for. */
export interface Spine {
  /** When it was last added to, in ms since 1970. */
  updated: number;
  /** Undefined when the session is damaged or has just gone. */
  header(): Header | undefined;
  title(): string | undefined;
}

/** Where sessions are kept. */
export interface Shelf {
  has(id: string): boolean;
  /** Throws `invalid_input` when it is held already. */
  hold(id: string): Hold;
  read(id: string): Transcript;
  header(id: string): Header;
  spines(kind: 'root' | 'child'): Spine[];
}

/** What only the one holder of an id may do. */
export interface Hold {
  create(transcript: Transcript): Writer['write'];
  open(): { transcript: Transcript; write: Writer['write'] };
  remove(): void;
  release: () => void;
}

export class MemoryShelf implements Shelf {
  readonly #sessions = new Map<string, Transcript & { updated: number }>();
  readonly #held = new Set<string>();

  has(id: string): boolean {
    return this.#sessions.has(id);
  }

  hold(id: string): Hold {
    if (this.#held.has(id)) throw inUse(id, process.pid);
    this.#held.add(id);
    const write = (entry: SessionEntry): void => {
      const session = this.#sessions.get(id)!;
      session.entries.push(entry);
      session.updated = now();
    };
    return {
      create: ({ header, entries }) => {
        this.#sessions.set(id, { header, entries: [...entries], updated: now() });
        return write;
      },
      open: () => ({ transcript: this.read(id), write }),
      remove: () => this.#sessions.delete(id),
      release: () => this.#held.delete(id),
    };
  }

  read(id: string): Transcript {
    const { header, entries } = this.#sessions.get(id)!;
    return { header, entries: [...entries] };
  }

  header(id: string): Header {
    return this.#sessions.get(id)!.header;
  }

  spines(kind: 'root' | 'child'): Spine[] {
    return [...this.#sessions.values()]
      .filter(({ header }) => kindOf(header) === kind)
      .map(({ header, entries, updated }) => ({
        updated,
        header: () => header,
        title: () => readSettings(entries).title,
      }));
  }
}

export const kindOf = (header: Header): 'root' | 'child' => (header.parentID === undefined ? 'root' : 'child');
const now = (): number => performance.timeOrigin + performance.now();
