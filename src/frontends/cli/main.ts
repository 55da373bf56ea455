import { Argument, Command, CommanderError } from 'commander';
import { integer } from '../../options/option-types.ts';
import type { RunInput } from '../../options/spec.ts';
import { Failure } from '../../protocol/failure.ts';
import { exitCodeFor, reasons } from '../../protocol/reasons.ts';
import type { StreamSource } from '../../trace/read.ts';
import { printable } from '../../util/text.ts';
import { version } from '../../util/version.ts';
import type { AcpFlags } from './acp.ts';
import { findNonUtf8 } from './arguments.ts';
import {
  addAgentFlags,
  addDoctorFlags,
  addMcpFlags,
  addRunFlags,
  addServiceFlags,
  formatOption,
  refuseSecondValues,
} from './flags.ts';
import type { McpFlags } from './mcp.ts';
import type { ReportFlags } from './report.ts';
import { runCommand, type RunFlags } from './run.ts';
import type { ServiceFlags } from './serve.ts';
import { exit, stderr, stdout } from './stdio.ts';

const EXAMPLES = `
Examples:
  truerun run -m script/demo "Look around"       (needs no key)
  truerun run -m anthropic/claude-sonnet-5-5 --allow 'bash:npm test *' "Fix the tests"
  truerun wrap --max-cost 2 -- claude -p "Fix the tests"
  git diff | truerun run --format json "Review this"

Exit codes: 0 completed, 1 failed, 2 bad input, 3 no valid result, 4 a limit,
75 worth running again, 130 and 143 stopped by a signal.`;

/** Prose such as "- fix this" is no flag. A NUL, which no argument can hold, hides its dash from the parser. */
const hideProse = (argument: string): string => (/^-(?!-[\w-]+=)\S*\s/.test(argument) ? `\0${argument}` : argument);

function unhideProse<T>(value: T): T {
  if (typeof value === 'string') return value.replace(/^\0/, '') as T;
  return Array.isArray(value) ? (value.map(unhideProse) as T) : value;
}

const toStreamSource = (file: string): StreamSource => (file === '-' ? process.stdin : file);

async function print({ text, exitCode }: { text: string; exitCode: number }): Promise<never> {
  stdout().write(text);
  await stdout().settled();
  return exit(exitCode || (stdout().failure ? reasons.output_failed.exit! : 0));
}

/** `first` is the first argument, which is usually the name of a command. */
function program(first = ''): Command {
  // Declaring the flags of an agent takes a millisecond each time, so the commands that were not named go without.
  const withFlags = (add: (command: Command) => Command, command: Command): Command =>
    /^\w/.test(first) && first !== command.name() ? command : add(command);
  const truerun = new Command('truerun')
    .description('Runs a model agent with nobody watching, and tells the truth about how the run ended.')
    .version(version)
    .enablePositionalOptions()
    .helpCommand(false)
    .exitOverride()
    .configureOutput({
      writeOut: (text) => stdout().write(text),
      writeErr: (text) => stderr().write(text),
      outputError: () => {},
    })
    .addHelpText('afterAll', ({ command }) => (['truerun', 'run', 'wrap'].includes(command.name()) ? EXAMPLES : ''));

  withFlags(addRunFlags, truerun.command('run').description('run an agent on a task').argument('[message...]')).action(
    (words: string[], flags: RunFlags) =>
      runCommand(
        'run',
        unhideProse(words),
        Object.fromEntries(Object.entries(flags).map(([name, value]) => [name, unhideProse(value)])),
      ),
  );

  withFlags(
    addRunFlags,
    truerun.command('wrap').description('run another agent, such as claude or codex, and judge its run'),
  )
    .usage('[options] -- <command...>')
    .argument('[command...]')
    .action((words: string[], flags: RunFlags, wrap: Command) => {
      // Without the dashes, a flag that both programs have would go to the wrong one.
      const isSeparated = words.length === 0 || process.argv.at(-words.length - 1) === '--';
      if (!isSeparated) wrap.error('The command must come after --');
      return runCommand('wrap', words, flags);
    });

  withFlags(
    addAgentFlags,
    truerun.command('acp').description('serve an editor over the Agent Client Protocol, on stdio'),
  )
    .option('--events <file>', "write every prompt's events here")
    .action(async (flags: AcpFlags) => (await import('./acp.ts')).acpCommand(flags));

  const service = (name: 'serve' | 'worker', description: string): Command =>
    withFlags(addServiceFlags, truerun.command(name).description(description)).action(async (flags: ServiceFlags) =>
      (await import('./serve.ts')).serviceCommand(name, flags),
    );
  service('serve', 'take runs over HTTP')
    .option('--host <address>', 'to listen on', '127.0.0.1')
    .option('--port <n>', '0 picks a free one', '4747')
    .option('--max-queued <n>', 'runs that may wait', '10000');
  service('worker', "do the runs of a server's --queue")
    .option('--host <address>', 'to listen on, with --port', '127.0.0.1')
    .option('--port <n>', 'serve /healthz, /readyz and /metrics here');

  truerun
    .command('sessions')
    .description('list, show or delete stored sessions')
    .addArgument(new Argument('[action]').choices(['list', 'show', 'delete']).default('list'))
    .argument('[id]')
    .option('--dir <path>', "list only this workspace's")
    .option('--limit <n>', 'list at most this many', (value) => integer(0).parse(value, '--limit'))
    .addOption(formatOption('json is one object a line').default('default'))
    .action(async (action: 'list', id: string | undefined, flags: { format: 'json' }) => {
      const { sessionsCommand } = await import('./sessions.ts');
      await print({ text: sessionsCommand(action, id, flags, process.env), exitCode: 0 });
    });

  const mcp = truerun
    .command('mcp')
    .description('log in to an MCP server, or out of it')
    .addArgument(new Argument('<action>').choices(['login', 'logout']))
    .argument('<name>', "the server's name in config")
    .option('--scope <scopes>', 'ask for these OAuth scopes too');
  addMcpFlags(mcp).action(async (action: 'login', name: string, flags: McpFlags) => {
    const { mcpCommand } = await import('./mcp.ts');
    await print({ text: await mcpCommand(action, name, flags, process.env), exitCode: 0 });
  });

  addDoctorFlags(truerun.command('doctor').description('check the sandbox, git, the key and the collector')).action(
    async (flags: RunInput) => print(await (await import('./doctor.ts')).doctorCommand(flags, process.env)),
  );

  const reader = (name: string, description: string): Command =>
    truerun.command(name).description(description).argument('<file>', 'a saved event stream, or - for stdin');
  reader('verify', 'check a saved stream, and exit as its run did').action(async (file: string) =>
    print(await (await import('./verify.ts')).verifyCommand(toStreamSource(file))),
  );
  reader('trace', "draw a saved stream's spans")
    .option('--html <file>', 'write one self-contained page')
    .option('--patch <file>', "take the page's diffs from the run's patch")
    .action(async (file: string, { html, patch }: { html?: string; patch?: string }) => {
      const { traceCommand } = await import('./trace.ts');
      await print(
        await traceCommand(toStreamSource(file), { html, patch, columns: stdout().columns, color: stdout().hasColors }),
      );
    });
  reader('export', "send a saved stream's traces over OTLP").action(async (file: string) =>
    print(await (await import('./export.ts')).exportCommand(toStreamSource(file), process.env)),
  );
  truerun
    .command('report')
    .description('sum up many saved streams: pass rate, reasons, time and cost')
    .argument('<file...>', 'saved event streams, folders of them, or - for stdin')
    .option('--by <key>', 'model, agent or label:KEY, or several with commas', 'model')
    .addOption(formatOption('json is one object').default('default'))
    .option('--html <file>', 'also write one self-contained page with charts')
    .action(async (files: string[], flags: ReportFlags) =>
      print({ text: await (await import('./report.ts')).reportCommand(files, flags), exitCode: 0 }),
    );
  truerun.commands.forEach(refuseSecondValues);
  return truerun;
}

