import { PassThrough } from 'node:stream';
import { readTraceVariables, type TraceContext } from '../../core/trace-context.ts';
import { tryReadLabels } from '../../options/labels.ts';
import type { AgentCommand } from '../../options/spec.ts';
import { joinHost } from '../../otel/host.ts';
import type { RunEvent, RunResult } from '../../protocol/events.ts';
import { Failure } from '../../protocol/failure.ts';
import { EventsFile } from '../../runner/events-file.ts';
import { type Commit, invoke, type Root } from '../../runner/invoke.ts';
import { runJob } from '../../runner/job.ts';
import type { Env } from '../../util/env.ts';
import { parseRunOptions, parseWrapOptions, type RunOptions, type WrapOptions } from './options.ts';

/** A run in progress. Iterate over it for its events. */
export interface Run extends AsyncIterable<RunEvent> {
  /** The `invocation_complete` event. It resolves for a failed run too, and whether or not the events are read. */
  result: Promise<RunResult>;
}

/** Starts a run. Leaving a loop over its events early cancels it, and waits until it has cleaned up. */
export function run(options: RunOptions): Run {
  return start('run', { ...options }, async (root, env) => {
    const [spec, frontend] = await parseRunOptions(options, env);
    root.signal.throwIfAborted();
    return runJob(root, spec, frontend);
  });
}

/** Starts a run whose agent is another program, as `truerun wrap` does. */
export function wrap(options: WrapOptions): Run {
  return start('wrap', { ...options, command: undefined }, async (root, env) => {
    const [spec, program] = parseWrapOptions(options, env);
    const { runWrapJob } = await import('../../runner/wrap-job.ts');
    root.signal.throwIfAborted();
    return runWrapJob(root, spec, { env }, program);
  });
}

/** The host's active span outranks the option, and that outranks the environment. */
function chooseCaller(host: TraceContext, { traceparent }: RunOptions, env: Env): TraceContext {
  const inherited = readTraceVariables(env);
  const parent = host.traceparent ? host : typeof traceparent === 'string' ? { traceparent } : inherited;
  return { ...parent, baggage: host.baggage ?? inherited.baggage };
}

function start(
  command: AgentCommand,
  options: RunOptions,
  work: (root: Root, env: Env) => Promise<Commit | void>,
): Run {
  // These are needed before the options are checked, so one of the wrong type must not throw here.
  const { signal, events: path } = options;
  const env = options.env ?? { ...process.env };
  const events = new PassThrough({ objectMode: true });
  const file = typeof path === 'string' ? new EventsFile(path, options, env) : undefined;
  const host = joinHost();
  // The caller gets copies, so that nothing it does to an event can reach the run.
  const queue = { write: (_event: RunEvent, line: string) => void events.write(line) };
  const invocation = invoke(
    {
      command,
      env,
      sinks: [file, ...host.sinks, queue].filter((sink) => sink !== undefined),
      files: file && [file],
      ...chooseCaller(host.caller, options, env),
      adopt: host.adopt,
      labels: tryReadLabels(options.label, options.labels),
    },
    (root) => work(root, env),
  );

  const cancel = (): void => invocation.abort(new Failure('cancelled', 'The caller cancelled the run.'));
  // Many runs may share one signal, and Node warns of a leak past ten listeners.
  const watched = signal instanceof AbortSignal ? AbortSignal.any([signal]) : undefined;
  if (watched?.aborted) cancel();
  watched?.addEventListener('abort', cancel);
  const result = invocation.result.finally(async () => {
    watched?.removeEventListener('abort', cancel);
    await file?.close();
    events.end();
  });

  const lines = events[Symbol.asyncIterator]() as AsyncIterator<string>;
  // A generator would not hear of `return` before its first event, nor while it waits for the next.
  const iterator: AsyncIterator<RunEvent> = {
    async next() {
      const line = await lines.next();
      return line.done ? line : { done: false, value: JSON.parse(line.value) as RunEvent };
    },
    async return() {
      cancel();
      await result;
      return { done: true, value: undefined };
    },
  };
  return { result, [Symbol.asyncIterator]: () => iterator };
}
