/** Stand-ins such as `none`, `placeholder` or a test database's `postgres`. Masking them would damage ordinary text. */
const STAND_IN = /^(.{0,7}|[a-z]{8,11})$/s;

/** Whether a header, an option or a variable is taken for a credential. */
export function namesAKey(name: string): boolean {
  return /key$|auth(?!or(?!iz))|token|secret|password|cookie|credential|signature/i.test(name);
}

/** The keys that one run holds. */
export class Secrets {
  #values: string[] = [];
  readonly #withheld = new Set<string>();

  /** A key that is `shared` was meant for a child process, so it is masked but not withheld. */
  add(value: string | undefined, { shared = false } = {}): void {
    // A header's value is `Bearer KEY`, but the key is what turns up alone.
    const secret = value?.trim().replace(/^(Bearer|Basic) +/i, '');
    if (!secret || STAND_IN.test(secret)) return;
    if (!shared) this.#withheld.add(secret);
    this.#values = [...new Set(this.#values).add(secret)].toSorted((a, b) => b.length - a.length);
  }

  withholds(text: string): boolean {
    return [...this.#withheld].some((secret) => text.includes(secret));
  }

  mask(text: string): string {
    return this.#values.reduce((masked, secret) => masked.replaceAll(secret, '[masked]'), text);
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
}

// Some line readers also split at these characters, terminals obey C1 controls, CI runners obey `##[` anywhere in a
// line, and some JSON parsers refuse half of a surrogate pair.
const RISKY = /[\x7f-\x9f\u2028\u2029]|##(?:vso|teamcity)?\[|\\ud[89a-f]/;
const ESCAPES = /[\x7f-\x9f\u2028\u2029]|#(?=#(?:vso|teamcity)?\[)|\\ud[89a-f]..|\\\\/g;

function tame(match: string): string {
  if (match.length === 1) return `\\u${match.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return match === '\\\\' ? match : '\ufffd';
}
