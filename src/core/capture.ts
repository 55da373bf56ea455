// The content that capture puts on a span. JSON is shortened as a value and never as text, so that a back end can parse it.
import { isObject } from '../util/json.ts';
import type { CONTENT_ATTRIBUTES } from './attributes.ts';
import type { InvocationFacts, SessionFacts } from './facts.ts';
import type { Secrets } from './secrets.ts';

export type ContentKind = keyof typeof CONTENT_ATTRIBUTES;

/** Captured content is cut here, so that no span outgrows what a collector accepts. */
const MAX_CAPTURED = 32_000;
const MAX_DEPTH = 100;
const MARK = '[truncated]';
/** However hard a value is shortened, these keep a message's role, ids and fields whole. */
const MIN_KEPT = { characters: 64, fields: 8, items: 1 };

/** Content as a span holds it, and whether it was shortened to fit. */
export interface FittedContent {
  text: string;
  isCut: boolean;
}

/** What a run or an agent was asked and what it answered, each as messages and as text. A run's result outranks its text. */
export function listExchange(
  facts: InvocationFacts | SessionFacts,
  hasFailed: boolean,
  secrets: Secrets,
): [ContentKind, unknown][] {
  const { prompts } = facts;
  const exchange: [ContentKind, unknown][] = [];
  if (prompts) {
    const texts = prompts.flatMap(({ parts }) => parts.flatMap(({ content }) => content ?? []));
    exchange.push(['input', prompts], ['inputText', texts.join('\n\n')]);
  }
  const result = facts.kind === 'invocation' && !hasFailed ? facts.output : undefined;
  const content = result === undefined ? facts.text : secrets.serialize(result).json;
  if (content) {
    const answer = {
      role: 'assistant',
      parts: [{ type: 'text', content }],
      finish_reason: hasFailed ? 'error' : 'stop',
    };
    exchange.push(['output', [answer]], ['outputText', content]);
  }
  return exchange;
}

/** The content with its keys masked, within the limit. A string stays plain text, and anything else becomes JSON. */
export function fitContent(kind: ContentKind, content: unknown, secrets: Secrets, limit = MAX_CAPTURED): FittedContent {
  if (typeof content === 'string') {
    const text = secrets.mask(content);
    return { text: cutText(text, limit), isCut: text.length > limit };
  }
  if (kind === 'input' && Array.isArray(content)) return keepNewest(content, secrets, limit);
  const { text = Array.isArray(content) ? '[]' : '{}', isCut } = fitJSON(content, secrets, limit);
  return { text, isCut };
}

/** Keeps whole messages from the newest back, and then as much of the next as there is room for. */
function keepNewest(messages: unknown[], secrets: Secrets, limit: number): FittedContent {
  const kept: string[] = [];
  let isCut = false;
  // Each message takes one more character, for a comma or the closing bracket.
  let room = limit - 1;
  for (let at = messages.length - 1; at >= 0 && !isCut; at--) {
    const fitted = fitJSON(messages[at], secrets, room - 1);
    isCut = fitted.isCut;
    if (fitted.text === undefined) break;
    kept.push(fitted.text);
    room -= fitted.text.length + 1;
  }
  return { text: `[${kept.toReversed().join()}]`, isCut };
}

/** Shortens the longest strings and lists no more than it must. There is no text if even the shortest form is too long. */
function fitJSON(content: unknown, secrets: Secrets, limit: number): { text?: string; isCut: boolean } {
  // Keys are masked before anything is cut, since half of a key would not be recognised.
  const { value, json } = secrets.serialize(content);
  if (json.length <= limit) return { text: json, isCut: false };
  let text: string | undefined;
  for (let low = 0, high = limit; low <= high;) {
    const length = (low + high) >> 1;
    const shortened = secrets.serialize(shorten(value, length)).json;
    if (shortened.length > limit) high = length - 1;
    else [text, low] = [shortened, length + 1];
  }
  return { text, isCut: true };
}

/** A copy in which no string, list or object is longer than `length`. */
function shorten(value: unknown, length: number, depth = 0): unknown {
  if (depth > MAX_DEPTH) return MARK;
  if (typeof value === 'string') return cutText(value, Math.max(length, MIN_KEPT.characters));
  if (Array.isArray(value))
    return value.slice(0, Math.max(length, MIN_KEPT.items)).map((item) => shorten(item, length, depth + 1));
  if (!isObject(value)) return value;
  const fields = Object.entries(value).slice(0, Math.max(length, MIN_KEPT.fields));
  return Object.fromEntries(fields.map(([name, item]) => [shorten(name, length), shorten(item, length, depth + 1)]));
}

function cutText(text: string, length: number): string {
  return text.length > length ? text.slice(0, length - MARK.length).toWellFormed() + MARK : text;
}
