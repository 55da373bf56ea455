/**
 * A name that sorts by time, such as `ses_mfx3k2a1…`. It is not a secret, and `Math.random` spares every run the
 * cost of loading node:crypto.
 */
export function newID(prefix: string): string {
  const random = (): string => Math.random().toString(36).slice(2, 10).padEnd(8, '0');
  return `${prefix}_${Date.now().toString(36)}${random()}${random()}`;
}
