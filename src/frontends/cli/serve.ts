// `truerun serve` and `truerun worker`.
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { parseDuration } from '../../options/duration.ts';
import { integer } from '../../options/option-types.ts';
import { flagName, parseSpec, type RunInput } from '../../options/spec.ts';
import { Failure } from '../../protocol/failure.ts';
import { exitCodeFor } from '../../protocol/reasons.ts';
import { createDeferred } from '../../util/deferred.ts';
import { printable } from '../../util/text.ts';
import { RunExecutor } from '../service/executor/executor.ts';
import type { ListenAddress } from '../service/http/listen.ts';
import { ServiceMetrics } from '../service/metrics/service-metrics.ts';
import { ServerPolicy } from '../service/policy/server-policy.ts';
import { DEFAULT_TIMEOUT } from '../service/requests/limits.ts';
import { type Service, type ServiceSettings, startServer, startWorker } from '../service/service.ts';
import { createObservers, type ObserverFlags } from './observers.ts';
import { onStop } from './signals.ts';
import { exit, stderr } from './stdio.ts';

export interface ServiceFlags extends RunInput, ObserverFlags {
  offerModel?: string[];
  queue?: string;
  concurrency: string;
  retention: string;
  lease: string;
  approvalTimeout: string;
  drain: string;
  host?: string;
  port?: string;
  maxQueued?: string;
}

/** After the runs are told to stop, an unreachable store may delay the exit for this long. */
const LAST_WRITE_MS = 8000;
const MIN_INTERVAL_MS = 500;

const say = (text: string): void => stderr().write(`${printable(text)}\n`);
const warn = (message: string): void => say(`warning: ${message}`);

/** Runs a server or a worker until it is told to stop, then drains it and exits. */
export async function serviceCommand(command: 'serve' | 'worker', flags: ServiceFlags): Promise<never> {
  const isServer = command === 'serve';
  const { queue, address, drainMs, ...sizes } = parseServiceFlags(flags);
  const givenToken = process.env.TRUERUN_TOKEN?.trim();
  const token = givenToken || randomBytes(24).toString('base64url');
  // Under these names, the token and the queue's password are masked in streams and kept from tools.
  const env = { ...process.env, TRUERUN_TOKEN: token, TRUERUN_QUEUE: queue };
  const [policy, observers] = await Promise.all([
    ServerPolicy.create({
      spec: parseSpec({ ...flags, timeout: flags.timeout ?? DEFAULT_TIMEOUT }, env, flagName),
      offered: flags.offerModel ?? [],
      env,
      token: isServer ? token : undefined,
      executesRuns: !isServer || queue === undefined,
    }),
    createObservers(flags, env),
  ]);
  const metrics = new ServiceMetrics(policy, async (known) => observers.exporter?.startAtZero(known));
  const sinks = [...observers.sinks, metrics];
  const executor = new RunExecutor(policy, sinks, { ...sizes, warn });
  const shutdown = listenForShutdown();
  const settings: ServiceSettings = {
    ...sizes,
    policy,
    executor,
    metrics,
    observers: sinks,
    exporter: observers.exporter,
    env,
    warn,
    log: ['warn', 'error'].includes(flags.logLevel ?? '') ? () => {} : say,
    evicted: shutdown.request,
  };

  const service = await (isServer ? startServer(settings, queue, address!) : startWorker(settings, queue!, address));
  if (address && !givenToken)
    say(`TRUERUN_TOKEN is not set, so this is the token until the ${isServer ? 'server' : 'worker'} stops: ${token}`);
  limitHeapGrowth();
  say(service.greeting);

  const cause = await shutdown.requested;
  const isSignal = cause.reason === 'terminated' || cause.reason === 'interrupted';
  say(
    isSignal ? `Draining: runs get ${flags.drain} to end. Another signal stops them now.` : `error: ${cause.message}`,
  );
  // After a fault of our own, the process is in no state to go on for minutes.
  const timeIsUp = Promise.race([sleep(isSignal ? drainMs : Math.min(drainMs, LAST_WRITE_MS)), shutdown.repeated]);
  const isClean = await drain(service, executor, timeIsUp);
  await observers.close();
  if (!isSignal) return exit(exitCodeFor('ERROR', cause.reason));
  return exit(isClean ? 0 : exitCodeFor('ERROR', 'lost'));
}

/** The flags that only the service has, checked and parsed. */
interface ParsedServiceFlags {
  queue: string | undefined;
  address: ListenAddress | undefined;
  concurrency: number;
  maxWaiting: number;
  retentionMs: number;
  leaseMs: number;
  approvalTimeoutMs: number;
  drainMs: number;
}

function parseServiceFlags(flags: ServiceFlags): ParsedServiceFlags {
  const { queue, host = '127.0.0.1' } = flags;
  if (queue !== undefined && !(/^rediss?:\/\//.test(queue) && URL.canParse(queue))) {
    throw new Failure('invalid_input', '--queue must be a URL such as redis://127.0.0.1:6379.');
  }
  // Node would take an empty host to mean every address.
  if (host === '') throw new Failure('invalid_input', '--host is empty. Give 127.0.0.1, or 0.0.0.0 for all.');
  return {
    queue,
    address: flags.port === undefined ? undefined : { host, port: integer(0, 65_535).parse(flags.port, '--port') },
    concurrency: integer(1).parse(flags.concurrency, '--concurrency'),
    maxWaiting: flags.maxQueued === undefined ? 0 : integer(1).parse(flags.maxQueued, '--max-queued'),
    retentionMs: parseInterval(flags.retention, '--retention', { isTimer: false }),
    leaseMs: parseInterval(flags.lease, '--lease'),
    approvalTimeoutMs: parseInterval(flags.approvalTimeout, '--approval-timeout'),
    drainMs: parseDuration(flags.drain, '--drain'),
  };
}

function parseInterval(value: string, flag: string, options?: { isTimer: boolean }): number {
  const ms = parseDuration(value, flag, options);
  if (ms < MIN_INTERVAL_MS) throw new Failure('invalid_input', `${flag} must be at least ${MIN_INTERVAL_MS}ms.`);
  return ms;
}

interface Shutdown {
  /** Starts it for a cause other than a signal or an uncaught error. */
  request: (cause: Failure) => void;
  requested: Promise<Failure>;
  /** Resolves at a second signal. */
  repeated: Promise<void>;
}

function listenForShutdown(): Shutdown {
  const { promise: requested, resolve: request } = createDeferred<Failure>();
  const repeated = new Promise<void>((resolve) => onStop((cause, again) => (again ? resolve() : request(cause))));
  return { request, requested, repeated };
}

/** V8 would let the heap grow to four times what is in use before it collects, which doubles a busy server's memory. */
function limitHeapGrowth(): void {
  setFlagsFromString('--heap-growing-percent=50');
  // The bytecode cache is saved at exit, and later processes would refuse it if it bore other flags than theirs.
  process.prependListener('exit', () => setFlagsFromString('--heap-growing-percent=0'));
}

/** Lets the runs end, and stops those that are left when the time is up. Returns whether each was stored to its end. */
async function drain(service: Service, executor: RunExecutor, timeIsUp: Promise<void>): Promise<boolean> {
  executor.draining = true;
  const preemptRuns = async (): Promise<void> => {
    await timeIsUp;
    const message = 'The service was shut down before the run ended. Submit it again, or raise --drain.';
    for (const id of executor.running) executor.stop(id, new Failure('preempted', message));
    await sleep(LAST_WRITE_MS);
  };
  await Promise.race([service.close(), preemptRuns()]);
  return executor.running.length === 0;
}
