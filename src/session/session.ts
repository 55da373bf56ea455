import type { LanguageModelV4Message } from '@ai-sdk/provider';
import type { FileView } from './file-view.ts';

/** It must survive JSON, so file data is base64 text. `providerOptions` hold signatures that the next turn needs. */
export type Message = Exclude<LanguageModelV4Message, { role: 'system' }>;

export interface MessageEntry {
  type: 'message';
  id: string;
  message: Message;
  /** The PROVIDER/MODEL that wrote it. */
  model?: string;
  /** Our own nudge or a background result, not the user's words. */
  synthetic?: boolean;
  /** An ACP prompt's idempotency key. */
  key?: string;
  /** The slash command that the message was expanded from. */
  typed?: string;
  contextTokens?: number;
  costUSD?: number | null;
  /** The files that this message showed to the model, or that its call wrote. */
  files?: FileView[] | undefined;
}

export interface SummaryEntry {
  type: 'summary';
  id: string;
  text: string;
  /** The id of the first message that is kept word for word. */
  keepFrom: string | null;
}

export interface SessionSettings {
  title?: string;
  model?: string;
  agent?: string;
}

/** What tells one git repository from another, whichever checkout of it a run works in. It holds no credentials. */
export interface RepositoryIdentity {
  /** The git folder that all of its worktrees share. */
  gitDir: string;
  /** That folder's inode and birth time, which another repository at the same path does not have. */
  instance?: string | undefined;
  /** What it was cloned from, as `host/path` or an absolute path. */
  remote?: string | undefined;
  /** The commit that was checked out. */
  commit?: string | undefined;
}

/** Where a run worked. */
export interface ProjectIdentity {
  dir: string;
  repository: RepositoryIdentity | null;
}

/** New facts go here and not in a new type of entry, because 1.0 ignores unknown fields but refuses unknown types. */
export interface SettingsEntry extends SessionSettings {
  type: 'settings';
  project?: ProjectIdentity;
  /** From here on, `[masked]` in the conversation may stand for a key. */
  masked?: boolean;
}

export type SessionEntry = MessageEntry | SummaryEntry | SettingsEntry;

/** The first line of a stored session. */
export interface Header {
  id: string;
  /** The workspace. */
  dir: string;
  parentID?: string | undefined;
}

/** All that is stored of a session. */
export interface Transcript {
  header: Header;
  entries: SessionEntry[];
}

/** Appends to one session, under its write lease. */
export interface Writer {
  write(entry: SessionEntry): void;
  release(): void;
}

/** One conversation, held for writing. Entries are only ever added. */
export class Session {
  readonly id: string;
  readonly dir: string;
  readonly parentID: string | undefined;
  readonly #entries: SessionEntry[];
  #writer: Writer | undefined;

  constructor({ header, entries }: Transcript, writer: Writer) {
    this.id = header.id;
    this.dir = header.dir;
    this.parentID = header.parentID;
    this.#entries = entries;
    this.#writer = writer;
  }

  get entries(): readonly SessionEntry[] {
    return this.#entries;
  }

  get settings(): SessionSettings {
    return readSettings(this.#entries);
  }

  /** Whether a key has been masked in this conversation, in any run. */
  get hasMasked(): boolean {
    return this.#entries.some((entry) => entry.type === 'settings' && entry.masked);
  }

  /** The entry is stored when this returns. It throws `output_failed` when it cannot be. */
  append(entry: SessionEntry): void {
    if (!this.#writer) throw new Error(`Session ${this.id} was added to after it was closed.`);
    this.#writer.write(entry);
    this.#entries.push(entry);
  }

  close(): void {
    this.#writer?.release();
    this.#writer = undefined;
  }
}

/** The latest value of each setting. */
export function readSettings(entries: readonly SessionEntry[]): SessionSettings {
  const settings: SessionSettings = {};
  for (const entry of entries) {
    if (entry.type !== 'settings') continue;
    for (const key of ['title', 'model', 'agent'] as const) if (entry[key] !== undefined) settings[key] = entry[key];
  }
  return settings;
}

/** Where the session last ran. A session that only 1.0 has used does not say. */
export function findProjectIdentity(entries: readonly SessionEntry[]): ProjectIdentity | undefined {
  return entries.findLast((entry): entry is SettingsEntry => entry.type === 'settings' && !!entry.project)?.project;
}

/** The views of the file's content as the session last saw it. */
export function findViews(entries: readonly SessionEntry[], path: string): FileView[] {
  const views = entries.flatMap((entry) => (entry.type === 'message' && entry.files) || []);
  const latest = views.findLast((view) => view.path === path);
  return views.filter((view) => view.path === path && view.hash === latest?.hash);
}
