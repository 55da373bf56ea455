import { Readable, Writable } from 'node:stream';
import type { PermissionRequest } from '../../engines/native/context.ts';
import type { WrappedProgram } from '../../engines/wrapped/engine.ts';
import { joinLabels } from '../../options/labels.ts';
import { isStringList } from '../../options/option-types.ts';
import {
  type AgentCommand,
  type OnlyFor,
  OPTIONS,
  parseSpec,
  refuseInapplicable,
  type RunInput,
  type RunSpec,
} from '../../options/spec.ts';
import { Failure } from '../../protocol/failure.ts';
import type { FrontendOptions } from '../../runner/setup.ts';
import type { Env } from '../../util/env.ts';
import { isObject } from '../../util/json.ts';
import type { ExtraTool } from './tools.ts';

/** What `run()` and `wrap()` take besides the command line's options. */
export interface LibraryOptions {
  /** Cancels the run. */
  signal?: AbortSignal;
  /** In place of `process.env`: keys, config, and what child processes get. */
  env?: Env;
  /** The parent span, when the host has no active one. By default it is `env.TRACEPARENT`. */
  traceparent?: string;
  /** Labels as an object. They are added to those in `label`. */
  labels?: Record<string, string>;
}

/** The command line's options in camel case, and a few that only a program can give. */
export interface RunOptions extends Omit<RunInput, OnlyFor<'wrap'>>, LibraryOptions {
  message?: string;
  extraTools?: Record<string, ExtraTool>;
  /** Answers the rules that say `ask`, which otherwise refuse. Only `true` and `'always'` allow. */
  onPermission?: (request: PermissionRequest) => boolean | 'always' | Promise<boolean | 'always'>;
}

/** The options of `truerun wrap` in camel case, with the program and where its input and output go. */
export interface WrapOptions extends Omit<RunInput, OnlyFor<'run'>>, LibraryOptions {
  /** The program and its arguments. No shell reads them. */
  command: readonly string[];
  /** By default the program has no stdin. */
  stdin?: Readable;
  /** By default the program's output is discarded. A stream that is given is not ended. */
  stdout?: Writable;
  stderr?: Writable;
}

/** What each option must be. */
type Requirements<Name extends string = string> = Record<Name, [wanted: string, fits: (value: unknown) => boolean]>;

const LIBRARY_OPTIONS: Requirements<keyof LibraryOptions> = {
  signal: ['an AbortSignal', (value) => value instanceof AbortSignal],
  env: ['an object', isObject],
  traceparent: ['a string', (value) => typeof value === 'string'],
  labels: ['an object', isObject],
};

const OWN_OPTIONS: Record<AgentCommand, Requirements> = {
  run: {
    ...LIBRARY_OPTIONS,
    extraTools: ['an object', isObject],
    onPermission: ['a function', (value) => typeof value === 'function'],
  },
  wrap: {
    ...LIBRARY_OPTIONS,
    command: ["a list of strings, such as ['claude', '-p', 'Fix the test']", isStringList],
    stdin: ['a readable stream', (value) => value instanceof Readable],
    stdout: ['a writable stream', (value) => value instanceof Writable],
    stderr: ['a writable stream', (value) => value instanceof Writable],
  },
};

/** Callers without types get a refusal too: a misspelt `deny` or limit must not pass in silence. */
function parseOptions(command: AgentCommand, options: RunOptions | WrapOptions, env: Env): RunSpec {
  if (typeof options !== 'object' || options === null) {
    throw new Failure('invalid_input', `${command}() takes an object of options. See docs/library.md.`);
  }
  const own = OWN_OPTIONS[command];
  const input: Record<string, unknown> = {};
  for (const [name, value] of Object.entries(options)) {
    if (Object.hasOwn(own, name)) {
      const [wanted, fits] = own[name]!;
      if (value !== undefined && !fits(value)) throw new Failure('invalid_input', `${name} must be ${wanted}.`);
    } else if (Object.hasOwn(OPTIONS, name)) input[name] = value;
    else throw new Failure('invalid_input', `${command}() has no option "${name}". Check its spelling.`);
  }
  refuseInapplicable(input, command);
  return parseSpec({ ...input, label: joinLabels(options.label, options.labels) }, env);
}

export function parseWrapOptions(options: WrapOptions, env: Env): [RunSpec, WrappedProgram] {
  const spec = parseOptions('wrap', options, env);
  const { command, stdin, stdout, stderr } = options;
  return [spec, { command: isStringList(command) ? [...command] : [], stdio: { stdin, stdout, stderr } }];
}

export async function parseRunOptions(options: RunOptions, env: Env): Promise<[RunSpec, FrontendOptions]> {
  const spec = parseOptions('run', options, env);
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
