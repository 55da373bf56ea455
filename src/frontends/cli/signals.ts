import { Failure } from '../../protocol/failure.ts';

const CAUSES = {
  SIGINT: ['interrupted', '130'],
  SIGTERM: ['terminated', '143'],
  SIGHUP: ['terminated', '143'],
} as const;

/**
 * Ctrl-C reaches the whole process group, and a parent such as npm or timeout passes it on too. So for this long, a repeat
 * of the first signal is taken as a copy of it. Otherwise the copy would cost a run its patch, and a server its drain.
 */
const COPY_WINDOW_MS = 1000;

/** Calls `stop` with a typed cause on a signal, an uncaught error or a stall. `again` is true after the first. */
export function onStop(stop: (cause: Failure, again: boolean) => void, canContinue = true): void {
  let count = 0;
  let first: { signal: string; at: number } | undefined;
  for (const [signal, [reason, code]] of Object.entries(CAUSES)) {
    const message = `The run was stopped by ${signal}. Run it again${canContinue ? ', or go on from its stored session with --continue' : ''}.`;
    process.on(signal, () => {
      if (first?.signal === signal && performance.now() - first.at < COPY_WINDOW_MS) return;
      first ??= { signal, at: performance.now() };
      stop(new Failure(reason, message, code), count++ > 0);
    });
  }
  for (const event of ['uncaughtException', 'unhandledRejection']) {
    process.on(event, (error: unknown) => stop(Failure.from(error), count++ > 0));
  }
  // Node would exit here with spans still open, as when the work awaits a promise that nothing can settle.
  process.once('beforeExit', () => stop(Failure.from('The run was waiting for something that cannot happen.'), true));
}
