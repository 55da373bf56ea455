import type { ContentBlock } from '@agentclientprotocol/sdk/experimental/v2/unstable';
import type { MessagePart } from '../../project/types.ts';
import { emptyPrompt } from '../../runner/request.ts';
import { newID } from '../../util/ids.ts';
import { partsOf } from './content.ts';
import type { Ending } from './ending.ts';

export interface PromptRequest {
  prompt: ContentBlock[];
  idempotencyKey?: string | null | undefined;
  _meta?: Record<string, unknown> | null | undefined;
}

/** One user's message, from its arrival to the end of the work that it is part of. */
export class Prompt {
  readonly id: string = newID('msg');
  readonly content: ContentBlock[];
  readonly key: string | undefined;
  readonly traceparent: string | undefined;
  /** When there is a command, these are what came with it. */
  readonly parts: MessagePart[];
  readonly command: { name: string; args: string; typed: string } | undefined;
  /** Resolves once it has joined the conversation, or to the ending that came first. */
  readonly refusal: Promise<Ending | undefined>;
  readonly ended: Promise<Ending>;
  #answer!: (refusal: Ending | undefined) => void;
  #end!: (ending: Ending) => void;

  /** Text that starts with a slash and names no command, such as a path, is only text. */
  constructor({ prompt, idempotencyKey, _meta }: PromptRequest, isCommand: (name: string) => boolean) {
    this.content = prompt;
    this.key = idempotencyKey ?? undefined;
    this.traceparent = typeof _meta?.traceparent === 'string' ? _meta.traceparent : undefined;
    this.parts = partsOf(prompt);
    const [first] = this.parts;
    if (!first) throw emptyPrompt();
    const typed = first.type === 'text' ? first.text.trim() : '';
    const name = /^\/(\S+)/.exec(typed)?.[1];
    if (name && isCommand(name)) {
      this.command = { name, args: typed.slice(name.length + 1).trim(), typed };
      this.parts.shift();
    }
    this.refusal = new Promise((resolve) => (this.#answer = resolve));
    this.ended = new Promise((resolve) => (this.#end = resolve));
  }

  accept(): void {
    this.#answer(undefined);
  }

  end(ending: Ending): void {
    this.#answer(ending);
    this.#end(ending);
  }
}
