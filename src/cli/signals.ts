import { Failure } from '../contract/failure.ts';

const CAUSES = {
  SIGINT: ['interrupted', '130'],
  SIGTERM: ['terminated', '143'],
  SIGHUP: ['terminated', '143'],
} as const;

/** Turns each signal, and each error that nothing caught, into a typed cause. `again` is true from the second on. */
export function onStop(stop: (cause: Failure, again: boolean) => void): void {
  let count = 0;
  for (const [signal, [reason, code]] of Object.entries(CAUSES)) {
    const message = `The run was stopped by ${signal}. Run it again, or go on with --continue.`;
    process.on(signal, () => stop(new Failure(reason, message, code), count++ > 0));
  }
  for (const event of ['uncaughtException', 'unhandledRejection']) {
    process.on(event, (error: unknown) => stop(Failure.from(error), count++ > 0));
  }
}
