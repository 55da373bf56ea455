// The options of the commands. Their values stay text here: the runner checks them, for every front end alike.
import { type Command, InvalidArgumentError, Option } from 'commander';

const each = (value: string, earlier: string[] = []): string[] => [...earlier, value];
const commas = (value: string, earlier: string[] = []): string[] => [...earlier, ...(value.match(/[^,\s]+/g) ?? [])];

/** The parser would keep the last of two values in silence. The same value twice has one clear meaning. */
export function refuseSecondValues(command: Command): void {
  for (const option of command.options) {
    if (!option.required || option.parseArg === each || option.parseArg === commas) continue;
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

/** What `run`, `acp`, `serve` and `worker` have in common. */
export function agentFlags(command: Command): Command {
  return command
    .optionsGroup('Model:')
    .option('-m, --model <provider/model>', 'else TRUERUN_MODEL, else config')
    .option('--fallback-model <p/m>', 'takes over when retries or quota run out', each)
    .option('--variant <effort>', 'reasoning effort: none ... max')
    .optionsGroup('Agent:')
    .option('--agent <name>', 'build (default), plan, or your own')
    .option('--append-system-prompt <text>', 'more instructions', each)
    .option('--skill <name>', 'offer only these skills', commas)
    .option('--config <file>', 'a JSONC config file')
    .option('--isolated', "ignore the workspace's instructions and skills")
    .option('--no-save', 'store no session')
    .optionsGroup('Permissions:')
    .option('--allow <rule>', "such as bash, or 'bash:npm test *'", each)
    .option('--deny <rule>', 'such as edit; beats --allow', each)
    .option('--tools <a,b>', 'offer only these tools', commas)
    .option('--require-tool <name>', 'fail unless it succeeded', each)
    .option('--fail-on-denial', 'fail if a call was refused')
    .optionsGroup('Limits:')
    .option('--timeout <duration>', 'for the whole run, such as 10m')
    .option('--max-turns <n>', 'children included')
    .option('--max-total-tokens <n>', 'children included')
    .option('--max-cost <usd>', 'children included')
    .option('--max-retries <n>', 'per model call (6)')
    .option('--idle-timeout <duration>', 'per model call (5m)')
    .option('--max-repeats <n>', 'of the same calls and results (8)')
    .optionsGroup('Output:')
    .option('--thinking', 'show reasoning')
    .option('--deltas', 'add text_delta events')
    .option('--print-logs', 'write logs to stderr')
    .option('--log-level <level>', 'DEBUG, INFO (default), WARN or ERROR', logLevel);
}

export function runFlags(command: Command): Command {
  return agentFlags(command)
    .addOption(formatOption('json is NDJSON events'))
    .option('--events <file>', 'also write the events here')
    .option('--output-schema <file>', 'require a result that fits this JSON Schema')
    .option('--output-schema-retries <n>', 'corrections allowed (2)')
    .option('--output-result <file>', 'write the result here, on success only')
    .optionsGroup('Input:')
    .option('--dir <path>', 'the workspace')
    .option('-f, --file <path>', 'attach text, an image, a PDF or a folder', each)
    .option('--command <name>', 'run a template, such as review')
    .option('--no-stdin', 'never read stdin (a lone - waits for it)')
    .optionsGroup('Session:')
    .option('-c, --continue', "continue the workspace's last session")
    .option('-s, --session <id>', 'continue that session')
    .option('--session-id <id>', 'continue it, or create it under this name')
    .option('--fork', 'continue a copy')
    .option('--title <text>', 'name the session');
}

/** What `serve` and `worker` have in common. */
export function serviceFlags(command: Command): Command {
  const queue = new Option('--queue <url>', 'Valkey or Redis, shared with workers').env('TRUERUN_QUEUE');
  return agentFlags(command)
    .optionsGroup('Service:')
    .option('--dir <root>', 'runs work here or beneath it')
    .option('--offer-model <p/m>', 'a request may name this one too', each)
    .option('--concurrency <n>', 'runs at a time', '16')
    .option('--retention <duration>', 'how long a finished run is kept', '7d')
    .option('--drain <duration>', 'how long runs get to end after SIGTERM', '20s')
    .addOption(queue.makeOptionMandatory(command.name() === 'worker'))
    .option('--lease <duration>', 'a worker that is silent this long loses its runs', '30s');
}

function logLevel(value: string): string {
  if (/^(debug|info|warn|error)$/i.test(value)) return value.toLowerCase();
  throw new InvalidArgumentError('Use DEBUG, INFO, WARN or ERROR.');
}
