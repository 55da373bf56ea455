import type { Inbox } from '../../engines/native/inbox.ts';
import type { MessagePart } from '../../project/types.ts';
import { Failure } from '../../protocol/failure.ts';
import type { Conversation } from '../../runner/conversation.ts';
import type { Channel } from './channel.ts';
import type { Ending } from './ending.ts';
import type { Prompt } from './prompt.ts';

const MAX_WAITING = 1000;

/** The prompts of one session: those that wait for their place in the conversation, and those that have it. */
export class Queue {
  readonly waiting: Prompt[] = [];
  /** The ids of the messages that were inserted under an idempotency key. */
  readonly keys: Map<string, string> = new Map();
  readonly #inbox: Inbox;
  readonly #channel: Channel;
  /** These wait for the end of the running work. */
  readonly #inserted: Prompt[] = [];
  /** Whether plain prompts may join the running work. */
  #open = false;

  constructor({ inbox, session }: Conversation, channel: Channel) {
    this.#inbox = inbox;
    this.#channel = channel;
    for (const entry of session.entries) if (entry.type === 'message' && entry.key) this.keys.set(entry.key, entry.id);
  }

  /** Whether background work has a result that nothing has yet been started for. */
  get hasNews(): boolean {
    return this.#inbox.messages.some(({ news }) => news);
  }

  /** The results stay, for the next prompt to read. */
  quieten(): void {
    for (const letter of this.#inbox.messages) letter.news = false;
  }

  add(prompt: Prompt): void {
    if (this.waiting.length >= MAX_WAITING) {
      throw new Failure('invalid_input', `${MAX_WAITING} prompts are waiting already. Wait for them, or cancel.`);
    }
    this.waiting.push(prompt);
    if (this.#open) this.open();
  }

  /** Hands a prompt to the agent, which inserts it before its next model call. */
  post(prompt: Prompt, parts: MessagePart[] = prompt.parts): void {
    const { id, key, command } = prompt;
    this.#inbox.put({ id, parts, key, typed: command?.typed, onInserted: () => this.insert(prompt) });
  }

  /** Posts the plain prompts that wait, now and as they come. None overtakes a command. */
  open(): void {
    this.#open = true;
    const posted = new Set(this.#inbox.messages.map(({ id }) => id));
    for (const prompt of this.waiting) {
      if (prompt.command) return;
      if (!posted.has(prompt.id)) this.post(prompt);
    }
  }

  /** Later prompts wait for work of their own. */
  shut(): void {
    this.#open = false;
  }

  /** Takes back what the agent has not inserted, so that it cannot slip into other work. */
  recall(): void {
    this.shut();
    this.#unpost(({ synthetic }) => !synthetic);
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
    this.#unpost(({ id }) => id === prompt.id);
    prompt.end(ending);
  }

  /** Tells all the prompts that joined a piece of work how it ended. */
  settle(ending: Ending): void {
    for (const prompt of this.#inserted.splice(0)) prompt.end(ending);
  }

  #unpost(unwanted: (letter: Inbox['messages'][0]) => boolean): void {
    const { messages: letters } = this.#inbox;
    letters.splice(0, Infinity, ...letters.filter((letter) => !unwanted(letter)));
  }
}
