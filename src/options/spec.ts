// Every option of a run, declared once. The flags, the library's options and the service's request all come from here.
import type { LanguageModelV2, LanguageModelV3, LanguageModelV4 } from '@ai-sdk/provider';
import { z } from 'zod';
import type { Scope } from '../core/scope.ts';
import { Failure } from '../protocol/failure.ts';
import type { Env } from '../util/env.ts';
import { orUndefined } from '../util/errors.ts';
import { isObject } from '../util/json.ts';
import { isOn } from './config/variables.ts';
import { labelList } from './labels.ts';
import * as types from './option-types.ts';

const MAX_REQUEST_SCHEMA_LENGTH = 128 * 1024;
const MAX_REQUEST_RULES = 100;
const MAX_REQUEST_COMMAND_LENGTH = 16 * 1024;

/** PROVIDER/MODEL, or a model object of the AI SDK. */
export type ModelChoice = string | LanguageModelV4 | LanguageModelV3 | LanguageModelV2;

/** Who does the work: our own agent, or a wrapped program. */
export type AgentCommand = 'run' | 'wrap';

export interface OptionDeclaration {
  type: types.OptionType<never, unknown>;
  /** Its heading in `--help`. Without one it has no flag. */
  group?: 'Model' | 'Agent' | 'Permissions' | 'Checks' | 'Limits' | 'Output' | 'Input' | 'Review' | 'Session';
  /** The flag's one-letter form. The long form is the option's name in kebab case. */
  short?: string;
  /** What `--help` calls its value. */
  value?: string;
  help: string;
  /** It describes one job, so `acp`, `serve` and `worker` have no such flag. */
  perJob?: true;
  /** It applies only to our own agent, or only to a wrapped program. The other command refuses it. */
  only?: AgentCommand;
  default?: unknown;
  /** Gives the value when the option is left out. */
  fromEnv?: (env: Env) => unknown;
  /** A request to the service may set it. It may set a `limit` only as high as the server's own. */
  http?: 'field' | 'limit';
}

const model = types.plainType<ModelChoice>(
  'single',
  'PROVIDER/MODEL or an AI SDK language model',
  (value) => typeof value === 'string' || 'doStream' in Object(value),
  () => types.jsonName().describe('One that the server offers'),
);

const message = types.plainType<string | readonly string[]>(
  'single',
  'a string',
  (value) => typeof value === 'string' || types.isStringList(value),
  z.string,
);

const jsonSchema = types.plainType<string | object>(
  'single',
  "a JSON Schema or its file's name",
  (value) => typeof value === 'string' || isObject(value),
  () =>
    z.looseObject({ type: z.literal('object') }).refine(
      // What nests too deep to be written out again is refused with what is too long.
      (schema) => orUndefined(() => JSON.stringify(schema).length <= MAX_REQUEST_SCHEMA_LENGTH) ?? false,
      `must be under ${MAX_REQUEST_SCHEMA_LENGTH} characters`,
    ),
);

const rules: typeof types.list = { ...types.list, json: () => z.array(types.jsonName()).max(MAX_REQUEST_RULES) };

/** An empty command exits 0, so an unset shell variable would otherwise make a check that always passes. */
const commands = types.plainType<readonly string[]>(
  'repeated',
  'a list of commands, none of them empty',
  (value) => types.isStringList(value) && (value as string[]).every((line) => line.trim() && !line.includes('\0')),
  () => z.array(z.string().max(MAX_REQUEST_COMMAND_LENGTH)).max(MAX_REQUEST_RULES),
);

function idleTimeoutFromEnv(env: Env): number | undefined {
  const name = 'TRUERUN_MODEL_STREAM_IDLE_TIMEOUT_MS';
  return env[name] ? types.integer(0).parse(env[name], name) : undefined;
}

function sandboxFromEnv({ TRUERUN_SANDBOX: value }: Env): string | undefined {
  return value ? types.oneOf('on', 'off').parse(value as 'on', 'TRUERUN_SANDBOX') : undefined;
}

const { boolean, commaList, dollars, duration, integer, list, string } = types;

