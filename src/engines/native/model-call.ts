// Gets one accepted turn from the model. Each attempt has a span of its own.
import { setTimeout as sleep } from 'node:timers/promises';
import type { AttemptFacts } from '../../core/facts.ts';
import type { Delta } from '../../core/feed.ts';
import type { Scope } from '../../core/scope.ts';
import { MASK } from '../../core/secrets.ts';
import { callModel } from '../../model/call.ts';
import { classify, type TurnEnding } from '../../model/classify.ts';
import { ProviderFailure, toSafeCode } from '../../model/errors.ts';
import { listSystemParts, type Model, type ModelRequest } from '../../model/model.ts';
import type { ModelResponse } from '../../model/response.ts';
import { Failure, type Outcome } from '../../protocol/failure.ts';
import { reasons, TEMPORARY_FAILURE } from '../../protocol/reasons.ts';
import { splitCost, type Usage, singleCallUsage } from '../../protocol/usage.ts';
import { newID } from '../../util/ids.ts';
import { toGenAIMessages } from '../message-capture.ts';
import type { AgentContext } from './context.ts';

const FIRST_DELAY_MS = 500;
const MAX_DELAY_MS = 30_000;
/** Silence is retried less often than other failures, since each try costs a whole idle timeout. */
const MAX_IDLE_RETRIES = 2;

/** Calls the model until an attempt is accepted. It retries temporary failures, and then tries each fallback model. */
export async function callWithRetries(scope: Scope, context: AgentContext, request: TurnRequest): Promise<Turn> {
  const { budget, spec } = context.run;
  let retries = 0;
  let idleRetries = 0;
  for (let attempts = 1; ; attempts++) {
    await scope.waitForSinks();
    budget.beforeCall(scope);
    const outcome = await runAttempt(scope, context, request);
    if (outcome.reason === 'completed') return outcome.value;
    scope.signal.throwIfAborted();

    const { reason, message } = outcome;
    const temporary = reasons[reason].exit === TEMPORARY_FAILURE;
    const [, fallback, ...others] = context.models;
    let delayMs = 0;
    if (temporary && retries < spec.maxRetries && (reason !== 'idle_timeout' || idleRetries++ < MAX_IDLE_RETRIES)) {
      delayMs = computeRetryDelay(outcome, retries++);
    } else if (fallback && (temporary || reason === 'quota')) {
      context.models = [fallback, ...others];
      retries = idleRetries = 0;
    } else {
      throw outcome;
    }
    scope.emit({ type: 'retry', attempt: attempts, delayMs, reason, message, model: context.models[0].name });
    await sleep(delayMs, undefined, { signal: scope.signal });
  }
}

/** Jitter keeps the jobs that failed together from coming back together. */
function computeRetryDelay(failure: Failure, retries: number): number {
  const backoff = Math.min(FIRST_DELAY_MS * 2 ** retries, MAX_DELAY_MS) * (0.5 + Math.random() / 2);
  const asked = (failure instanceof ProviderFailure && failure.retryAfterMs) || 0;
  return Math.ceil(asked > 0 ? asked + (Math.random() * FIRST_DELAY_MS) / 2 : backoff);
}

