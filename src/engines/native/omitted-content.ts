// Leaves out the parts of a history that a model refuses, so that they end neither this run nor later runs of the session.
import { matchesErrorKind } from '../../model/errors.ts';
import type { MessagePart } from '../../project/types.ts';
import { Failure } from '../../protocol/failure.ts';
import { withoutReasoning } from '../../session/history.ts';
import type { Message, Session } from '../../session/session.ts';
import type { ToolResult } from '../../tools/tool.ts';

const FILE_PLACEHOLDER =
  '[An image or a PDF is left out here, since the request could not hold it. Read it again if you need it.]';

/** The files and the reasoning that one run no longer sends. They stay in the session, for a model that takes them. */
export class OmittedContent {
  readonly #session: Session;
  readonly #start: number;
  /** Files, and messages whose reasoning is stale. */
  readonly #omitted = new Set<object>();

  constructor(session: Session) {
    this.#session = session;
    this.#start = session.entries.length;
  }

  /** If files or reasoning may have caused this error, leaves them out from now on and returns a phrase that names them. */
  omitRejected(error: unknown, sent: Message[]): string | undefined {
    if (!(error instanceof Failure)) return undefined;
    if (error.reason === 'context_limit') return this.#omitFiles(sent);
    // An adapter that cannot send a file refuses it as invalid input.
    if (!['request_rejected', 'invalid_input'].includes(error.reason)) return undefined;
    if (!matchesErrorKind(error.message, 'staleReasoning')) return this.#omitFiles(sent);
    return this.#omit(
      sent.filter(({ role }) => role === 'assistant'),
      'its earlier reasoning',
    );
  }

  #omitFiles(sent: Message[]): string | undefined {
    return this.#omit(this.#optionalFiles(sent), 'images or PDFs');
  }

  /** What the user attached for this run is never left out, since an answer given without it would look like a success. */
  #optionalFiles(sent: Message[]): FilePart[] {
    const files = listFiles(sent);
    if (files.length === 0) return files;
    const asked = this.#session.entries.slice(this.#start).filter((entry) => entry.type === 'message');
    const attached = new Set(listFiles(asked.flatMap((entry) => (entry.synthetic ? [] : entry.message))));
    return files.filter((file) => !attached.has(file) && !this.#omitted.has(file));
  }

  /** Past the limit, the oldest files go until half of it is free, so that the cached history seldom changes. */
  #trimFiles(history: Message[]): void {
    const files = this.#optionalFiles(history);
    let used = files.reduce((sum, file) => sum + shareOfLimit(file), 0);
    if (used <= 1) return;
    const unread = new Set(listFiles(history.slice(history.findLastIndex(({ role }) => role === 'assistant'))));
    for (const file of files) {
      if (used <= 0.5 || unread.has(file)) break;
      this.#omitted.add(file);
      used -= shareOfLimit(file);
    }
  }

  /** The history as it should be sent. */
  apply(history: Message[]): Message[] {
    this.#trimFiles(history);
    if (this.#omitted.size === 0) return history;
    return history.map((message): Message => {
      if (message.role !== 'user') return this.#omitted.has(message) ? withoutReasoning(message) : message;
      const content = message.content.map((part) =>
        this.#omitted.has(part) ? ({ type: 'text', text: FILE_PLACEHOLDER } as const) : part,
      );
      return { ...message, content };
    });
  }

  #omit(items: object[], what: string): string | undefined {
    for (const item of items) this.#omitted.add(item);
    return items.length > 0 ? what : undefined;
  }
}

function listFiles(messages: Message[]): FilePart[] {
  return messages.flatMap(({ role, content }) =>
    role === 'user' ? content.filter((part) => part.type === 'file') : [],
  );
}

// The limit on the images and PDFs that tools add to one request. Providers refuse much more than this.

/** This counts base64 characters. The largest PDF that a tool returns just fits. */
const MAX_CHARACTERS = 20_000_000;
const MAX_FILES = 100;

/** An image or a PDF in a message. */
export type FilePart = Extract<MessagePart, { type: 'file' }>;

/** The share of a request's limit that one file takes, by its size or by its count. */
function shareOfLimit({ data }: FilePart): number {
  const characters = data.type === 'data' ? data.data.length : 0;
  return Math.max(characters / MAX_CHARACTERS, 1 / (MAX_FILES + 0.5));
}

/** Collects the files that the tool calls of one turn return, up to the limit. */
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
