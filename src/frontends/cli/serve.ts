// `truerun serve` and `truerun worker`.
import { randomBytes } from 'node:crypto';
import { setFlagsFromString } from 'node:v8';
import { parseDuration } from '../../options/duration.ts';
import { integer } from '../../options/option-types.ts';
import { flagName, parseSpec, type RunInput } from '../../options/spec.ts';
import { Failure } from '../../protocol/failure.ts';
import { exitCodeFor } from '../../protocol/reasons.ts';
import { printable } from '../../util/text.ts';
import { ServerPolicy } from '../service/policy.ts';
import { type Service, type ServiceSettings, startServer, startWorker } from '../service/service.ts';
import { Worker } from '../service/worker.ts';
import { createObservers, type ObserverFlags } from './observers.ts';
import { onStop } from './signals.ts';
import { exit, stderr } from './stdio.ts';

export interface ServiceFlags extends RunInput, ObserverFlags {
  offerModel?: string[];
  queue?: string;
  concurrency: string;
  retention: string;
  lease: string;
  drain: string;
  host?: string;
  port?: string;
  maxQueued?: string;
}

/** After the runs are told to stop, an unreachable store may delay the exit for this long. */
const LAST_WRITE_MS = 8000;
const MIN_INTERVAL_MS = 500;
/** V8 would let the heap grow to four times what is in use before it collects, which doubles a busy server's memory. */
const LEAN_HEAP = '--heap-growing-percent=50';

const say = (text: string): void => stderr().write(`${printable(text)}\n`);

export async function serviceCommand(command: 'serve' | 'worker', flags: ServiceFlags): Promise<never> {
  const { queue } = flags;
  if (queue !== undefined && !(/^rediss?:\/\//.test(queue) && URL.canParse(queue))) {
    throw new Failure('invalid_input', '--queue must be a URL such as redis://127.0.0.1:6379.');
  }
  // Node would take an empty host to mean every address.
  if (flags.host === '') throw new Failure('invalid_input', '--host is empty. Give 127.0.0.1, or 0.0.0.0 for all.');
  const given = process.env.TRUERUN_TOKEN?.trim();
  if (/[^ -~]/.test(given ?? '')) throw new Failure('invalid_input', 'TRUERUN_TOKEN must be printable ASCII.');
  const token = given || randomBytes(24).toString('base64url');
  // Under these names, the token and the queue's password are masked in streams and kept from tools.
  const env = { ...process.env, TRUERUN_TOKEN: token, TRUERUN_QUEUE: queue };
  const spec = parseSpec(flags, env, flagName);
  const [policy, observers] = await Promise.all([
    ServerPolicy.create(spec, flags.offerModel ?? [], env),
    createObservers(flags, env),
  ]);
  const worker = new Worker(policy, observers.sinks);
  const drainMs = parseDuration(flags.drain, '--drain');

  let stop!: (cause: Failure) => void;
  const stopped = new Promise<Failure>((resolve) => (stop = resolve));
  const settings: ServiceSettings = {
    policy,
    worker,
    observers: observers.sinks,
    env,
    concurrency: integer(1).parse(flags.concurrency, '--concurrency'),
    maxWaiting: flags.maxQueued === undefined ? 0 : integer(1).parse(flags.maxQueued, '--max-queued'),
    retentionMs: parseInterval(flags.retention, '--retention'),
    leaseMs: parseInterval(flags.lease, '--lease'),
    warn: (message) => say(`warning: ${message}`),
    evicted: stop,
  };
  let hurry!: () => void;
  const hurried = new Promise<void>((resolve) => (hurry = resolve));
  onStop((cause, again) => (again ? hurry() : stop(cause)));

  const port = integer(0, 65_535).parse(flags.port ?? 0, '--port');
  const service = await (command === 'worker'
    ? startWorker(settings, queue!)
    : startServer(settings, { host: flags.host!, port, token, queue }));
  if (command === 'serve' && !given)
    say(`TRUERUN_TOKEN is not set, so this is the token until the server stops: ${token}`);
  setFlagsFromString(LEAN_HEAP);
  process.execArgv.push(LEAN_HEAP);
  say(service.greeting);

  const cause = await stopped;
  const asked = cause.reason === 'terminated' || cause.reason === 'interrupted';
  say(asked ? `Draining: runs get ${flags.drain} to end. Another signal stops them now.` : `error: ${cause.message}`);
  setTimeout(hurry, drainMs);
  const isClean = await drain(service, worker, hurried, asked ? cause.reason : 'terminated');
  await observers.close();
  return exit(!asked ? exitCodeFor('ERROR', cause.reason) : isClean ? 0 : exitCodeFor('ERROR', 'lost'));
}

/** Shuts the service down. Returns whether every run that had started was stored to its end. */
async function drain(
  service: Service,
  worker: Worker,
  hurried: Promise<void>,
  reason: Failure['reason'],
): Promise<boolean> {
  worker.draining = true;
  const gaveUp = hurried.then(() => {
    const cause = new Failure(
      reason,
      'The service was shut down before the run ended. Submit it again, or raise --drain.',
    );
    for (const id of worker.running) worker.stop(id, cause);
    return new Promise((resolve) => setTimeout(resolve, LAST_WRITE_MS));
  });
  await Promise.race([service.close(), gaveUp]);
  return worker.running.length === 0;
}

function parseInterval(value: string, flag: string): number {
  const ms = parseDuration(value, flag);
  if (ms < MIN_INTERVAL_MS) throw new Failure('invalid_input', `${flag} must be at least ${MIN_INTERVAL_MS}ms.`);
  return ms;
}
