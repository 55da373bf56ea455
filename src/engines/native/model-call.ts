// Gets one accepted turn from the model. Each attempt has a span of its own.
import { setTimeout as sleep } from 'node:timers/promises';
import type { AttemptFacts } from '../../core/facts.ts';
import type { Feed } from '../../core/feed.ts';
import type { Scope } from '../../core/scope.ts';
import { describeWarnings } from '../../model/call.ts';
import { classify, type TurnEnding } from '../../model/classify.ts';
import { ProviderFailure } from '../../model/errors.ts';
import { listSystemParts, type Model, type ModelRequest } from '../../model/model.ts';
import { RequestRepair } from '../../model/request-repair.ts';
import type { ModelResponse } from '../../model/response.ts';
import { Failure, type Outcome } from '../../protocol/failure.ts';
import { reasons, TEMPORARY_FAILURE } from '../../protocol/reasons.ts';
import type { Usage } from '../../protocol/usage.ts';
import { attemptFacts, emitBlocks, recordCall } from '../attempt.ts';
import { toGenAIMessages, toGenAITools } from '../message-capture.ts';
import type { AgentContext } from './context.ts';

const FIRST_DELAY_MS = 500;
const BACKOFF = { factor: 2, maxMs: 30_000 };
/** Most rate limits are by the minute. With this, the default number of retries outlasts one, whatever the jitter. */
const RATE_LIMIT_BACKOFF = { factor: 3, maxMs: 90_000 };
/** Silence is retried less often than other failures, since each try costs a whole idle timeout. */
const MAX_IDLE_RETRIES = 2;

const shownWarnings = new WeakMap<Feed, Set<string>>();

/**
 * Calls the model until an attempt is accepted. It works around a refusal where it can, retries temporary failures, and
 * then tries each fallback model.
 */
export async function callWithRetries(scope: Scope, context: AgentContext, request: TurnRequest): Promise<Turn> {
  const { budget, spec } = context.run;
  let retries = 0;
  let idleRetries = 0;
  let repair = new RequestRepair(context.models[0]);
  for (let attempts = 1; ; attempts++) {
    await scope.waitForSinks();
    const outcome = await budget.spend(scope, context.models[0], () => runAttempt(scope, context, request, repair));
    if (outcome.reason === 'completed') {
      warnOnce(scope, [...repair.confirm(), ...describeWarnings(outcome.value.model, outcome.value.response)]);
      return outcome.value;
    }
    scope.signal.throwIfAborted();

    const { reason, message } = outcome;
    const temporary = reasons[reason].exit === TEMPORARY_FAILURE;
    const [, fallback, ...others] = context.models;
    const mayRetry = (outcome instanceof ProviderFailure ? outcome.shouldRetry : undefined) ?? temporary;
    let delayMs = 0;
    if (mayRetry && retries < spec.maxRetries && (reason !== 'idle_timeout' || idleRetries++ < MAX_IDLE_RETRIES)) {
      delayMs = computeRetryDelay(outcome, retries++);
    } else if (fallback && (temporary || reason === 'quota')) {
      context.models = [fallback, ...others];
      retries = idleRetries = 0;
      repair = new RequestRepair(fallback);
    } else if (!repair.tryChange(outcome)) {
      throw outcome;
    }
    scope.emit({ type: 'retry', attempt: attempts, delayMs, reason, message, model: context.models[0].name });
    await sleep(delayMs, undefined, { signal: scope.signal });
  }
}

/** Every call of a run would give the same warnings. */
function warnOnce(scope: Scope, warnings: string[]): void {
  const shown = shownWarnings.get(scope.feed) ?? new Set();
  shownWarnings.set(scope.feed, shown);
  for (const warning of warnings) {
    if (!shown.has(warning)) scope.warn(warning);
    shown.add(warning);
  }
}

/** How long to wait after this many retries. Jitter keeps the jobs that failed together from coming back together. */
export function computeRetryDelay(failure: Failure, retries: number): number {
  const { factor, maxMs } = failure.reason === 'rate_limit' ? RATE_LIMIT_BACKOFF : BACKOFF;
  const backoff = Math.min(FIRST_DELAY_MS * factor ** retries, maxMs) * (0.5 + Math.random() / 2);
  const asked = (failure instanceof ProviderFailure && failure.retryAfterMs) || 0;
  return Math.ceil(asked > 0 ? asked + (Math.random() * FIRST_DELAY_MS) / 2 : backoff);
}

/** What the engine asks of the model in one turn. */
export interface TurnRequest extends Pick<ModelRequest, 'system' | 'tools' | 'cacheKey' | 'promptTokens'> {
  /** The history, which depends on the model that is asked. */
  messages(model: Model): ModelRequest['messages'];
  /** Whether a turn that is cut by length can still be continued. */
  mayBeCut: boolean;
  /** Whether the text is for the engine, as a summary is, and is not shown to the user. */
  internal?: boolean;
}

/** An attempt that was accepted. */
export interface Turn {
  messageID: string;
  model: Model;
  response: ModelResponse;
  usage: Usage;
  next: TurnEnding;
}

/** Makes one call to the agent's model, in a span of its own. */
function runAttempt(
  scope: Scope,
  context: AgentContext,
  request: TurnRequest,
  repair: RequestRepair,
): Promise<Outcome<Turn>> {
  const [model] = context.models;
  const { run, agent, session, depth, effort } = context;
  const { internal = false } = request;
  return scope.child<AttemptFacts, Turn>(attemptFacts(model), async (span) => {
    span.capture('instructions', () => listSystemParts(request.system).map((content) => ({ type: 'text', content })));
    span.capture('input', () => toGenAIMessages(request.messages(model)));
    if (request.tools.length > 0) span.capture('tools', () => toGenAITools(request.tools));
    const asked: ModelRequest = {
      ...request,
      messages: request.messages(model),
      temperature: agent.temperature,
      effort,
      thinking: run.spec.thinking && !internal,
      caller: { sessionID: session.id, isChild: depth > 0 },
    };
    const response = await recordCall(span, model, asked, { ...run.spec, internal, repair });
    const next = classify(response, model, span.signal);
    if (next === 'cut' && !request.mayBeCut) {
      const message = `The answer of ${model.name} was still cut by its output limit.`;
      throw new Failure(
        'output_limit',
        `${message} Ask for less, or raise the model's limit.output in config.`,
        span.facts.rawFinish,
      );
    }
    if (!internal && depth === 0) emitBlocks(span, response, run.spec.thinking);
    return { messageID: span.facts.messageID, model, response, usage: span.usage, next };
  });
}
