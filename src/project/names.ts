/** Returns the name, or throws if it is not plain enough for flags, rules, span names and prompts. */
export function checkName(name: unknown): string {
  if (typeof name === 'string' && /^[\p{L}\p{N}_][\p{L}\p{M}\p{N}_.: -]{0,127}$/u.test(name)) return name;
  throw new Error('its name must be up to 128 letters, digits, spaces and _ . : - characters');
}

/** Indexes items by name, in an order that no locale or file system changes. */
export function indexByName<T extends { name: string }>(items: Iterable<T>): Map<string, T> {
  return new Map([...items].sort((a, b) => (a.name < b.name ? -1 : 1)).map((item) => [item.name, item]));
}