// One row for each option is easier to scan than the formatter's eight lines.
// prettier-ignore
export const OPTIONS = {
  message: { type: message, default: '', http: 'field', only: 'run', help: "the task, or a command's arguments" },

  model: { type: model, group: 'Model', short: 'm', value: 'provider/model', http: 'field', only: 'run', help: 'else TRUERUN_MODEL, else config' },
  fallbackModel: { type: list, group: 'Model', value: 'p/m', default: [], only: 'run', help: 'takes over when retries or quota run out' },
  variant: { type: string, group: 'Model', value: 'effort', only: 'run', help: 'reasoning effort: none ... max' },

  agent: { type: string, group: 'Agent', value: 'name', http: 'field', only: 'run', help: 'build (default), plan, or your own' },
  appendSystemPrompt: { type: list, group: 'Agent', value: 'text', default: [], only: 'run', help: 'more instructions' },
  skill: { type: commaList, group: 'Agent', value: 'name', only: 'run', help: 'offer only these skills' },
  finalTool: { type: list, group: 'Agent', value: 'name', default: [], only: 'wrap', help: 'a call to it is the result, and needs no answer' },
  config: { type: string, group: 'Agent', value: 'file', fromEnv: (env) => env.TRUERUN_CONFIG || undefined, help: 'a JSONC config file' },
  isolated: { type: boolean, group: 'Agent', default: false, fromEnv: (env) => isOn(env.TRUERUN_DISABLE_PROJECT_CONFIG), only: 'run', help: "ignore the workspace's instructions and skills" },
  save: { type: boolean, group: 'Agent', default: true, help: 'store no session' },

  allow: { type: rules, group: 'Permissions', value: 'rule', default: [], help: "such as bash, or 'bash:npm test *'" },
  deny: { type: rules, group: 'Permissions', value: 'rule', default: [], http: 'field', help: 'such as edit; beats --allow' },
  sandbox: { type: types.oneOf('on', 'off'), group: 'Permissions', value: 'on|off', fromEnv: sandboxFromEnv, help: 'confine commands; on by default' },
  tools: { type: commaList, group: 'Permissions', value: 'a,b', only: 'run', help: 'offer only these tools' },
  trustWorkspace: { type: boolean, group: 'Permissions', default: false, only: 'run', help: "use the workspace's hooks, allow rules and MCP" },
  requireTool: { type: list, group: 'Permissions', value: 'name', default: [], http: 'field', help: 'fail unless it succeeded' },
  failOnDenial: { type: boolean, group: 'Permissions', default: false, http: 'field', only: 'run', help: 'fail if a call was refused' },

  check: { type: commands, group: 'Checks', value: 'command', default: [], perJob: true, http: 'field', help: 'must exit 0 on the final files' },
  checkRounds: { type: integer(0), group: 'Checks', value: 'n', default: 3, perJob: true, http: 'field', help: 'how often a failure goes back to the agent' },
  checkFirst: { type: boolean, group: 'Checks', default: false, perJob: true, http: 'field', help: 'check before the agent too; a pass ends the run' },
  checkTimeout: { type: duration, group: 'Checks', value: 'duration', default: '10m', perJob: true, help: 'for one check' },
  unprotect: { type: list, group: 'Checks', value: 'glob', default: [], perJob: true, http: 'field', help: 'let the agent change these tests or scripts' },
  requireChange: { type: boolean, group: 'Checks', default: false, perJob: true, http: 'field', help: 'fail if no file was changed' },
  patch: { type: string, group: 'Checks', value: 'file', perJob: true, help: "write the agent's changes here, for git apply" },
  checkout: { type: string, group: 'Checks', value: 'ref', perJob: true, help: 'work in a private checkout of this commit' },
  setup: { type: commands, group: 'Checks', value: 'command', default: [], perJob: true, http: 'field', help: "runs before the agent, such as 'npm ci'" },

  timeout: { type: duration, group: 'Limits', value: 'duration', default: 0, http: 'limit', help: 'for the whole run, such as 10m' },
  maxTurns: { type: integer(1), group: 'Limits', value: 'n', http: 'limit', help: 'children included' },
  maxTotalTokens: { type: integer(1), group: 'Limits', value: 'n', http: 'limit', help: 'children included' },
  maxCost: { type: dollars, group: 'Limits', value: 'usd', http: 'limit', help: 'children included' },
  maxRetries: { type: integer(0), group: 'Limits', value: 'n', default: 6, http: 'limit', help: 'per model call' },
  idleTimeout: { type: duration, group: 'Limits', value: 'duration', default: '5m', fromEnv: idleTimeoutFromEnv, http: 'limit', help: 'per model call' },
  maxRepeats: { type: integer(0), group: 'Limits', value: 'n', default: 8, http: 'limit', help: 'of the same calls and results' },

  thinking: { type: boolean, group: 'Output', default: false, help: 'show reasoning' },
  deltas: { type: boolean, group: 'Output', default: false, help: 'add text_delta events' },
  events: { type: string, group: 'Output', value: 'file', perJob: true, help: 'also write the events here' },
  label: { type: labelList, group: 'Output', value: 'key=value', default: [], perJob: true, help: 'tag the events and the trace' },
  outputSchema: { type: jsonSchema, group: 'Output', value: 'file', perJob: true, http: 'field', only: 'run', help: 'require a result that fits this JSON Schema' },
  outputSchemaRetries: { type: integer(0, 10), group: 'Output', value: 'n', default: 2, perJob: true, http: 'field', only: 'run', help: 'corrections allowed' },
  outputResult: { type: string, group: 'Output', value: 'file', perJob: true, only: 'run', help: 'write the result here, on success only' },

  dir: { type: string, group: 'Input', value: 'path', perJob: true, http: 'field', help: 'the workspace' },
  file: { type: list, group: 'Input', short: 'f', value: 'path', default: [], perJob: true, only: 'run', help: 'attach text, an image, a PDF or a folder' },
  command: { type: string, group: 'Input', value: 'name', perJob: true, http: 'field', only: 'run', help: 'run a template, such as review' },

  sarif: { type: string, group: 'Review', value: 'file', perJob: true, only: 'run', help: 'write the findings here, as SARIF' },
  failOn: { type: types.oneOf('error', 'warning', 'note'), group: 'Review', value: 'level', perJob: true, only: 'run', help: 'fail on an error, a warning or a note' },
  baseInstructions: { type: boolean, group: 'Review', default: false, perJob: true, only: 'run', help: 'take AGENTS.md from the base, not the change' },

  continue: { type: boolean, group: 'Session', short: 'c', default: false, perJob: true, only: 'run', help: "continue the workspace's last session" },
  session: { type: string, group: 'Session', short: 's', value: 'id', perJob: true, only: 'run', help: 'continue that session' },
  sessionId: { type: string, group: 'Session', value: 'id', perJob: true, http: 'field', only: 'run', help: 'continue it, or create it under this name' },
  fork: { type: boolean, group: 'Session', default: false, perJob: true, only: 'run', help: 'continue a copy' },
  title: { type: string, group: 'Session', value: 'text', perJob: true, http: 'field', only: 'run', help: 'name the session' },
} satisfies Record<string, OptionDeclaration>;

