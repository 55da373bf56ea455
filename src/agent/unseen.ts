// An image or a PDF that a model refuses must not end the work, nor every later run of its session.
import { Failure } from '../contract/failure.ts';
import type { Message, Session } from '../session/session.ts';

const STAND_IN = '[An image or a PDF is left out here, since the model refused the request that held it.]';

/** The files that one run no longer sends. They stay in the session, for a model that does take them. */
export class Unseen {
  readonly #session: Session;
  readonly #start: number;
  readonly #files = new Set<object>();

  constructor(session: Session) {
    this.#session = session;
    this.#start = session.entries.length;
  }

  /**
   * Whether there were files to blame for this error. What the user attached for this run is never left out: an answer
   * given without it would pass for a success.
   */
  blame(error: unknown, sent: Message[]): boolean {
    // An adapter that cannot send a file refuses it as invalid input.
    if (!(error instanceof Failure) || !['request_rejected', 'invalid_input'].includes(error.reason)) return false;
    const asked = this.#session.entries.slice(this.#start).filter((entry) => entry.type === 'message');
    const attached = new Set(filesIn(asked.flatMap((entry) => (entry.synthetic ? [] : entry.message))));
    const suspects = filesIn(sent).filter((file) => !attached.has(file));
    for (const file of suspects) this.#files.add(file);
    return suspects.length > 0;
  }

  leaveOut(history: Message[]): Message[] {
    if (this.#files.size === 0) return history;
    return history.map((message) =>
      message.role === 'user'
        ? {
            ...message,
            content: message.content.map((part) => (this.#files.has(part) ? { type: 'text', text: STAND_IN } : part)),
          }
        : message,
    );
  }
}

function filesIn(messages: Message[]): object[] {
  return messages.flatMap(({ role, content }) =>
    role === 'user' ? content.filter(({ type }) => type === 'file') : [],
  );
}
