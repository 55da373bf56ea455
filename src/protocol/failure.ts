import { errorCode, errorMessage } from '../util/errors.ts';
import type { Reason } from './reasons.ts';

export type FailureReason = Exclude<Reason, 'completed'>;

/** What the machine can run out of, and what to do about it. */
const SHORTAGES: Record<string, string> = {
  EMFILE: 'Too many files are open. Raise the limit with ulimit -n.',
  ENFILE: 'Too many files are open on this machine. Close other programs.',
  ENOMEM: 'The machine is out of memory. Give it more, or run less at once.',
};

/** Thrown inside a scope, or given as an abort's cause, to end it for that reason. */
export class Failure extends Error {
  readonly reason: FailureReason;
  /** An HTTP status, a finish word or another short token. Unlike the message, it is never content. */
  readonly code: string | undefined;

  /** The message says what happened and what to do about it. */
  constructor(reason: FailureReason, message: string, code?: string) {
    super(message);
    this.reason = reason;
    this.code = code;
  }

  /** Anything thrown that was not given a reason is a bug of ours, unless the machine ran short. */
  static from(error: unknown): Failure {
    if (error instanceof Failure) return error;
    const shortage = explainShortage(errorCode(error));
    if (shortage) return shortage;
    const account = (error instanceof Error && error.stack) || errorMessage(error);
    return new Failure('internal_error', `truerun hit a bug of its own. Please report it: ${account}`);
  }
}

/** The failure for a system error which means that the machine has run out of something. Other codes have none. */
export function explainShortage(code: string | undefined): Failure | undefined {
  const advice = SHORTAGES[code ?? ''];
  return advice === undefined
    ? undefined
    : new Failure('setup_failed', `The run cannot go on (${code}). ${advice}`, code);
}

/** How a span's work ended: with its value, or with a failure. */
export type Outcome<T> = { reason: 'completed'; value: T } | Failure;

/** The value of work that completed. It throws the failure of any other. */
export function unwrap<T>(outcome: Outcome<T>): T {
  if (outcome.reason === 'completed') return outcome.value;
  throw outcome;
}

/** In a message, what follows these words is another program's stderr, which may hold secrets that we do not know. */
export const STDERR_FOLLOWS = ' Its stderr ends:\n';
