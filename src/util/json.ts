import { orUndefined } from './errors.ts';

/** Undefined for text that is not JSON. */
export const tryParseJSON = (text: string): unknown => orUndefined(() => JSON.parse(text));

/** Neither null nor a list. */
export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}
