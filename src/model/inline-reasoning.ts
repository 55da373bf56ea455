// A server with no parser for a model's reasoning sends it as the start of the answer, between tags such as <think>.
import type { LanguageModelV4Message, LanguageModelV4StreamPart as Part } from '@ai-sdk/provider';
import { listSystemParts, type ModelRequest } from './model.ts';
import type { ModelResponse, TextBlock } from './response.ts';

/** Each opening tag, with its closing one. */
const TAGS: [open: string, close: string][] = [
  ...['think', 'thinking', 'thought', 'reasoning', 'seed:think', 'mm:think'].map((name): [string, string] => [
    `<${name}>`,
    `</${name}>`,
  ]),
  ['[THINK]', '[/THINK]'],
  ['◁think▷', '◁/think▷'],
];
/** A prompt may ask for these as the format of the answer. */
const ORDINARY_TAG = /^<(thinking|thought|reasoning)>$/;
/** A closing tag that is not quoted in a sentence. */
const BARE_CLOSING_TAG = /(?<![ `'"(])<\/think>(?![`'"])\s*/;
/** No tag is looked for after this much white space. */
const MAX_HELD_CHARS = 64;
const BLOCK_ID = 'inline-reasoning';

/** Turns tagged text at the start of a stream into reasoning. A tag anywhere else is part of the answer. */
export class InlineReasoningSplitter {
  readonly #request: ModelRequest;
  #state: 'start' | 'reasoning' | 'after' | 'answer' = 'start';
  /** Text that may be the start of a tag. */
  #held = '';
  #closingTag = '';
  #textID = '';

  constructor(request: ModelRequest) {
    this.#request = request;
  }

  /** Takes the next part of a stream, and returns the parts to use in its place. */
  push(part: Part): Part[] {
    if (this.#state === 'answer') return [part];
    if (part.type === 'text-end' || part.type === 'finish') return [...this.flush(), part];
    // The block of text is opened by its first delta instead, so that it comes after the reasoning.
    if (part.type === 'text-start' && !part.providerMetadata) return [];
    if (part.type !== 'text-delta' || part.delta === '') return [part];
    this.#textID = part.id;
    this.#held += part.delta;
    const parts = this.#advance();
    return part.providerMetadata ? [...parts, { ...part, delta: '' }] : parts;
  }

  /** Returns what is still held back. */
  flush(): Part[] {
    const delta = this.#take();
    if (delta === '') return [];
    if (this.#state === 'reasoning') return [{ type: 'reasoning-delta', id: BLOCK_ID, delta }];
    return [{ type: 'text-delta', id: this.#textID, delta }];
  }

  #advance(): Part[] {
    if (this.#state === 'start') return this.#readStart();
    if (this.#state === 'reasoning') return this.#readReasoning();
    this.#held = this.#held.trimStart();
    if (this.#held !== '') this.#state = 'answer';
    return this.flush();
  }

  #readStart(): Part[] {
    const text = this.#held.trimStart();
    const [open, close] = TAGS.find(([tag]) => text.startsWith(tag)) ?? [];
    if (open && close && !(ORDINARY_TAG.test(open) && mentions(this.#request, open))) {
      [this.#state, this.#closingTag, this.#held] = ['reasoning', close, text.slice(open.length)];
      const providerMetadata = { truerun: { tags: [open, close] } };
      return [{ type: 'reasoning-start', id: BLOCK_ID, providerMetadata }, ...this.#advance()];
    }
    if (!open && this.#held.length < MAX_HELD_CHARS && TAGS.some(([tag]) => tag.startsWith(text))) return [];
    this.#state = 'answer';
    return this.flush();
  }

  #readReasoning(): Part[] {
    const end = this.#held.indexOf(this.#closingTag);
    const delta = this.#take(end === -1 ? Math.max(0, this.#held.length - this.#closingTag.length) : end);
    const parts: Part[] = [{ type: 'reasoning-delta', id: BLOCK_ID, delta }];
    if (end === -1) return parts;
    this.#take(this.#closingTag.length);
    this.#state = 'after';
    return [...parts, { type: 'reasoning-end', id: BLOCK_ID }, ...this.#advance()];
  }

  #take(length = this.#held.length): string {
    const taken = this.#held.slice(0, length);
    this.#held = this.#held.slice(length);
    return taken;
  }
}

/** Some templates put the opening tag in the prompt, so only the closing one shows that the answer began with reasoning. */
export function splitAtClosingTag({ parts }: ModelResponse, request: ModelRequest): void {
  const [first] = parts;
  if (first?.type !== 'text') return;
  const match = BARE_CLOSING_TAG.exec(first.text);
  const text = first.text.slice(0, match?.index);
  const isInCode = (): boolean => text.split('```').length % 2 === 0;
  if (!match || text.includes('<think>') || isInCode() || mentions(request, '</think>')) return;
  const providerMetadata = { truerun: { tags: ['', '</think>'] } };
  const reasoning: TextBlock = { type: 'reasoning', text, time: first.time, providerMetadata };
  first.text = first.text.slice(match.index + match[0].length);
  parts.unshift(reasoning);
}

/** Puts reasoning back between its tags, since that is where such a model and its server expect it. */
export function restoreInlineReasoning(message: LanguageModelV4Message): LanguageModelV4Message {
  if (message.role !== 'assistant' || !message.content.some((part) => part.providerOptions?.truerun)) return message;
  const content = message.content.map((part) => {
    const tags = part.providerOptions?.truerun?.tags as string[] | undefined;
    return tags && part.type === 'reasoning' ? ({ type: 'text', text: tags[0] + part.text + tags[1] } as const) : part;
  });
  return { ...message, content };
}

function mentions({ system, messages }: ModelRequest, tag: string): boolean {
  const given = messages.filter(({ role }) => role !== 'assistant');
  return JSON.stringify([listSystemParts(system), given]).includes(tag);
}
