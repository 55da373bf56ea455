// The flags of the commands. A run's own come from the table in options/spec.ts, and stay text until `parseSpec`.
import { type Command, InvalidArgumentError, Option } from 'commander';
import { flagName, OPTION_LIST, type OptionDeclaration } from '../../options/spec.ts';

const collectRepeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];
const collectCommaSeparated = (value: string, earlier: string[] = []): string[] => [
  ...earlier,
  ...(value.match(/[^,\s]+/g) ?? []),
];

/** The parser would keep the last of two values in silence. The same value twice has one clear meaning. */
export function refuseSecondValues(command: Command): void {
  for (const option of command.options) {
    if (!option.required || option.parseArg === collectRepeated || option.parseArg === collectCommaSeparated) continue;
    let first: string | undefined;
    command.on(`option:${option.name()}`, (value: string) => {
      // The values are not shown, since that of --queue may hold a password.
      if ((first ??= value) !== value)
        command.error(`${option.long} takes one value, but was given two. Leave one out.`);
    });
  }
}

export const formatOption = (what: string): Option =>
  new Option('--format <format>', what).choices(['default', 'json']);

/**
 * Adds the flags of the run options that `wanted` picks. Those that only the other kind of agent takes are left out of
 * the help, but `run` and `wrap` still parse them, so that their refusal can say why.
 */
function addOptionFlags(command: Command, wanted: (option: OptionDeclaration) => boolean): Command {
  const kind = command.name() === 'wrap' ? 'wrap' : 'run';
  for (const [name, option] of OPTION_LIST) {
    const applies = (option.only ?? kind) === kind;
    if (!option.group || !wanted(option) || (!applies && command.name() !== kind)) continue;
    command.addOption(createFlag(name, option).helpGroup(`${option.group}:`).hideHelp(!applies));
  }
  return command;
}

function createFlag(name: string, { type, short, value, help, default: fallback }: OptionDeclaration): Option {
  const long = fallback === true ? flagName(name).replace('--', '--no-') : flagName(name);
  const shown = type.flag === 'single' && fallback ? `${help} (${fallback as string})` : help;
  const flag = new Option(`${short ? `-${short}, ` : ''}${long}${value ? ` <${value}>` : ''}`, shown);
  if (type.flag === 'repeated') flag.argParser(collectRepeated);
  if (type.flag === 'commas') flag.argParser(collectCommaSeparated);
  return flag;
}

/** What `run`, `acp`, `serve` and `worker` have in common. */
export function addAgentFlags(command: Command): Command {
  return addOptionFlags(command, ({ perJob }) => !perJob)
    .optionsGroup('Output:')
    .option('--print-logs', 'write logs to stderr')
    .option('--log-level <level>', 'DEBUG, INFO (default), WARN or ERROR', parseLogLevel);
}

/** The flags of `run` and `wrap`. */
export function addRunFlags(command: Command): Command {
  addAgentFlags(command).addOption(formatOption('json is NDJSON events'));
  return addOptionFlags(command, ({ perJob }) => !!perJob)
    .optionsGroup('Input:')
    .option(
      '--no-stdin',
      command.name() === 'wrap' ? 'give the program no stdin' : 'never read stdin (a lone - waits for it)',
    );
}

/** The flags that change what `doctor` checks. */
export function addDoctorFlags(command: Command): Command {
  const wanted = OPTION_LIST.filter(([name]) => ['model', 'agent', 'dir', 'config', 'sandbox'].includes(name));
  return addOptionFlags(command, (option) => wanted.some(([, each]) => each === option));
}

/** The flags of a run that decide which MCP servers it has. */
export function addMcpFlags(command: Command): Command {
  const wanted = OPTION_LIST.filter(([name]) => ['dir', 'config', 'trustWorkspace'].includes(name));
  return addOptionFlags(command, (option) => wanted.some(([, each]) => each === option));
}

/** What `serve` and `worker` have in common. */
export function addServiceFlags(command: Command): Command {
  const queue = new Option('--queue <url>', 'Valkey or Redis, shared with workers').env('TRUERUN_QUEUE');
  return addAgentFlags(command)
    .optionsGroup('Service:')
    .option('--dir <root>', 'runs work here or beneath it')
    .option('--offer-model <p/m>', 'a request may name this one too', collectRepeated)
    .option('--concurrency <n>', 'runs at a time', '16')
    .option('--retention <duration>', 'how long a finished run is kept', '7d')
    .option('--approval-timeout <duration>', 'a call that nobody approves by then is refused', '15m')
    .option('--drain <duration>', 'how long runs get to end after SIGTERM', '10m')
    .addOption(queue.makeOptionMandatory(command.name() === 'worker'))
    .option('--lease <duration>', 'a worker that is silent this long loses its runs', '30s');
}

function parseLogLevel(value: string): string {
  if (/^(debug|info|warn|error)$/i.test(value)) return value.toLowerCase();
  throw new InvalidArgumentError('Use DEBUG, INFO, WARN or ERROR.');
}
