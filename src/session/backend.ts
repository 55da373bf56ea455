// The interface of a place where sessions are kept, and the one in memory. disk.ts has the other.
import { Failure } from '../protocol/failure.ts';
import { type Header, readSettings, type SessionEntry, type Transcript, type Writer } from './session.ts';
import type { StoredTotals } from './totals.ts';

/** One session in a listing. The header and the title each cost a read, so they are read only when asked for. */
export interface SessionSummary {
  /** When it was last added to, in ms since 1970. */
  updated: number;
  /** Undefined when the session is damaged or has just gone. */
  header(): Header | undefined;
  title(): string | undefined;
}

/** Where sessions are kept. */
export interface SessionBackend {
  has(id: string): boolean;
  /** Takes the session's write lease. Throws `invalid_input` if someone else has it. */
  acquire(id: string): WriteLease;
  read(id: string): Transcript;
  header(id: string): Header;
  list(kind: 'root' | 'child'): SessionSummary[];
  /** Only sessions on disk are listed with their totals, so only they keep any. */
  readTotals?(id: string): StoredTotals | undefined;
  /** Without `updated`, the totals cover the transcript as it is now. */
  writeTotals?(id: string, totals: Omit<StoredTotals, 'updated'> & { updated?: number }): void;
}

/** The exclusive right to create, append to or remove one session. */
export interface WriteLease {
  create(transcript: Transcript): Writer['write'];
  open(): { transcript: Transcript; write: Writer['write'] };
  remove(): void;
  release: () => void;
}

export class MemoryBackend implements SessionBackend {
  readonly #sessions = new Map<string, Transcript & { updated: number }>();
  readonly #held = new Set<string>();

  has(id: string): boolean {
    return this.#sessions.has(id);
  }

  acquire(id: string): WriteLease {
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

  list(kind: 'root' | 'child'): SessionSummary[] {
    return [...this.#sessions.values()]
      .filter(({ header }) => sessionKind(header) === kind)
      .map(({ header, entries, updated }) => ({
        updated,
        header: () => header,
        title: () => readSettings(entries).title,
      }));
  }
}

export const sessionKind = (header: Header): 'root' | 'child' => (header.parentID === undefined ? 'root' : 'child');
const now = (): number => performance.timeOrigin + performance.now();

/** The failure for a session that another process has locked. */
export function inUse(sessionID: string, pid: number): Failure {
  const problem = `Session ${JSON.stringify(sessionID)} is in use by process ${pid}.`;
  return new Failure('invalid_input', `${problem} Wait for that run to end, or work on a copy with --fork.`);
}
