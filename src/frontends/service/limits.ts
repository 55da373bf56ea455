import type { Env } from '../../util/env.ts';
import { Failure } from '../../protocol/failure.ts';
import { limitsOf, type Options, type RunLimits } from '../../options/spec.ts';
import type { Limits } from './request.ts';

/** Each limit of a request, with its name once parsed. */
const PARSED = {
  timeout: 'timeoutMs',
  idleTimeout: 'idleTimeoutMs',
  maxTurns: 'maxTurns',
  maxTotalTokens: 'maxTotalTokens',
  maxCost: 'maxCost',
  maxRetries: 'maxRetries',
  maxRepeats: 'maxRepeats',
} as const satisfies Record<keyof Limits, keyof RunLimits>;

const NAMES = Object.keys(PARSED) as (keyof Limits)[];

/** Everywhere but in `maxRetries`, 0 turns a limit off, and so asks for the most. */
function sizeOf(limits: RunLimits, name: keyof Limits): number {
  return limits[PARSED[name]] || (name === 'maxRetries' ? 0 : Infinity);
}

export function refuseHigher(asked: Limits, flags: Options, env: Env): void {
  const [own, theirs] = [limitsOf(flags, env), limitsOf({ ...flags, ...asked }, env)];
  const name = NAMES.find((limit) => sizeOf(theirs, limit) > sizeOf(own, limit));
  if (!name) return;
  const most = `${sizeOf(own, name)}${PARSED[name].endsWith('Ms') ? 'ms' : ''}`;
  throw new Failure('invalid_input', `${name} is ${asked[name]}, which is looser than this server's ${most}.`);
}

/** The lower of each limit. One that both leave off is left out. */
export function lowerLimits(asked: Limits, flags: Options, env: Env): Limits {
  const [own, theirs] = [limitsOf(flags, env), limitsOf({ ...flags, ...asked }, env)];
  const lower = NAMES.map((name) => [name, Math.min(sizeOf(own, name), sizeOf(theirs, name))]);
  return Object.fromEntries(lower.filter(([, size]) => size !== Infinity)) as Limits;
}
