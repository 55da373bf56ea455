import ms from 'ms';
import { Failure } from '../protocol/failure.ts';

/** `setTimeout` fires at once when asked to wait longer. */
const MAX_DURATION_MS = 2 ** 31 - 1;
const MAX_AGE_MS = 100 * 366 * 86_400_000;
const UNITS = Object.entries({ h: 3_600_000, m: 60_000, s: 1000 });

/** Writes a duration as a user would give it, in the largest unit that keeps it exact: `1h`, `90m`, `1500ms`. */
export function stringifyDuration(duration: number): string {
  const [unit, size] = UNITS.find(([, each]) => duration % each === 0) ?? ['ms', 1];
  return `${duration / size}${unit}`;
}

/** Milliseconds from `500ms`, `90s`, `10m`, `1h` or `0`. A number is milliseconds already. `isTimer` is false if nothing waits for it. */
export function parseDuration(value: string | number, name: string, { isTimer = true } = {}): number {
  const refusal = (problem: string): Failure => new Failure('invalid_input', `${name} ${problem}.`);
  const text = String(value).trim();
  if (typeof value === 'string' && Number(text) > 0) throw refusal(`needs a unit: write ${text}s or ${text}ms`);
  const duration = typeof value === 'number' ? value : ms((text || 'empty') as ms.StringValue);
  if (!(duration >= 0)) throw refusal('must be a duration such as 500ms, 90s, 10m or 1h');
  if (isTimer && duration > MAX_DURATION_MS) throw refusal('is too long: keep it to 24 days or less');
  if (duration > MAX_AGE_MS) throw refusal('is too long: keep it to 100 years or less');
  // Rounding down could give 0, which turns a limit off.
  return duration > 0 ? Math.max(1, Math.round(duration)) : 0;
}
