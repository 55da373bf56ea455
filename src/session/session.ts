import type { LanguageModelV4Message } from '@ai-sdk/provider';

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
}

export interface SummaryEntry {
  type: 'summary';
  id: string;
  text: string;
  /** The id of the first message that is kept word for word. */
  keepFrom: string | null;
}

export interface Settings {
  title?: string;
  model?: string;
  agent?: string;
}

export type Entry = MessageEntry | SummaryEntry | ({ type: 'settings' } & Settings);

export interface Header {
  id: string;
  /** The workspace. */
  dir: string;
  parentID?: string | undefined;
}

export interface Transcript {
  header: Header;
  entries: Entry[];
}

/** The sole right to add to a session, wherever it is kept. */
export interface Writer {
  write(entry: Entry): void;
  release(): void;
}

/** One conversation, held for writing. Entries are only ever added. */
export class Session {
  readonly id: string;
  readonly dir: string;
  readonly parentID: string | undefined;
  readonly #entries: Entry[];
  #writer: Writer | undefined;

  constructor({ header, entries }: Transcript, writer: Writer) {
    this.id = header.id;
    this.dir = header.dir;
    this.parentID = header.parentID;
    this.#entries = entries;
    this.#writer = writer;
  }

  get entries(): readonly Entry[] {
    return this.#entries;
  }

  get settings(): Settings {
    return settingsOf(this.#entries);
  }

  /** The entry is stored when this returns. It throws `output_failed` when it cannot be. */
  append(entry: Entry): void {
    if (!this.#writer) throw new Error(`Session ${this.id} was added to after it was closed.`);
    this.#writer.write(entry);
    this.#entries.push(entry);
  }

  close(): void {
    this.#writer?.release();
    this.#writer = undefined;
  }
}

/** The latest of each. */
export function settingsOf(entries: readonly Entry[]): Settings {
  const settings: Settings = {};
  for (const entry of entries) {
    if (entry.type !== 'settings') continue;
    for (const key of ['title', 'model', 'agent'] as const) if (entry[key] !== undefined) settings[key] = entry[key];
  }
  return settings;
}
