import type { InvocationFacts } from '../core/facts.ts';
import { Feed, type Sink } from '../core/feed.ts';
import { capturesContent, readResource, rootAttributes } from '../core/resource.ts';
import { Scope } from '../core/scope.ts';
import { Secrets } from '../core/secrets.ts';
import { exportsTraces, parseParent, selectPassedOn, type TraceContext } from '../core/trace-context.ts';
import { type AdoptHostSpan, InvocationTracer } from '../core/tracer.ts';
import { registerSecrets } from '../environment/credentials.ts';
import { stringifyDuration } from '../options/duration.ts';
import { spellOption } from '../options/spec.ts';
import type { Labels, RunResult } from '../protocol/events.ts';
import { Failure } from '../protocol/failure.ts';
import type { Env } from '../util/env.ts';
import { errorMessage } from '../util/errors.ts';

/** The bytes of the last event besides the answer, with some to spare. */
const LAST_LINE_OVERHEAD = 4096;

/** The scope of a run's root span. */
export type Root = Scope<InvocationFacts>;

/** The trace context is the caller's. */
export interface InvocationOptions extends TraceContext {
  /** Names the root span: `run`, `acp`, `serve`, ... */
  command: string;
  env: Env;
  sinks: Sink[];
  /** Files that the sinks write to. A run completes only if each can be made whole, with room for the last line. */
  files?: { restore(reserve: number): void }[];
  adopt?: AdoptHostSpan | undefined;
  /** Shared by the invocations of one conversation. */
  secrets?: Secrets | undefined;
  invocationID?: string | undefined;
  labels?: Labels | undefined;
  /** Goes on every span and metric of the run as `truerun.tenant`. */
  tenant?: string | undefined;
  /** When the run joined a queue, in milliseconds since 1970. The root span starts then, with a `queue` span in it. */
  queuedAt?: number | undefined;
}

/** A run that has started. */
export interface Invocation {
  /** Ends the work for this cause. An earlier cause stands, unless this one `outranks` it. */
  abort(cause: Failure, outranks?: boolean): void;
  /** Ends every span now, without waiting for the work. */
  force(cause: Failure): void;
  /** The mirror of the ended root span. It resolves for a failed run too. */
  result: Promise<RunResult>;
}

/** Runs only if all else has succeeded, in the same tick in which the root ends. */
export type Commit = () => void;

/** Opens a root span, does `work` in it, and ends it last. */
export function invoke(options: InvocationOptions, work: (root: Root) => Promise<Commit | void>): Invocation {
  const { command, env, sinks, adopt, secrets = new Secrets() } = options;
  registerSecrets(env, secrets);
  const feed = new Feed(sinks, secrets, options.invocationID);
  const parent = parseParent(options.traceparent);
  const { tracestate, baggage } = selectPassedOn(options, secrets);
  const tracing = new InvocationTracer(feed, {
    parent,
    adopt,
    baggage,
    capturesContent: capturesContent(env),
    isCollected: !!(parent ?? adopt) || exportsTraces(env),
  });
  const root: Root = new Scope(
    {
      kind: 'invocation',
      command,
      resource: readResource(env),
      attributes: rootAttributes(env),
      traceFlags: parent?.traceFlags ?? 1,
      traceState: tracestate,
      phase: 'validation',
      sideEffects: false,
      denials: 0,
      // A host application's tracer gets the root's attributes without passing the feed.
      labels: options.labels && secrets.serialize(options.labels).value,
      tenant: options.tenant,
      queuedAt: options.queuedAt,
    },
    tracing,
  );
  root.recordQueueWait();
  const broken = feed.broken.signal;
  const undelivered = (): void => root.abort(toOutputFailure(broken.reason));
  if (broken.aborted) undelivered();
  broken.addEventListener('abort', undelivered);

  const ended = root.run(async () => {
    root.signal.throwIfAborted();
    const commit = await work(root);
    // A stream that did not arrive can still be the root's reason.
    await root.waitForSinks();
    for (const file of options.files ?? []) file.restore(estimateLastLine(root.facts));
    commit?.();
    root.close();
  });
  return {
    abort: (cause, outranks) => root.abort(cause, outranks),
    force(cause) {
      root.abort(cause);
      root.close();
    },
    result: ended.then(() => tracing.mirror.last as RunResult),
  };
}

function estimateLastLine({ text, output, notReviewed, checks, changes, labels }: InvocationFacts): number {
  // The labels are in the span's attributes too.
  return (
    Buffer.byteLength(JSON.stringify([text, output, notReviewed, checks, changes, labels, labels])) + LAST_LINE_OVERHEAD
  );
}

function toOutputFailure(error: unknown): Failure {
  if (error instanceof Failure) return error;
  return new Failure('output_failed', `The run's output could not be delivered: ${errorMessage(error)}`);
}

/** Aborts the root when `--timeout` has passed. A time of 0 is no limit. */
export async function withDeadline<T>(root: Root, timeoutMs: number, work: () => Promise<T>): Promise<T> {
  if (timeoutMs === 0) return work();
  const message = `The run was not done after ${stringifyDuration(timeoutMs)}. Raise ${spellOption(root, 'timeout')}, or ask for less.`;
  const timer = setTimeout(() => root.abort(new Failure('deadline', message)), timeoutMs);
  try {
    const value = await work();
    // A reader that has stalled holds the run open too.
    await root.waitForSinks();
    return value;
  } finally {
    clearTimeout(timer);
  }
}
