import { isObject } from '../util/json.ts';

/** What is shown in place of a key. */
export const MASK = '[masked]';

/** Too short or too plain to mask without damaging ordinary text, such as `none` or a test database's `postgres`. */
const TOO_PLAIN = /^(.{0,7}|[a-z]{8,11})$/s;
/** Servers that need no key are given a placeholder made of these words, such as `lm-studio` or `sk-no-key-required`. */
const PLACEHOLDER_WORD =
  /^(sk|api|key|apikey|token|password|no|not|none|null|need|needed|required|used|unused|set|ignored?|empty|dummy|fake|test|mock|placeholder|example|default|any|anything|whatever|my|your|goes|here|change|me|changeme|lm|studio|lmstudio|ollama|llama|cpp|llamacpp|vllm|litellm|local|localhost|localai|ai|llm|server|model|value|abc|abc123|1234?|x+|0+|1+)$/i;
/** Such as `production`, `checkout-v2` or a bare URL: more often the name of something than a key. */
const ORDINARY = /^(([A-Z]?[a-z]{1,15}|[A-Z]{1,15})\d{0,2}([-_.:]|$))+$|^https?:\/\/[^@?]*$/;
const LIKELY_NAME = /key$|auth(?!or(?!iz))|token|secret|password|cookie|credential|signature/i;
const SURE_NAME = /((api|access|secret).?key|token|secret|password)$/i;

const isPlaceholder = (value: string): boolean =>
  TOO_PLAIN.test(value) || value.split(/[-_. ]+|(?<=[a-z])(?=[A-Z])/).every((word) => PLACEHOLDER_WORD.test(word));

/** Whether a variable or header of this name is likely to hold a key. */
export const isSecretName = (name: string): boolean => LIKELY_NAME.test(name);
/** Whether a value looks like an ordinary name, and not like a key. */
export const looksLikeAName = (value: string): boolean => ORDINARY.test(value);

/** The keys that one run holds. */
export class Secrets {
  /** Whether any text so far has held a key. */
  hasMasked = false;
  #values: string[] = [];
  readonly #withheld = new Set<string>();

  add(value: string | undefined): void {
    const secret = this.#take(value);
    if (secret) this.#withheld.add(secret);
  }

  /** A credential that child processes may have, such as GITHUB_TOKEN. It is masked but not withheld. */
  addShared(value: string): void {
    this.#take(value);
  }

  /** One of an MCP server's variables. It was meant for a child process, so a key in it is masked but not withheld. */
  addVariable(name: string, value: string): void {
    if ((looksLikeAName(value) ? SURE_NAME : LIKELY_NAME).test(name)) this.#take(value);
  }

  /** The keys that fit on one line, for a search that must know where they are. */
  get singleLineKeys(): string[] {
    return this.#values.filter((secret) => !/[\n\r\0]/.test(secret));
  }

  /** Whether the text holds a key that child processes must not get. */
  withholds(text: string): boolean {
    return [...this.#withheld].some((secret) => text.includes(secret));
  }

  mask(text: string): string {
    const masked = this.#values.reduce((rest, secret) => rest.replaceAll(secret, MASK), text);
    this.hasMasked ||= masked !== text;
    return masked;
  }

  /** Masks text that arrives in pieces, or that is only a part of a longer text. */
  stream(): StreamMasker {
    return new StreamMasker(
      () => this.#values,
      (text) => this.mask(text),
    );
  }

  /** Masks a part of a longer text, which may begin or end in the middle of a key. */
  maskPart(text: string): string {
    const masker = this.stream();
    return masker.push(text) + masker.end();
  }

  /** One line of well-formed JSON with no key in it, and the value that the line stands for. */
  serialize<T>(value: T): { value: T; json: string } {
    const plain = JSON.stringify(value);
    const masked = this.foundInJSON(plain) ? JSON.stringify(value, (_name, item) => this.#maskItem(item)) : plain;
    const json = RISKY.test(masked) ? masked.replace(ESCAPES, escapeRisky) : masked;
    return { value: json === plain ? value : (JSON.parse(json) as T), json };
  }

  foundInJSON(json: string): boolean {
    return this.#values.some((secret) => json.includes(JSON.stringify(secret).slice(1, -1)));
  }

  /** Masks a string, or the property names of an object. */
  #maskItem(item: unknown): unknown {
    if (typeof item === 'string') return this.mask(item);
    if (!isObject(item)) return item;
    return Object.fromEntries(Object.entries(item).map(([name, value]) => [this.mask(name), value]));
  }

  #take(value: string | undefined): string | undefined {
    // A header's value is `Bearer KEY`, but the key is what turns up alone.
    const secret = value?.trim().replace(/^(Bearer|Basic) +/i, '');
    if (!secret || isPlaceholder(secret)) return undefined;
    // A search shows a private key one line at a time.
    const lines = secret.includes('\n') ? (secret.match(/^[\w+/=]{32,}(?=\r?$)/gm) ?? []) : [];
    this.#values = [...new Set([...this.#values, secret, ...lines])].toSorted((a, b) => b.length - a.length);
    return secret;
  }
}

