// The limits of a run: a server's defaults, and how a request, a tenant and a worker each lower them.
import { stringifyDuration } from '../../../options/duration.ts';
import { duration } from '../../../options/option-types.ts';
import { OPTION_LIST, OPTIONS, parseOption, parseSpec, type RunSpec } from '../../../options/spec.ts';
import { Failure } from '../../../protocol/failure.ts';
import type { RequestLimits } from './request.ts';

/** For each run, on a server that has no `--timeout`. */
export const DEFAULT_TIMEOUT = '1h';
/** US dollars for each run, on a server that has no `--max-cost`. Unlike that flag, it lets a model have no price. */
export const DEFAULT_MAX_COST = 100;

type LimitName = keyof RequestLimits;

const LIMIT_NAMES = OPTION_LIST.flatMap(([name, { http }]) => (http === 'limit' ? (name as LimitName) : []));

/** Everywhere but in `maxRetries`, 0 turns a limit off, and so asks for the most. */
function effectiveLimit(spec: Partial<RunSpec>, name: LimitName): number {
  return spec[name] || (name === 'maxRetries' ? 0 : Infinity);
}

/** Throws if the request asks for a looser limit than the server has. */
export function refuseHigherLimits(asked: RequestLimits, server: RunSpec): void {
  const requested = parseSpec({ ...server, ...asked }, {});
  const name = LIMIT_NAMES.find((limit) => effectiveLimit(requested, limit) > effectiveLimit(server, limit));
  if (!name) return;
  const size = effectiveLimit(server, name);
  const most = OPTIONS[name].type === duration ? stringifyDuration(size) : size;
  throw new Failure(
    'invalid_input',
    `${name} is ${asked[name]}, which is looser than the ${most} that this server allows you.`,
  );
}

/** The lower of each limit. One that both leave off is left out. */
export function lowerLimits(asked: RequestLimits, server: RunSpec): RequestLimits {
  const lower = LIMIT_NAMES.map((name) => {
    const requested = asked[name] === undefined ? server : { [name]: parseOption(name, asked[name]) };
    return [name, Math.min(effectiveLimit(server, name), effectiveLimit(requested, name))];
  });
  return Object.fromEntries(lower.filter(([, size]) => size !== Infinity)) as RequestLimits;
}
