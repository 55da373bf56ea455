import type { MessagePart } from '../../project/types.ts';
import { unlessAborted } from '../../util/abort.ts';
import { newID } from '../../util/ids.ts';

/** A message that waits to join the conversation. */
export interface PendingMessage {
  id: string;
  parts: MessagePart[];
  /** Our own words or a background result, not the user's. */
  synthetic?: boolean;
  /** A background result that is worth waking an idle session for. */
  news?: boolean | undefined;
  /** An idempotency key, stored with it. */
  key?: string | undefined;
  /** The slash command that `parts` were expanded from. */
  typed?: string | undefined;
  /** Called once it is stored. */
  onInserted?: () => void;
}

export interface BackgroundJob {
  callID: string;
  /** The command, or the child's task. */
  summary: string;
  /** Whether an answer waits for it. A server is not waited for, since it never ends. */
  awaited: boolean;
  /** Whether the model has given an answer while this ran, and was reminded of it. */
  reminded?: boolean;
}

export interface RunningJob extends BackgroundJob {
  /** Resolves once its result is in the inbox. */
  wait(signal: AbortSignal): Promise<void>;
  stop(): Promise<void>;
  /** Present for what a finished command left running, which sends no word when it ends. */
  isRunning?: () => Promise<boolean>;
}

/** What reaches a session between its turns: the user's messages, our nudges, and the results of background work. */
export class Inbox {
  readonly messages: PendingMessage[] = [];
  /** Background work under this session's own span. */
  readonly jobs: Set<RunningJob> = new Set();
  onArrival: () => void = () => {};
  #wake: () => void = () => {};

  put(message: PendingMessage): void {
    this.messages.push(message);
    this.#wake();
    this.onArrival();
  }

  note(content: string | MessagePart[], news?: boolean): void {
    const parts: MessagePart[] = typeof content === 'string' ? [{ type: 'text', text: content }] : content;
    this.put({ id: newID('msg'), parts, synthetic: true, news });
  }

  arrival(signal: AbortSignal): Promise<void> {
    return unlessAborted(signal, () => new Promise((resolve) => (this.#wake = resolve)));
  }
}
