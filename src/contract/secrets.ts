export const MASK = '[masked]';

/** Stand-ins such as `none`, `placeholder` or a test database's `postgres`. Masking them would damage ordinary text. */
const STAND_IN = /^(.{0,7}|[a-z]{8,11})$/s;
/** Such as `production`, `checkout-v2` or a bare URL: more often the name of something than a key. */
const ORDINARY = /^(([A-Z]?[a-z]{1,15}|[A-Z]{1,15})\d{0,2}([-_.:]|$))+$|^https?:\/\/[^@?]*$/;
const LIKELY_NAME = /key$|auth(?!or(?!iz))|token|secret|password|cookie|credential|signature/i;
const SURE_NAME = /((api|access|secret).?key|token|secret|password)$/i;

export const namesAKey = (name: string): boolean => LIKELY_NAME.test(name);
export const isOrdinary = (value: string): boolean => ORDINARY.test(value);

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

  /** One of an MCP server's variables. It was meant for a child process, so a key in it is masked but not withheld. */
  addVariable(name: string, value: string): void {
    if ((isOrdinary(value) ? SURE_NAME : LIKELY_NAME).test(name)) this.#take(value);
  }

  withholds(text: string): boolean {
    return [...this.#withheld].some((secret) => text.includes(secret));
  }

  mask(text: string): string {
    const masked = this.#values.reduce((rest, secret) => rest.replaceAll(secret, MASK), text);
    this.hasMasked ||= masked !== text;
    return masked;
  }

  /** One line of well-formed JSON with no key in it, and the value that the line stands for. */
  serialize<T>(value: T): { value: T; json: string } {
    const plain = JSON.stringify(value);
    const leaks = this.#values.some((secret) => plain.includes(JSON.stringify(secret).slice(1, -1)));
    const masked = leaks
      ? JSON.stringify(value, (_key, item: unknown) => (typeof item === 'string' ? this.mask(item) : item))
      : plain;
    const json = RISKY.test(masked) ? masked.replace(ESCAPES, tame) : masked;
    return { value: json === plain ? value : (JSON.parse(json) as T), json };
  }

  #take(value: string | undefined): string | undefined {
    // A header's value is `Bearer KEY`, but the key is what turns up alone.
    const secret = value?.trim().replace(/^(Bearer|Basic) +/i, '');
    if (!secret || STAND_IN.test(secret)) return undefined;
    this.#values = [...new Set(this.#values).add(secret)].toSorted((a, b) => b.length - a.length);
    return secret;
  }
}

// Some line readers also split at these characters, terminals obey C1 controls, CI runners obey `##[` anywhere in a
// line, and some JSON parsers refuse half of a surrogate pair.
const RISKY = /[\x7f-\x9f\u2028\u2029]|##(?:vso|teamcity)?\[|\\ud[89a-f]/;
const ESCAPES = /[\x7f-\x9f\u2028\u2029]|#(?=#(?:vso|teamcity)?\[)|\\ud[89a-f]..|\\\\/g;

function tame(match: string): string {
  if (match.length === 1) return `\\u${match.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return match === '\\\\' ? match : '\ufffd';
}
