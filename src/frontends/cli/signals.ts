import { Failure } from '../../protocol/failure.ts';

const CAUSES = {
  SIGINT: ['interrupted', '130'],
  SIGTERM: ['terminated', '143'],
  SIGHUP: ['terminated', '143'],
} as const;

/** Calls `stop` with a typed cause on a signal, an uncaught error or a stall. `again` is true after the first. */
export function onStop(stop: (cause: Failure, again: boolean) => void, storesSessions = true): void {
  let count = 0;
  for (const [signal, [reason, code]] of Object.entries(CAUSES)) {
    const message = `The run was stopped by ${signal}. Run it again${storesSessions ? ', or go on from its stored session with --continue' : ''}.`;
    process.on(signal, () => stop(new Failure(reason, message, code), count++ > 0));
  }
  for (const event of ['uncaughtException', 'unhandledRejection']) {
    process.on(event, (error: unknown) => stop(Failure.from(error), count++ > 0));
  }
  // Node would exit here with spans still open, as when the work awaits a promise that nothing can settle.
  process.once('beforeExit', () => stop(Failure.from('The run was waiting for something that cannot happen.'), true));
}
