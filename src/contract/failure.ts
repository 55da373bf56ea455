import type { Reason } from './reasons.ts';

export type FailureReason = Exclude<Reason, 'completed'>;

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

  /** Anything thrown that was not given a reason is a bug of ours. */
  static from(error: unknown): Failure {
    if (error instanceof Failure) return error;
    const account = (error instanceof Error && error.stack) || messageOf(error);
    return new Failure('internal_error', `truerun hit a bug of its own. Please report it: ${account}`);
  }
}

export type Outcome<T> = { reason: 'completed'; value: T } | Failure;

export function valueOf<T>(outcome: Outcome<T>): T {
  if (outcome.reason === 'completed') return outcome.value;
  throw outcome;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system error, such as ENOENT. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error && typeof error.code === 'string' ? error.code : undefined;
}
