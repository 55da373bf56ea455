/** Shorter values are placeholders such as `none`, and masking them would damage ordinary text. */
const SHORTEST = 8;

/** The keys that one run holds. */
export class Secrets {
  #values: string[] = [];

  add(value: string | undefined): void {
    // A header's value is `Bearer KEY`, but the key is what turns up alone.
    const secret = value?.trim().replace(/^(Bearer|Basic) +/i, '');
    if (!secret || secret.length < SHORTEST || this.#values.includes(secret)) return;
    this.#values = [...this.#values, secret].toSorted((a, b) => b.length - a.length);
  }

  foundIn(text: string): boolean {
    return this.#values.some((secret) => text.includes(secret));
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
