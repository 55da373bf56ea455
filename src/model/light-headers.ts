// The first use of the global `Headers` loads the whole of Node's own fetch, which takes a third of a short run.

/**
 * The build injects this as `Headers` into the AI SDK's utilities and the OpenRouter adapter, which use it to merge a
 * request's headers. All other code keeps the global one. It does not validate, since `node:http` does when it sends.
 */
export class LightHeaders {
  readonly #values = new Map<string, string>();

  /** A real `Headers` must pass too: Bedrock's request signer hands one to the utilities. */
  static [Symbol.hasInstance](value: unknown): boolean {
    return Object.prototype.toString.call(value) === '[object Headers]';
  }

  constructor(init: Iterable<[string, string]> | Record<string, string> = {}) {
    for (const [name, value] of Symbol.iterator in init ? init : Object.entries(init)) this.append(name, value);
  }

  get [Symbol.toStringTag](): string {
    return 'Headers';
  }

  get(name: string): string | null {
    return this.#values.get(name.toLowerCase()) ?? null;
  }

  has(name: string): boolean {
    return this.#values.has(name.toLowerCase());
  }

  set(name: string, value: unknown): void {
    this.#values.set(name.toLowerCase(), String(value).trim());
  }

  append(name: string, value: unknown): void {
    const earlier = this.get(name);
    const added = String(value).trim();
    this.#values.set(name.toLowerCase(), earlier === null ? added : `${earlier}, ${added}`);
  }

  delete(name: string): void {
    this.#values.delete(name.toLowerCase());
  }

  forEach(visit: (value: string, name: string) => void): void {
    for (const [name, value] of this.#values) visit(value, name);
  }

  entries(): IterableIterator<[string, string]> {
    return this.#values.entries();
  }

  [Symbol.iterator](): IterableIterator<[string, string]> {
    return this.entries();
  }
}
