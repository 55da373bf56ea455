import type { MessagePart } from '../../project/types.ts';
// What a model refuses of its history must not end the work, nor every later run of its session.
import { Failure } from '../../protocol/failure.ts';
import { withoutReasoning } from '../../session/history.ts';
import type { Message, Session } from '../../session/session.ts';
import type { ToolResult } from '../../tools/tool.ts';

const STAND_IN =
  '[An image or a PDF is left out here, since the request could not hold it. Read it again if you need it.]';
/** Newer Claude models bind reasoning to all that came before it, which a summary or another flag changes. */
const STALE_REASONING =
  /bound to a different conversation|invalid .signature. in .thinking|encrypted content .*could not be/i;

/** The files and the reasoning that one run no longer sends. They stay in the session, for a model that takes them. */
export class OmittedContent {
  readonly #session: Session;
  readonly #start: number;
  /** Files, and messages whose reasoning is stale. */
  readonly #left = new Set<object>();

  constructor(session: Session) {
    this.#session = session;
    this.#start = session.entries.length;
  }

  /** Names what is to blame for this error, if anything is, and leaves that out from now on. */
  blame(error: unknown, sent: Message[]): string | undefined {
    if (!(error instanceof Failure)) return undefined;
    if (error.reason === 'context_limit') return this.#blameFiles(sent);
    // An adapter that cannot send a file refuses it as invalid input.
    if (!['request_rejected', 'invalid_input'].includes(error.reason)) return undefined;
    if (!STALE_REASONING.test(error.message)) return this.#blameFiles(sent);
    return this.#leave(
      sent.filter(({ role }) => role === 'assistant'),
      'its earlier reasoning',
    );
  }

  #blameFiles(sent: Message[]): string | undefined {
    return this.#leave(this.#optionalFiles(sent), 'images or PDFs');
  }

  /** What the user attached for this run is never left out: an answer given without it would pass for a success. */
  #optionalFiles(sent: Message[]): FilePart[] {
    const files = filesIn(sent);
    if (files.length === 0) return files;
    const asked = this.#session.entries.slice(this.#start).filter((entry) => entry.type === 'message');
    const attached = new Set(filesIn(asked.flatMap((entry) => (entry.synthetic ? [] : entry.message))));
    return files.filter((file) => !attached.has(file) && !this.#left.has(file));
  }

  /** Past the limit, the oldest files go until half of it is free, so that the cached history seldom changes. */
  #trimFiles(history: Message[]): void {
    const files = this.#optionalFiles(history);
    let used = files.reduce((sum, file) => sum + shareOfLimit(file), 0);
    if (used <= 1) return;
    const unread = new Set(filesIn(history.slice(history.findLastIndex(({ role }) => role === 'assistant'))));
    for (const file of files) {
      if (used <= 0.5 || unread.has(file)) break;
      this.#left.add(file);
      used -= shareOfLimit(file);
    }
  }

  leaveOut(history: Message[]): Message[] {
    this.#trimFiles(history);
    if (this.#left.size === 0) return history;
    return history.map((message): Message => {
      if (message.role !== 'user') return this.#left.has(message) ? withoutReasoning(message) : message;
      const content = message.content.map((part) =>
        this.#left.has(part) ? ({ type: 'text', text: STAND_IN } as const) : part,
      );
      return { ...message, content };
    });
  }

  #leave(suspects: object[], what: string): string | undefined {
    for (const suspect of suspects) this.#left.add(suspect);
    return suspects.length > 0 ? what : undefined;
  }
}

function filesIn(messages: Message[]): FilePart[] {
  return messages.flatMap(({ role, content }) =>
    role === 'user' ? content.filter((part) => part.type === 'file') : [],
  );
}

// The limit on the images and PDFs that tools add to one request. Providers refuse much more than this.

/** As base64. The largest PDF that a tool gives just fits. */
const MAX_CHARACTERS = 20_000_000;
const MAX_FILES = 100;

export type FilePart = Extract<MessagePart, { type: 'file' }>;

/** The share of a request's limit that one file takes, by its size or by its count. */
export function shareOfLimit({ data }: FilePart): number {
  const characters = data.type === 'data' ? data.data.length : 0;
  return Math.max(characters / MAX_CHARACTERS, 1 / (MAX_FILES + 0.5));
}

/** The files that the calls of one turn give, up to the limit. */
export class TurnAttachments {
  #used = 0;

  take(callID: string, media: NonNullable<ToolResult['media']>): MessagePart[] {
    return media.flatMap(({ mediaType, data }): MessagePart[] => {
      const file: FilePart = { type: 'file', mediaType, data: { type: 'data', data } };
      if (this.#used + shareOfLimit(file) > 1) {
        const text = `The file from call ${callID} is not shown, since this turn has read too many. Read it again in a later turn.`;
        return [{ type: 'text', text }];
      }
      this.#used += shareOfLimit(file);
      return [{ type: 'text', text: `From call ${callID}:` }, file];
    });
  }
}
