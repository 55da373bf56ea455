import { setTimeout as sleep } from 'node:timers/promises';
import type { Failure } from '../contract/failure.ts';
import { reasons, TEMPORARY_FAILURE } from '../contract/reasons.ts';
import { Refusal } from '../model/refusal.ts';
import type { Scope } from '../telemetry/scope.ts';
import { attempt, type Question, type Turn } from './attempt.ts';
import type { Seat } from './seat.ts';

const FIRST_DELAY_MS = 500;
const MAX_DELAY_MS = 30_000;
/** Each of these has already cost a whole idle timeout. */
const MAX_IDLE_RETRIES = 2;

/** Attempts until one is accepted: retries of what is temporary, and then each fallback model in turn. */
export async function takeTurn(scope: Scope, seat: Seat, question: Question): Promise<Turn> {
  const { budget, limits } = seat.crew;
  let retries = 0;
  let idleRetries = 0;
  for (let attempts = 1; ; attempts++) {
    await scope.room();
    budget.beforeCall(scope);
    const outcome = await attempt(scope, seat, question);
    if (outcome.reason === 'completed') return outcome.value;
    scope.signal.throwIfAborted();

    const { reason, message } = outcome;
    const temporary = reasons[reason].exit === TEMPORARY_FAILURE;
    const [, fallback, ...others] = seat.models;
    let delayMs = 0;
    if (temporary && retries < limits.maxRetries && (reason !== 'idle_timeout' || idleRetries++ < MAX_IDLE_RETRIES)) {
      delayMs = delayAfter(outcome, retries++);
    } else if (fallback && (temporary || reason === 'quota')) {
      seat.models = [fallback, ...others];
      retries = idleRetries = 0;
    } else {
      throw outcome;
    }
    scope.emit({ type: 'retry', attempt: attempts, delayMs, reason, message, model: seat.models[0].name });
    await sleep(delayMs, undefined, { signal: scope.signal });
  }
}

/** Jitter keeps the jobs that failed together from coming back together. */
function delayAfter(failure: Failure, retries: number): number {
  const backoff = Math.min(FIRST_DELAY_MS * 2 ** retries, MAX_DELAY_MS) * (0.5 + Math.random() / 2);
  const asked = (failure instanceof Refusal && failure.retryAfterMs) || 0;
  return Math.ceil(asked > 0 ? asked + (Math.random() * FIRST_DELAY_MS) / 2 : backoff);
}
