// One start of the wrapped program. It records each model call, holds the program to the limits, and gives the verdict.
import { setMaxListeners } from 'node:events';
import type { LanguageModelV4Message } from '@ai-sdk/provider';
import type { AttemptFacts, SessionFacts } from '../../core/facts.ts';
import type { Scope } from '../../core/scope.ts';
import { classify } from '../../model/classify.ts';
import { isUnparsable } from '../../model/errors.ts';
import type { Model, ModelRequest } from '../../model/model.ts';
import type { RunSpec } from '../../options/spec.ts';
import { Failure, type Outcome } from '../../protocol/failure.ts';
import { noUsage, type Usage } from '../../protocol/usage.ts';
import { attemptFacts, emitBlocks, recordCall } from '../attempt.ts';
import type { Budget } from '../budget.ts';
import type { Answer } from '../engine.ts';
import { toGenAIMessages, toGenAITools } from '../message-capture.ts';
import type { AgentRow } from './agents/index.ts';
import type { AcceptedReply, ObservedConversation } from './conversation.ts';
import { Conversations } from './conversations.ts';
import type { GatewayListener, ModelCall } from './gateway.ts';
import type { Relay } from './relay.ts';
import type { ReplayModels } from './replay.ts';
import type { CallRequest, RequestMessage } from './wires/wire.ts';

/** How long an upstream may leave a complete reply open. */
const LINGER_MS = 250;
const MAX_WARNINGS = 20;
/** The end of advice that suits only `run`. A wrapped program chooses its model, and does its own retrying. */
const RUN_ADVICE = /, or (give a --fallback-model|raise --max-retries)\.$/;
/** An adapter must be asked something, though only the reply matters here. */
const NO_QUESTION: LanguageModelV4Message[] = [{ role: 'user', content: [{ type: 'text', text: '.' }] }];

/** What all the rounds of a run share. */
export interface RoundContext {
  spec: RunSpec;
  budget: Budget;
  agent: AgentRow;
  models: ReplayModels;
  /** Throws for a `PROVIDER/MODEL` that the program may not call. */
  checkModel: ((name: string) => void) | undefined;
  /** Sees the messages of each request of the main conversation, before its call is recorded. */
  onMainRequest(scope: Scope<SessionFacts>, messages: RequestMessage[]): void;
}

/** A call whose record is not complete yet. */
interface PendingCall {
  relay?: Relay;
  recorded?: Promise<void>;
}

export class Round implements GatewayListener {
  /** Aborted when the program must be stopped. */
  readonly signal: AbortSignal;
  readonly #stopping = new AbortController();
  readonly #scope: Scope<SessionFacts>;
  readonly #context: RoundContext;
  readonly #conversations: Conversations;
  readonly #pending = new Set<PendingCall>();
  readonly #warnings = new Set<string>();
  /** The calls that began a reply and failed with unknown usage. */
  #unmetered = 0;

