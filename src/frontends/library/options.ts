import type { PermissionRequest } from '../../engines/native/context.ts';
import { joinLabels } from '../../options/labels.ts';
import { OPTIONS, parseSpec, type RunInput, type RunSpec } from '../../options/spec.ts';
import { Failure } from '../../protocol/failure.ts';
import type { FrontendOptions } from '../../runner/setup.ts';
import type { Env } from '../../util/env.ts';
import { isObject } from '../../util/json.ts';
import type { ExtraTool } from './tools.ts';

/** The command line's options in camel case, and a few that only a program can give. */
export interface RunOptions extends RunInput {
  message?: string;
  /** Cancels the run. */
  signal?: AbortSignal;
  /** In place of `process.env`: keys, config, and what child processes get. */
  env?: Env;
  /** The parent span, when the host has no active one. By default it is `env.TRACEPARENT`. */
  traceparent?: string;
  /** Labels as an object. They are added to those in `label`. */
  labels?: Record<string, string>;
  extraTools?: Record<string, ExtraTool>;
  /** Answers the rules that say `ask`, which otherwise refuse. Only `true` and `'always'` allow. */
  onPermission?: (request: PermissionRequest) => boolean | 'always' | Promise<boolean | 'always'>;
}

/** What each of the library's own options must be. */
const OWN_OPTIONS: Record<
  Exclude<keyof RunOptions, keyof RunInput>,
  [wanted: string, fits: (value: unknown) => boolean]
> = {
  signal: ['an AbortSignal', (value) => value instanceof AbortSignal],
  env: ['an object', isObject],
  traceparent: ['a string', (value) => typeof value === 'string'],
  labels: ['an object', isObject],
  extraTools: ['an object', isObject],
  onPermission: ['a function', (value) => typeof value === 'function'],
};

/** Callers without types get a refusal too: a misspelt `deny` or limit must not pass in silence. */
export async function parseRunOptions(options: RunOptions, env: Env): Promise<[RunSpec, FrontendOptions]> {
  for (const [name, value] of Object.entries(options)) {
    if (Object.hasOwn(OPTIONS, name)) continue;
    if (!Object.hasOwn(OWN_OPTIONS, name))
      throw new Failure('invalid_input', `run() has no option "${name}". Check its spelling.`);
    const [wanted, fits] = OWN_OPTIONS[name as keyof typeof OWN_OPTIONS];
    if (value !== undefined && !fits(value)) throw new Failure('invalid_input', `${name} must be ${wanted}.`);
  }
  const spec = parseSpec({ ...options, label: joinLabels(options.label, options.labels) }, env);
  const { onPermission } = options;
  const extraTools = options.extraTools && (await (await import('./tools.ts')).convertExtraTools(options.extraTools));
  const ask: FrontendOptions['ask'] =
    onPermission &&
    (async (request) => {
      // A callback that throws has not said yes.
      const answer: unknown = await Promise.resolve(request)
        .then(onPermission)
        .catch(() => false);
      return answer === 'always' ? answer : answer === true ? 'once' : 'reject';
    });
  return [spec, { env, extraTools, ask }];
}
