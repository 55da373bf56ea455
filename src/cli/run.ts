import { Failure } from '../contract/failure.ts';
import { type Invocation, invoke, type Root } from '../runner/invoke.ts';
import { type Job, runJob } from '../runner/job.ts';
import type { Sink } from '../telemetry/feed.ts';
import { observe, type ObserverFlags } from './observers.ts';
import { exit, stdout } from './outlet.ts';
import { onStop } from './signals.ts';
import { readStdin } from './stdin.ts';

export interface RunFlags extends Job, ObserverFlags {
  format?: string;
  stdin?: boolean;
}

/** After a signal, a reader that has stopped reading gets this long. */
const LAST_WRITE_MS = 5000;

/** `truerun run`. Arguments that did not parse still make an invocation, which fails with `refusal`. */
export async function runCommand(words: string[], flags: RunFlags, refusal?: Failure): Promise<never> {
  const { env } = process;
  let invocation: Invocation | undefined;
  let early: Failure | undefined;
  onStop((cause, again) => {
    early ??= cause;
    invocation?.[again ? 'force' : 'abort'](cause);
    void invocation?.result.then(({ exitCode }) => setTimeout(() => process.exit(exitCode), LAST_WRITE_MS));
  });

  const [view, observers] = await Promise.all([viewOf(flags), observe(flags, env)]);
  // The view goes last, so that if another sink fails on some line, the user still hears why.
  const sinks = [...observers.sinks, view];
  invocation = invoke({ command: 'run', env, sinks, traceparent: env.TRACEPARENT }, async (root) => {
    if (refusal ?? early) throw (refusal ?? early)!;
    return runJob(root, jobOf(root, words, flags), env);
  });
  const { exitCode } = await invocation.result;
  await observers.close();
  return exit(exitCode);
}

async function viewOf({ format, thinking = false }: RunFlags): Promise<Sink> {
  if (format !== 'json') return new (await import('./terminal.ts')).Terminal(thinking);
  return { write: (_event, line) => stdout().write(line), drained: () => stdout().drained() };
}

function jobOf(root: Root, words: string[], flags: RunFlags): Job {
  const message = words.filter((word) => word !== '-');
  const asked = message.length < words.length;
  if (flags.stdin === false) {
    if (asked) throw new Failure('invalid_input', 'Both - and --no-stdin were given. Leave one out.');
    return { ...flags, message };
  }
  const why = asked ? 'asked' : message.length === 0 && flags.command === undefined ? 'needed' : 'extra';
  return { ...flags, message, input: () => readStdin(root, why) };
}