/** What the engine asks of the model in one turn. */
export interface TurnRequest extends Pick<ModelRequest, 'system' | 'tools'> {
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
function runAttempt(scope: Scope, context: AgentContext, request: TurnRequest): Promise<Outcome<Turn>> {
  const [model] = context.models;
  const { providerID, modelID, system, server, contextWindow, maxOutputTokens: maxTokens } = model;
  const messageID = newID('msg');
  const about = { providerID, modelID, system, server, contextWindow, maxTokens };
  return scope.child<AttemptFacts, Turn>({ kind: 'attempt', messageID, ...about, text: '' }, async (span) => {
    span.capture('instructions', () => listSystemParts(request.system).map((content) => ({ type: 'text', content })));
    span.capture('input', () => toGenAIMessages(request.messages(model)));
    const response = await streamResponse(span, context, request);
    maskText(span, response);
    recordResponse(span, model, response);
    const next = classify(response, model, span.signal);
    if (next === 'cut' && !request.mayBeCut) {
      const message = `The answer of ${model.name} was still cut by its output limit.`;
      throw new Failure(
        'output_limit',
        `${message} Ask for less, or raise the model's limit.output in config.`,
        span.facts.rawFinish,
      );
    }
    if (!request.internal && context.depth === 0) emitBlocks(span, context, response);
    return { messageID, model, response, usage: span.usage, next };
  });
}

async function streamResponse(
  span: Scope<AttemptFacts>,
  context: AgentContext,
  request: TurnRequest,
): Promise<ModelResponse> {
  const { run, agent, session, depth, effort } = context;
  const [model] = context.models;
  const { facts } = span;
  const { messageID } = facts;
  const caller = { sessionID: session.id, isChild: depth > 0 };
  const thinking = run.spec.thinking && !request.internal;
  const started = performance.now();
  const { secrets } = span.feed;
  const masker = secrets.stream();
  const show = (kind: Delta['kind'], text: string): void => {
    if (kind === 'text') facts.text += text;
    if (text === '' || request.internal || span.signal.aborted) return;
    span.feed.delta({ kind, text, messageID, sessionID: session.id });
    if (kind === 'text' && run.spec.deltas && depth === 0) span.emit({ type: 'text_delta', messageID, delta: text });
  };
  let streaming: Delta['kind'] | undefined;
  const flush = (): void => streaming && show(streaming, masker.end());
  const response = await callModel(
    model,
    { ...request, messages: request.messages(model), temperature: agent.temperature, effort, thinking, caller },
    {
      signal: span.signal,
      secrets,
      idleMs: run.spec.idleTimeout,
      abort: (cause) => span.abort(cause),
      waitForSinks: () => span.waitForSinks(),
      onDelta(kind, text) {
        facts.secondsToFirstChunk ??= (performance.now() - started) / 1000;
        if (kind === 'input') return;
        if (kind !== streaming) flush();
        streaming = kind;
        show(kind, masker.push(text));
      },
    },
  );
  flush();
  return response;
}

/** Records the finish, usage and cost on the span, whether or not the turn is accepted. */
function recordResponse(span: Scope<AttemptFacts>, model: Model, response: ModelResponse): void {
  const { facts } = span;
  facts.finish = response.finish?.unified;
  facts.rawFinish = toSafeCode(response.finish?.raw);
  facts.responseID = response.metadata.id;
  facts.responseModel = response.metadata.modelId;
  facts.cost = model.computeCost?.(response.counts) ?? null;
  const billed = model.readBilledCost?.(response.rawUsage);
  if (billed !== undefined) facts.cost = splitCost(billed, facts.cost);
  span.usage = singleCallUsage(response.counts, facts.cost, response.isCutOff);
  span.capture('output', () => toGenAIMessages([{ role: 'assistant', content: response.parts }], facts.finish));
}

/** A block may begin or end inside a key, as when the output limit cuts a turn. Reasoning is signed, so it stays as it is. */
function maskText(span: Scope, response: ModelResponse): void {
  const before = response.text;
  for (const block of response.parts) if (block.type === 'text') block.text = span.feed.secrets.maskPart(block.text);
  if (response.text !== before) span.warn(`The model's text held a key, which is shown as ${MASK}.`);
}

function emitBlocks(span: Scope<AttemptFacts>, { run, session }: AgentContext, response: ModelResponse): void {
  for (const block of response.parts) {
    if (block.type === 'tool-call' || block.text === '' || (block.type === 'reasoning' && !run.spec.thinking)) continue;
    const text = span.feed.secrets.maskPart(block.text);
    const part = { text, sessionID: session.id, messageID: span.facts.messageID, time: block.time };
    const sequenceNum = span.sessionPosition.nextSequenceNum();
    span.emit(
      block.type === 'text'
        ? { type: 'text', part: { type: 'text', ...part }, sequenceNum }
        : { type: 'reasoning', part: { type: 'reasoning', ...part }, sequenceNum },
    );
  }
}
