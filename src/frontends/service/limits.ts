import { duration } from '../../options/option-types.ts';
// A request may lower the server's limits, and never raise them.
import { OPTION_LIST, OPTIONS, parseSpec, type RunSpec } from '../../options/spec.ts';
import { Failure } from '../../protocol/failure.ts';
import type { RequestLimits } from './request.ts';

type LimitName = keyof RequestLimits;

const LIMIT_NAMES = OPTION_LIST.flatMap(([name, { http }]) => (http === 'limit' ? (name as LimitName) : []));

/** Everywhere but in `maxRetries`, 0 turns a limit off, and so asks for the most. */
function effectiveLimit(spec: RunSpec, name: LimitName): number {
  return spec[name] || (name === 'maxRetries' ? 0 : Infinity);
}

export function refuseHigher(asked: RequestLimits, server: RunSpec): void {
  const requested = parseSpec({ ...server, ...asked }, {});
  const name = LIMIT_NAMES.find((limit) => effectiveLimit(requested, limit) > effectiveLimit(server, limit));
  if (!name) return;
  const most = `${effectiveLimit(server, name)}${OPTIONS[name].type === duration ? 'ms' : ''}`;
  throw new Failure('invalid_input', `${name} is ${asked[name]}, which is looser than this server's ${most}.`);
}

/** The lower of each limit. One that both leave off is left out. */
export function lowerLimits(asked: RequestLimits, server: RunSpec): RequestLimits {
  const requested = parseSpec({ ...server, ...asked }, {});
  const lower = LIMIT_NAMES.map((name) => [
    name,
    Math.min(effectiveLimit(server, name), effectiveLimit(requested, name)),
  ]);
  return Object.fromEntries(lower.filter(([, size]) => size !== Infinity)) as RequestLimits;
}
