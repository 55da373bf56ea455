import type { MessagePart } from '../../project/types.ts';
import type { ReadOutput } from '../../tools/tool.ts';
import { unlessAborted } from '../../util/abort.ts';
import { newID } from '../../util/ids.ts';

/** A message that waits to join the conversation. */
export interface PendingMessage {
  id: string;
  parts: MessagePart[];
  /** Whether it is our own note or a background result, and not from the user. */
  synthetic?: boolean;
  /** Whether it is a background result that should wake an idle session. */
  wakesSession?: boolean | undefined;
  /** An idempotency key, stored with it. */
  key?: string | undefined;
  /** The slash command that `parts` were expanded from. */
  typed?: string | undefined;
  /** Whether the hooks have let it through. */
  isScreened?: boolean;
  /** Called once it is stored. */
  onInserted?: () => void;
}

/** A tool call that runs in the background. */
export interface BackgroundJob {
  callID: string;
  /** The command, or the child's task. */
  summary: string;
  /** Whether an answer waits for it. A server is not waited for, since it never ends. */
  awaited: boolean;
  /** Whether the model has given an answer while this ran, and was reminded of it. */
  reminded?: boolean;
  /** It outlives the prompt, so an answer neither waits for it nor stops it. */
  isDetached?: boolean;
}

/** A background call that this session can wait for or stop. */
export interface RunningJob extends BackgroundJob {
  /** Resolves once its result is in the inbox. */
  wait(signal: AbortSignal): Promise<void>;
  stop(): Promise<void>;
  /** Present for processes that a finished command left running, since nothing reports when they end. */
  isRunning?: () => Promise<boolean>;
  /** Present for a command, from its start until its output is closed. */
  readOutput?: ReadOutput | undefined;
}

/** Holds what reaches a session between its turns: the user's messages, our own notes, and the results of background work. */
export class Inbox {
  readonly messages: PendingMessage[] = [];
  /** The background work that this session can read, wait for or stop. */
  readonly jobs: Set<RunningJob> = new Set();
  #listener: (() => void) | undefined;
  #wake: () => void = () => {};

  put(message: PendingMessage): void {
    this.messages.push(message);
    this.#wake();
    this.#listener?.();
  }

  /** Calls `listener` after each later message has arrived. */
  listen(listener: () => void): void {
    this.#listener = listener;
  }

  /** Takes back the waiting messages that `unwanted` picks. */
  remove(unwanted: (message: PendingMessage) => boolean): void {
    this.messages.splice(0, Infinity, ...this.messages.filter((message) => !unwanted(message)));
  }

  /** Adds a message that is not from the user. */
  note(content: string | MessagePart[], wakesSession?: boolean): void {
    const parts: MessagePart[] = typeof content === 'string' ? [{ type: 'text', text: content }] : content;
    this.put({ id: newID('msg'), parts, synthetic: true, wakesSession });
  }

  /** Resolves when the next message arrives. */
  arrival(signal: AbortSignal): Promise<void> {
    return unlessAborted(signal, () => new Promise((resolve) => (this.#wake = resolve)));
  }
}
