// A user's prompt, and the queue in which prompts wait to join the conversation.
import type { ContentBlock } from '@agentclientprotocol/sdk/experimental/v2/unstable';
import type { TraceContext } from '../../core/trace-context.ts';
import type { Inbox } from '../../engines/native/inbox.ts';
import type { MessagePart } from '../../project/types.ts';
import { Failure } from '../../protocol/failure.ts';
import type { Conversation } from '../../runner/conversation.ts';
import { emptyPrompt } from '../../runner/request.ts';
import { createDeferred } from '../../util/deferred.ts';
import { newID } from '../../util/ids.ts';
import type { ClientChannel } from './channel.ts';
import { parseContentBlocks } from './content.ts';
import type { Ending } from './ending.ts';

export interface PromptRequest {
  prompt: ContentBlock[];
  idempotencyKey?: string | null | undefined;
  _meta?: Record<string, unknown> | null | undefined;
}

/** One user's message, from its arrival to the end of the work that it is part of. */
export class Prompt {
  readonly #refusal = createDeferred<Ending | undefined>();
  readonly #ended = createDeferred<Ending>();
  readonly id: string = newID('msg');
  readonly content: ContentBlock[];
  readonly key: string | undefined;
  readonly traceContext: TraceContext;
  /** The message's parts, without the slash command if it starts with one. */
  readonly parts: MessagePart[];
  readonly command: { name: string; args: string; typed: string } | undefined;
  /** Resolves to undefined once the prompt has joined the conversation, or to its ending if it ended before that. */
  readonly refusal: Promise<Ending | undefined> = this.#refusal.promise;
  readonly ended: Promise<Ending> = this.#ended.promise;

  /** Text that starts with a slash and names no command, such as a path, is only text. */
  constructor({ prompt, idempotencyKey, _meta }: PromptRequest, isCommand: (name: string) => boolean) {
    this.content = prompt;
    this.key = idempotencyKey ?? undefined;
    const readMeta = (name: string): string | undefined =>
      typeof _meta?.[name] === 'string' ? _meta[name] : undefined;
    this.traceContext = {
      traceparent: readMeta('traceparent'),
      tracestate: readMeta('tracestate'),
      baggage: readMeta('baggage'),
    };
    this.parts = parseContentBlocks(prompt);
    const [first] = this.parts;
    if (!first) throw emptyPrompt();
    const typed = first.type === 'text' ? first.text.trim() : '';
    const name = /^\/(\S+)/.exec(typed)?.[1];
    if (name && isCommand(name)) {
      this.command = { name, args: typed.slice(name.length + 1).trim(), typed };
      this.parts.shift();
    }
  }

  accept(): void {
    this.#refusal.resolve(undefined);
  }

  end(ending: Ending): void {
    this.#refusal.resolve(ending);
    this.#ended.resolve(ending);
  }
}

const MAX_WAITING = 1000;

/** The prompts of one session: those that wait to join the conversation, and those that joined the running work. */
export class PromptQueue {
  readonly waiting: Prompt[] = [];
  /** The ids of the messages that were inserted under an idempotency key. */
  readonly keys: Map<string, string> = new Map();
  readonly #inbox: Inbox;
  readonly #channel: ClientChannel;
  /** The prompts that have joined the running work, and end when it does. */
  readonly #inserted: Prompt[] = [];
  /** Whether plain prompts may join the running work. */
  #joinable = false;

  constructor({ inbox, session }: Conversation, channel: ClientChannel) {
    this.#inbox = inbox;
    this.#channel = channel;
    for (const entry of session.entries) if (entry.type === 'message' && entry.key) this.keys.set(entry.key, entry.id);
  }

  /** Whether a background call has returned a result for which no work has been started yet. */
  get hasBackgroundResults(): boolean {
    return this.#inbox.messages.some(({ wakesSession }) => wakesSession);
  }

  /** Keeps the background results from starting work. They stay in the inbox, for the next prompt to read. */
  deferBackgroundResults(): void {
    for (const message of this.#inbox.messages) message.wakesSession = false;
  }

  add(prompt: Prompt): void {
    if (this.waiting.length >= MAX_WAITING) {
      throw new Failure('invalid_input', `${MAX_WAITING} prompts are waiting already. Wait for them, or cancel.`);
    }
    this.waiting.push(prompt);
    if (this.#joinable) this.allowJoining();
  }

  /** Hands a prompt to the agent, which inserts it before its next model call. */
  post(prompt: Prompt, parts: MessagePart[] = prompt.parts): void {
    const { id, key, command } = prompt;
    this.#inbox.put({ id, parts, key, typed: command?.typed, onInserted: () => this.insert(prompt) });
  }

  /** Lets plain prompts join the running work: those that wait, and later ones. None overtakes a command. */
  allowJoining(): void {
    this.#joinable = true;
    const posted = new Set(this.#inbox.messages.map(({ id }) => id));
    for (const prompt of this.waiting) {
      if (prompt.command) return;
      if (!posted.has(prompt.id)) this.post(prompt);
    }
  }

  /** Makes later prompts wait until the running work has ended. */
  stopJoining(): void {
    this.#joinable = false;
  }

  /** Takes back what the agent has not inserted, so that it cannot slip into other work. */
  recall(): void {
    this.stopJoining();
    this.#inbox.remove(({ synthetic }) => !synthetic);
  }

  insert(prompt: Prompt): void {
    const { id, key, content } = prompt;
    this.waiting.splice(this.waiting.indexOf(prompt), 1);
    this.#inserted.push(prompt);
    if (key) this.keys.set(key, id);
    this.#channel.send({ sessionUpdate: 'user', messageId: id, content, replayed: false });
    prompt.accept();
  }

  /** Ends a prompt that is still waiting. It leaves no trace in the conversation. */
  drop(prompt: Prompt, ending: Ending): void {
    this.waiting.splice(this.waiting.indexOf(prompt), 1);
    this.#inbox.remove(({ id }) => id === prompt.id);
    prompt.end(ending);
  }

  /** Tells all the prompts that joined a piece of work how it ended. */
  settle(ending: Ending): void {
    for (const prompt of this.#inserted.splice(0)) prompt.end(ending);
  }
}