/** The value of one flag among arguments that did not parse. */
function findFlagValue(argv: string[], flag: string): string | undefined {
  return argv.findLast((value, at) => argv[at - 1] === flag && !/^-./.test(value));
}

/**
 * Recovers, from arguments that did not parse, the flags that say where to report the error. Every other argument is
 * treated as an input file, so that --events cannot overwrite it.
 */
function recoverOutputFlags(argv: string[]): RunFlags {
  const end = argv.includes('--') ? argv.indexOf('--') : argv.length;
  const words = argv.slice(0, end).flatMap((word) => /^(--[\w-]+)=(.*)$/s.exec(word)?.slice(1) ?? word);
  const [events, dir] = ['--events', '--dir'].map((flag) => findFlagValue(words, flag));
  const format = words.find((word, at) => word === 'json' && words[at - 1] === '--format');
  // A name that was not UTF-8 would make another file.
  return {
    format,
    events: events?.includes('\ufffd') ? undefined : events,
    dir,
    label: words.filter((_word, at) => words[at - 1] === '--label'),
    file: words.filter((_word, at) => words[at - 1] !== '--events'),
  };
}

async function main(argv: string[]): Promise<void> {
  const truerun = program(argv[0]);
  try {
    const at = findNonUtf8(argv);
    if (at >= 0) truerun.error(`Argument ${at + 1} is not UTF-8 text. Convert it, as with iconv -f latin1 -t utf-8.`);
    await truerun.parseAsync(argv[0] === 'run' ? argv.map(hideProse) : argv, { from: 'user' });
  } catch (error) {
    if (error instanceof CommanderError && /^commander\.(help|version)/.test(error.code)) {
      return print({ text: '', exitCode: error.exitCode === 0 ? 0 : reasons.invalid_input.exit! });
    }
    const failure = error instanceof CommanderError ? toUsageFailure(error, argv[0]) : Failure.from(error);
    const flags = recoverOutputFlags(argv);
    const isOther = truerun.commands.some((command) => command.name() === argv[0]);
    const command = argv[0] === 'wrap' ? 'wrap' : 'run';
    const isRun = argv[0] === command || (!isOther && flags.format === 'json');
    if (isRun && error instanceof CommanderError) return runCommand(command, [], flags, failure);
    stderr().write(`error: ${printable(failure.message)}\n`);
    return exit(exitCodeFor('ERROR', failure.reason));
  }
}

function toUsageFailure({ message, code }: CommanderError, command: string | undefined): Failure {
  const problem = message
    .replace(/^error: /, '')
    .replaceAll('\0', '')
    .replace('\n', ' ')
    .replace(/[^.)]$/, '$&.');
  const what = command === 'wrap' ? 'the command' : 'a message that starts with a dash';
  const dash = code === 'commander.unknownOption' ? `, and put -- before ${what}` : '';
  return new Failure('invalid_input', `${problem} See --help${dash}.`);
}

// If the work were ever to stall with nothing left to wait for, Node would exit with this, and not with 0.
process.exitCode = 1;
void main(process.argv.slice(2));