/** A shorter piece at the edge of a text is more often an ordinary word than the remains of a key. */
const MIN_PIECE_LENGTH = 8;

/** Holds back what may turn out to be part of a key, until the following text shows whether it is. */
export class StreamMasker {
  readonly #keys: () => readonly string[];
  readonly #mask: (text: string) => string;
  #held = '';
  #atStart = true;

  constructor(keys: () => readonly string[], mask: (text: string) => string) {
    this.#keys = keys;
    this.#mask = mask;
  }

  /** Takes the next piece, and returns the text that is now safe to show. */
  push(piece: string): string {
    const keys = this.#keys();
    const text = this.#held + piece;
    if (this.#atStart && keys.some((key) => key.includes(text))) {
      this.#held = text;
      return '';
    }
    let safe = text.length - longestStartAtEnd(text, keys);
    // The start of one key may overlap the end of a whole one, which must not be cut in two.
    for (let moved = safe < text.length; moved;) {
      const starts = keys.map((key) => ({ at: text.lastIndexOf(key, safe - 1), length: key.length }));
      const spanning = starts.find(({ at, length }) => at >= 0 && at < safe && at + length > safe);
      moved = spanning !== undefined;
      safe = spanning?.at ?? safe;
    }
    this.#held = text.slice(safe);
    return this.#release(text.slice(0, safe));
  }

  /** Returns what was held back. What is pushed afterwards is a new text. */
  end(): string {
    const text = this.#release(this.#held);
    [this.#held, this.#atStart] = ['', true];
    const length = longestStartAtEnd(text, this.#keys());
    return length < MIN_PIECE_LENGTH ? text : text.slice(0, -length) + MASK;
  }

  #release(text: string): string {
    const masked = this.#mask(text);
    if (!this.#atStart || text === '') return masked;
    this.#atStart = false;
    const length = longestEndAtStart(masked, this.#keys());
    return length < MIN_PIECE_LENGTH ? masked : MASK + masked.slice(length);
  }
}

/** How many characters at the end of the text are the start of a key, short of the whole key. */
function longestStartAtEnd(text: string, keys: readonly string[]): number {
  let longest = 0;
  for (const key of keys) {
    let at = text.indexOf(key[0]!, Math.max(0, text.length - key.length + 1));
    while (at >= 0 && !key.startsWith(text.slice(at))) at = text.indexOf(key[0]!, at + 1);
    if (at >= 0) longest = Math.max(longest, text.length - at);
  }
  return longest;
}

/** How many characters at the start of the text are the end of a key. */
function longestEndAtStart(text: string, keys: readonly string[]): number {
  let longest = 0;
  for (const key of keys) {
    let length = Math.min(key.length, text.length);
    while (length > longest && !text.startsWith(key.slice(-length))) length--;
    longest = Math.max(longest, length);
  }
  return longest;
}

// Some line readers also split at these characters, terminals obey C1 controls, CI runners obey `##[` anywhere in a
// line, and some JSON parsers refuse half of a surrogate pair.
const RISKY = /[\x7f-\x9f\u2028\u2029]|##(?:vso|teamcity)?\[|\\ud[89a-f]/;
const ESCAPES = /[\x7f-\x9f\u2028\u2029]|#(?=#(?:vso|teamcity)?\[)|\\ud[89a-f]..|\\\\/g;

function escapeRisky(match: string): string {
  if (match.length === 1) return `\\u${match.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return match === '\\\\' ? match : '\ufffd';
}