  constructor(scope: Scope<SessionFacts>, context: RoundContext) {
    this.signal = AbortSignal.any([scope.signal, this.#stopping.signal]);
    // Each call in progress may listen, and Node warns of a leak past ten.
    setMaxListeners(0, scope.signal);
    this.#scope = scope;
    this.#context = context;
    this.#conversations = new Conversations(scope, context.spec, context.budget);
  }

  onCall(call: ModelCall): Promise<void> {
    const pending: PendingCall = {};
    pending.recorded = this.#handle(call, pending)
      .catch((error: unknown) => {
        const failure = Failure.from(error);
        call.refuse(failure);
        // At the turn limit the checks may still find the work done, so only the program stops.
        if (failure.reason !== 'turn_limit') this.#scope.root.abort(failure);
        this.#stopping.abort(failure);
      })
      .finally(() => this.#pending.delete(pending));
    this.#pending.add(pending);
    return pending.recorded;
  }

  onRefused(message: string): void {
    this.#warnOnce(message);
  }

  /** Gives the verdict once the program has exited and its connections are closed. */
  async finish(exitCode: number): Promise<Answer> {
    await Promise.all([...this.#pending].map(async ({ recorded }) => recorded));
    await this.#conversations.end();
    const { main } = this.#conversations;
    if (main.last === 'answer' || main.last === 'cut') this.#scope.facts.text = main.text;
    const { callFailure, unfinished } = main;
    // No check can make up for a last call that failed.
    if (this.signal.aborted && callFailure) this.#scope.abort(Failure.from(this.signal.reason));
    this.signal.throwIfAborted();
    if (callFailure && callFailure.reason !== 'abandoned') throw callFailure;
    if (exitCode !== 0)
      throw new Failure(
        'agent_failed',
        `The program exited with ${exitCode}, and its model calls show no cause. See its own output.`,
      );
    if (callFailure) throw new Failure('agent_failed', "The program ended before the model's last reply was complete.");
    if (unfinished) throw new Failure('agent_failed', `The program ended ${unfinished}`);
    if (main.last !== undefined) return { text: main.text };
    const fix = 'Check that it takes its base URL and key from the environment, as docs/wrap.md describes.';
    throw new Failure(
      'setup_failed',
      `The program exited with 0, but the gateway saw no conversation with a model. ${fix}`,
    );
  }

  /** Whatever this throws stops the run. */
  async #handle(call: ModelCall, pending: PendingCall): Promise<void> {
    const { spec, budget, agent, models, checkModel } = this.#context;
    const { request, target } = call;
    const upstream = target instanceof Failure ? undefined : target;
    const model = await models.find(call, upstream);
    if (upstream) checkModel?.(model.name);
    await this.#scope.waitForSinks();
    // The program can be quicker than our reading of its last reply, whose usage and tool calls must come first.
    await Promise.all([...this.#pending].map(async ({ relay, recorded }) => relay?.isEnding && recorded));
    this.signal.throwIfAborted();

    const conversation = this.#conversations.assign(request, agent.classify?.(call.headers, call.body));
    conversation.callsInFlight++;
    if (conversation.kind === 'main') this.#context.onMainRequest(this.#scope, request.messages);
    const answered = conversation.kind === 'side' ? this.#conversations.findAnswered(request) : conversation;
    await answered?.takeResults(request).catch((error: unknown) => this.#stop(answered, Failure.from(error)));
    if (conversation.refusal) {
      conversation.callsInFlight--;
      return call.refuse(conversation.refusal);
    }
    if (upstream) budget.requirePrice(this.#scope, model);

    const facts: AttemptFacts = { ...attemptFacts(model), stream: request.stream };
    const markSide = (): unknown => (facts.side = conversation.kind === 'side' || undefined);
    let usage = noUsage;
    let hasBegun = false;
    const attempt = (): Promise<Outcome<AcceptedReply>> => {
      if (conversation.kind !== 'side') {
        budget.startTurn(this.#scope);
        conversation.turns++;
      }
      markSide();
      return conversation.scope.child(facts, async (span) => {
        try {
          return await this.#forward(span, call, model, conversation, pending);
        } finally {
          markSide();
          usage = span.usage;
          hasBegun = pending.relay?.status === 200;
        }
      });
    };
    const outcome = await budget.spend(this.#scope, upstream && model, attempt);
    if (outcome instanceof Failure) call.refuse(outcome);
    conversation.callsInFlight--;
    this.#scope.signal.throwIfAborted();
    conversation.recordOutcome(request, outcome);
    if (request.missingUsageOption && !(outcome instanceof Failure) && usage.status !== 'reported') {
      this.#warnOnce(`The program did not ask for usage, so it is unknown. Have it set ${request.missingUsageOption}.`);
    }
    this.#checkSpending(outcome, usage, hasBegun);

    const { callFailure } = conversation;
    if (conversation.kind === 'side') return;
    if (outcome instanceof Failure) {
      // As in `run`, a retry is part of the same turn.
      budget.refundTurns(1);
      conversation.turns--;
    }
    // A silent child may be retried like any other failure, but for the main conversation the wait has been long enough.
    const isSilent = callFailure?.reason === 'idle_timeout' && conversation.kind === 'main';
    if (callFailure && (isSilent || conversation.failures > spec.maxRetries)) this.#stop(conversation, callFailure);
    const isDone = conversation.last === 'answer' && conversation.callsInFlight === 0;
    if (conversation.kind === 'child' && isDone) await conversation.end();
  }

  /** Passes the call on, and reads the reply as `run` would. */
  async #forward(
    span: Scope<AttemptFacts>,
    call: ModelCall,
    model: Model,
    conversation: ObservedConversation,
    pending: PendingCall,
  ): Promise<AcceptedReply> {
    const { spec, models } = this.#context;
    const { request, target } = call;
    if (target instanceof Failure) {
      // Nothing was sent, so the usage is known.
      span.usage = noUsage;
      throw target;
    }
    const relay = (pending.relay = call.forward(target, span.providerHeaders));
    span.signal.addEventListener('abort', () => relay.cut());
    if (span.capturesContent) captureRequest(span, request, conversation);

    const caller = { sessionID: conversation.scope.facts.sessionID, isChild: conversation.kind === 'child' };
    const asked: ModelRequest = { system: '', messages: NO_QUESTION, tools: [], thinking: false, caller };
    const options = { ...spec, internal: conversation.kind === 'side' };
    const response = await recordCall(span, models.withReply(model, call, relay.copy), asked, options);
    relay.stopCopying(LINGER_MS, spec.idleTimeout);
    try {
      const next = classify(response, model, span.signal);
      if (conversation.kind === 'main') emitBlocks(span, response, spec.thinking);
      return { response, next };
    } catch (error) {
      // A program also leaves when it meets an error or damaged data, and then that is the cause.
      const isCutShort =
        Failure.from(error).reason === 'stream_incomplete' && !isUnparsable(response.streamError?.error);
      if (!relay.wasAbandoned || (response.httpStatus !== undefined && !isCutShort)) throw dropRunAdvice(error);
      throw new Failure('abandoned', 'The program closed the connection before the reply was complete.');
    }
  }

  /** A failed call may have no usage, as in `run`. But a program must not be able to spend without end in that way. */
  #checkSpending(outcome: Outcome<AcceptedReply>, usage: Usage, hasBegun: boolean): void {
    const { spec, budget } = this.#context;
    if (outcome instanceof Failure) {
      if (!hasBegun || usage.status === 'reported' || ++this.#unmetered <= spec.maxRetries + 1) return;
    }
    budget.afterCall(this.#scope, usage);
  }

  #warnOnce(message: string): void {
    if (this.#warnings.has(message) || this.#warnings.size >= MAX_WARNINGS) return;
    this.#warnings.add(message);
    this.#scope.warn(message);
  }

  /** A limit that the main conversation reaches stops the run. One that a child reaches fails only that child. */
  #stop(conversation: ObservedConversation, failure: Failure): void {
    const cause = failure.reason === 'abandoned' ? new Failure('agent_failed', failure.message) : failure;
    if (conversation.kind === 'main') throw cause;
    conversation.refusal = cause;
  }
}

function dropRunAdvice(error: unknown): unknown {
  if (error instanceof Failure) error.message = error.message.replace(RUN_ADVICE, '.');
  return error;
}

function captureRequest(
  span: Scope,
  { system, messages, tools }: CallRequest,
  conversation: ObservedConversation,
): void {
  const input = toGenAIMessages(messages.map(toCapturedMessage));
  span.capture('instructions', () => [{ type: 'text', content: system }]);
  span.capture('input', () => input);
  if (tools.length > 0) span.capture('tools', () => toGenAITools(tools.map((name) => ({ name }))));
  // The prompt is what the user says after the last answer. An opening request replaces an earlier one, since a
  // program's first call may turn out to have been a side call.
  const { facts } = conversation.scope;
  const answered = input.findLastIndex(({ role }) => role === 'assistant');
  if (conversation.kind === 'side' || (facts.prompts && (answered >= 0 || conversation.turns > 1))) return;
  facts.prompts = input.slice(answered + 1).filter(({ role }) => role === 'user');
}

function toCapturedMessage({ role, text, results }: RequestMessage): Parameters<typeof toGenAIMessages>[0][number] {
  const parts = results.map(({ id = '', name = '', content }) => {
    const output = { type: 'json', value: content as string } as const;
    return { type: 'tool-result', toolCallId: id, toolName: name, output } as const;
  });
  return { role, content: text ? [...parts, { type: 'text', text }] : parts };
}
