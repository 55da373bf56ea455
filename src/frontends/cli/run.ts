import type { Sink } from '../../core/feed.ts';
import { readTraceVariables } from '../../core/trace-context.ts';
import { tryReadLabels } from '../../options/labels.ts';
import { type AgentCommand, flagName, parseSpec, refuseInapplicable, type RunInput } from '../../options/spec.ts';
import { Failure } from '../../protocol/failure.ts';
import { type Invocation, invoke, type Root } from '../../runner/invoke.ts';
import { runJob } from '../../runner/job.ts';
import { isSameFile } from '../../runner/output-paths.ts';
import { describeUnattached } from './arguments.ts';
import { toMaskedLine } from './diagnostics.ts';
import { createObservers, type ObserverFlags } from './observers.ts';
import { onStop } from './signals.ts';
import { readStdin } from './stdin.ts';
import {
  exit,
  inheritStdio,
  type OutputStream,
  printProblem,
  restoreRedirectedFiles,
  stderr,
  STDIO,
  stdout,
} from './stdio.ts';

export interface RunFlags extends RunInput, ObserverFlags {
  format?: string;
  stdin?: boolean;
}

/** After a signal or a deadline, a reader that has stopped reading gets this long, or the shorter time after a second signal. */
const LAST_WRITE_MS = { first: 5000, again: 500 };

/** `truerun run` and `truerun wrap`. Arguments that did not parse still make an invocation, which fails with `refusal`. */
export async function runCommand(
  command: AgentCommand,
  words: string[],
  flags: RunFlags,
  refusal?: Failure,
): Promise<never> {
  const { env } = process;
  let invocation: Invocation | undefined;
  const early: Failure[] = [];
  // A private checkout ends with its run, so its session would go on without the changes.
  const canContinue = command === 'run' && flags.checkout === undefined;
  onStop((cause, again) => void (invocation ? stop(invocation, cause, again) : early.push(cause)), canContinue);

  const eventsStream = findStandardStream(flags.events);
  const json = flags.format === 'json' || eventsStream === stdout;
  const isWrapped = command === 'wrap';
  // Restoring a file would undo what a wrapped program wrote to it.
  const streams = isWrapped ? (json ? [stdout()] : []) : eventsStream === stderr ? [stdout(), stderr()] : [stdout()];
  const [observers, view, github] = await Promise.all([
    createObservers(eventsStream ? { ...flags, events: undefined } : flags, env),
    json
      ? ndjsonSink(stdout())
      : import('./terminal.ts').then(({ TerminalSink }) => new TerminalSink(flags.thinking ?? false, isWrapped)),
    env.GITHUB_ACTIONS === 'true' ? import('./github.ts') : undefined,
    ...streams.map((each) => each.protect(flags.dir ?? '.')),
  ]);
  // The view goes last, so that if another sink fails on some line, the user still hears why.
  const sinks = [...observers.sinks, ...(eventsStream === stderr ? [ndjsonSink(stderr())] : []), view];
  // In the default format the answer is already written, so stdout needs no space reserved for a last line.
  const files = [observers.eventsFile, eventsStream?.(), json ? stdout() : { restore: () => stdout().restore() }];
  invocation = invoke(
    {
      command,
      env,
      sinks,
      files: [...new Set(files)].filter((file) => file !== undefined),
      ...readTraceVariables(env),
      labels: tryReadLabels(flags.label),
    },
    async (root) => {
      const cause = early[0] ?? refusal;
      if (cause) throw cause;
      refuseInapplicable(flags, command, flagName);
      const frontend = { env, printsEvents: json, descriptors: STDIO };
      if (isWrapped) {
        const { runWrapJob } = await import('../../runner/wrap-job.ts');
        const stdio = inheritStdio({ hasStdin: flags.stdin !== false, keepsStdout: !json });
        return runWrapJob(root, parseSpec(flags, env, flagName), frontend, { command: words, stdio });
      }
      const unattached = describeUnattached(process.argv.slice(2), words, flags);
      if (unattached) root.warn(unattached);
      const spec = parseSpec({ ...flags, message: words.filter((word) => word !== '-') }, env, flagName);
      const readInput = chooseStdinReader(root, words, flags);
      return runJob(root, spec, { ...frontend, readInput });
    },
  );
  if (early[0]) void stop(invocation, early[0], false);
  stdout().onFailure = (failure) => invocation.abort(failure);

  const result = await invocation.result;
  if (result.terminalReason === 'deadline') setTimeout(giveUp, LAST_WRITE_MS.first, result.exitCode);
  github?.report(result, env);
  await observers.close();
  return exit(result.exitCode);
}

async function stop(invocation: Invocation, cause: Failure, again: boolean): Promise<void> {
  invocation[again ? 'force' : 'abort'](cause);
  const { exitCode, terminalReason } = await invocation.result;
  // The verdict was already given, but a bug must not pass in silence.
  if (cause.reason === 'internal_error' && terminalReason !== cause.reason)
    printProblem(toMaskedLine(cause.message, process.env));
  setTimeout(giveUp, again ? LAST_WRITE_MS.again : LAST_WRITE_MS.first, exitCode);
}

function giveUp(exitCode: number): never {
  printProblem('Stopped before all of the output was delivered. The exit code is still that of the run.');
  restoreRedirectedFiles();
  process.exit(exitCode);
}

/** The stream that a path names, if it is stdout or stderr. Opening either again would garble its lines. */
function findStandardStream(path: string | undefined): (() => OutputStream) | undefined {
  if (path === undefined) return undefined;
  if (path === '-' || isSameFile(path, 1)) return stdout;
  return isSameFile(path, 2) ? stderr : undefined;
}

function ndjsonSink(stream: OutputStream): Sink {
  return { write: (_event, line) => stream.write(line), drained: () => stream.drained() };
}

/** How stdin joins the message, unless it is to be ignored. */
function chooseStdinReader(root: Root, words: string[], flags: RunFlags): (() => Promise<string>) | undefined {
  const asked = words.includes('-');
  if (flags.stdin === false) {
    if (asked) throw new Failure('invalid_input', 'Both - and --no-stdin were given. Leave one out.');
    return undefined;
  }
  const why = asked ? 'asked' : words.length === 0 && flags.command === undefined ? 'needed' : 'extra';
  return () => readStdin(root, why);
}