type Options = typeof OPTIONS;
export type OptionName = keyof Options;

/** The options as a front end gives them. */
export type RunInput = { -readonly [Name in OptionName]?: Parameters<Options[Name]['type']['parse']>[0] };

/** The options of one run: checked, with their defaults, and frozen. Durations are in milliseconds. */
export type RunSpec = {
  readonly [Name in OptionName]:
    | ReturnType<Options[Name]['type']['parse']>
    | (Options[Name] extends { default: unknown } ? never : undefined);
};

/** The options that a request to the service sets in this way. */
export type HttpOption<Way extends OptionDeclaration['http']> = {
  [Name in OptionName]: Options[Name] extends { http: Way } ? Name : never;
}[OptionName];

/** The options that only this command takes. */
export type OnlyFor<Command extends AgentCommand> = {
  [Name in OptionName]: Options[Name] extends { only: Command } ? Name : never;
}[OptionName];

export const OPTION_LIST = Object.entries(OPTIONS) as [OptionName, OptionDeclaration][];

/** `maxTurns` becomes `--max-turns`. */
export function flagName(name: string): string {
  return `--${name.replace(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`)}`;
}

/** How the messages of this scope's run name an option: as the request's field in the service, and otherwise as a flag. */
export function spellOption({ root }: Scope, name: OptionName): string {
  return root.facts.command === 'serve' ? name : flagName(name);
}

/** Throws `invalid_input` for an option that was given to the command which cannot apply it. */
export function refuseInapplicable(
  input: RunInput,
  command: AgentCommand,
  spell: (name: string) => string = String,
): void {
  const [name] = OPTION_LIST.find(([each, { only = command }]) => only !== command && input[each] !== undefined) ?? [];
  if (name === undefined) return;
  const problem =
    command === 'wrap'
      ? "applies only to truerun's own agent. Leave it out, or give the program its own option for that"
      : 'applies only to a wrapped program. Leave it out';
  throw new Failure('invalid_input', `${spell(name)} ${problem}.`);
}

/** Throws `invalid_input` for a bad value, naming the option as `spell` does. A spec is itself valid input. */
export function parseSpec(input: RunInput, env: Env, spell: (name: string) => string = String): RunSpec {
  const entries = OPTION_LIST.map(([name, { type, fromEnv, default: fallback }]) => {
    // A variable that turns a switch on holds even against an explicit `false`, since each one restricts a run.
    const given = type.flag === 'switch' && fromEnv?.(env) ? true : input[name];
    const value = given === undefined ? (fromEnv?.(env) ?? fallback) : given;
    return [name, value === undefined ? undefined : type.parse(value as never, spell(name))];
  });
  const spec = Object.freeze(Object.fromEntries(entries)) as RunSpec;
  // An unset shell variable must not drop the config's rules in silence.
  if (spec.config === '')
    throw new Failure('invalid_input', `${spell('config')} is empty. Name a file, or leave it out.`);
  checkReviewOptions(spec, spell);
  return spec;
}

/** Checks one option's value, as `parseSpec` does. */
export function parseOption<Name extends keyof RunSpec>(name: Name, value: RunInput[Name]): RunSpec[Name] {
  return OPTIONS[name].type.parse(value as never, name) as RunSpec[Name];
}

function checkReviewOptions(spec: RunSpec, spell: (name: string) => string): void {
  const [given] = (['sarif', 'failOn', 'baseInstructions'] as const).filter((name) => (spec[name] ?? false) !== false);
  if (!given) return;
  const refuse = (problem: string): Failure => new Failure('invalid_input', problem);
  if (spec.command !== 'review') throw refuse(`${spell(given)} works only with ${spell('command')} review.`);
  if (spec.sarif === '') throw refuse(`${spell('sarif')} is empty. Name a file, or leave it out.`);
  if (given !== 'baseInstructions' && spec.outputSchema !== undefined) {
    throw refuse(`${spell(given)} has its own schema for findings. Leave out ${spell('outputSchema')}.`);
  }
}
