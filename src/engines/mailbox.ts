import { newID } from '../util/ids.ts';

/** A message that a user sent to a running job. */
export interface UserText {
  id: string;
  text: string;
}

/** Holds the messages that a user sends to a job while it runs, until its agent has read them. */
export class Mailbox {
  /** Oldest first. An engine deletes each one that it has given to its model. */
  readonly unread: Set<UserText> = new Set();
  #listener: ((message: UserText) => void) | undefined;

  put(text: string): void {
    const message = { id: newID('msg'), text };
    this.unread.add(message);
    this.#listener?.(message);
  }

  /** Passes on each message that has come, and each later one as it comes. */
  listen(listener: (message: UserText) => void): void {
    this.#listener = listener;
    for (const message of this.unread) listener(message);
  }
}
