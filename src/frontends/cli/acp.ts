import { Readable } from 'node:stream';
import { flagName, parseSpec, type RunInput } from '../../options/spec.ts';
import type { Failure } from '../../protocol/failure.ts';
import { exitCodeFor } from '../../protocol/reasons.ts';
import { printable } from '../../util/text.ts';
import { MAX_FRAME_MIB, serveAcp } from '../acp/serve.ts';
import { createObservers, type ObserverFlags } from './observers.ts';
import { onStop } from './signals.ts';
import { exit, stderr, stdout } from './stdio.ts';

export type AcpFlags = RunInput & ObserverFlags;

/** Once the work has stopped, a client that no longer reads gets this long. */
const LAST_WRITE_MS = 2000;
const BATCH_BYTES = 64 * 1024;

/** `truerun acp`: serves one client on stdio, until stdin ends or a signal comes. */
export async function acpCommand(flags: AcpFlags): Promise<never> {
  const { env, stdin } = process;
  const log = (message: string): void => stderr().write(`truerun: ${printable(message)}\n`);
  const spec = parseSpec(flags, env, flagName);
  const observers = await createObservers(flags, env);
  const input = Readable.toWeb(stdin) as ReadableStream<Uint8Array>;
  const connection = serveAcp(input, framesToStdout(), { spec, env, sinks: observers.sinks, log });

  const signalled = new Promise<Failure>((resolve) =>
    onStop((cause) => (cause.reason === 'internal_error' ? void connection.failAll(cause) : resolve(cause))),
  );
  // A batch fails after the SDK has counted its frames as sent.
  const stdoutFailed = new Promise((resolve) => (stdout().onFailure = resolve));
  const cause = await Promise.race([signalled, Promise.race([connection.closed, stdoutFailed]).then(() => undefined)]);
  const broken = !cause && !stdin.readableEnded;
  if (broken && !stdout().failure)
    log(`stdin broke, or sent a frame of over ${MAX_FRAME_MIB} MiB. Attach less at once.`);
  await connection.stop(cause);
  const isWhole = await observers.close();
  const code = cause ? exitCodeFor('ERROR', cause.reason) : Number(broken || !isWhole);
  setTimeout(() => process.exit(code), LAST_WRITE_MS);
  // The last updates are still on their way through the SDK's queue.
  await new Promise(setImmediate);
  return exit(code);
}

/** Waiting after every frame would cost a system call for each, which is half of the time of a replay. */
function framesToStdout(): WritableStream<Uint8Array> {
  let bytes = 0;
  return new WritableStream({
    async write(frame) {
      stdout().write(frame);
      if ((bytes += frame.length) < BATCH_BYTES) return;
      bytes = 0;
      await stdout().drained();
    },
  });
}
