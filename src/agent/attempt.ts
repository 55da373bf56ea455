import { Failure, type Outcome } from '../contract/failure.ts';
import { newID } from '../contract/ids.ts';
import { shareOut, type Usage, usageOfCall } from '../contract/usage.ts';
import { callModel, type ModelRequest } from '../model/call.ts';
import { classify, type Next } from '../model/classify.ts';
import { billIn } from '../model/counts.ts';
import type { Model } from '../model/model.ts';
import { token } from '../model/refusal.ts';
import type { Reply } from '../model/reply.ts';
import type { Message } from '../session/session.ts';
import type { AttemptFacts } from '../telemetry/facts.ts';
import type { Scope } from '../telemetry/scope.ts';
import { conventionalMessages } from './capture.ts';
import type { Seat } from './seat.ts';
import { estimateTokens } from './tokens.ts';

const SMALLEST_WINDOW = 2048;

export interface Question extends Pick<ModelRequest, 'system' | 'tools'> {
  /** The history, which depends on the model that is asked. */
  messages(model: Model): ModelRequest['messages'];
  /** Whether a turn that is cut by length can still be continued. */
  mayBeCut: boolean;
  /** Its text is for us, not for the user. */
  aside?: boolean;
}

/** An attempt that was accepted. */
export interface Turn {
  messageID: string;
  model: Model;
  reply: Reply;
  usage: Usage;
  next: Next;
}

/** One call to the seat's model, in a span of its own. */
export function attempt(scope: Scope, seat: Seat, question: Question): Promise<Outcome<Turn>> {
  const [model] = seat.models;
  const { providerID, modelID, system, server, contextWindow, maxOutputTokens: maxTokens } = model;
  const messageID = newID('msg');
  const about = { providerID, modelID, system, server, contextWindow, maxTokens };
  return scope.child<AttemptFacts, Turn>({ kind: 'attempt', messageID, ...about, text: '' }, async (span) => {
    span.capture('instructions', () => [{ type: 'text', content: question.system }]);
    span.capture('input', () => conventionalMessages(question.messages(model)));
    const reply = await listen(span, seat, question);
    record(span, model, reply);
    const next = classify(reply, model, span.signal);
    if (model.system === 'ollama') warnIfCut(span, question.messages(model));
    if (next === 'cut' && !question.mayBeCut) {
      const message = `The answer of ${model.name} was still cut by its output limit.`;
      throw new Failure(
        'output_limit',
        `${message} Ask for less, or raise the model's limit.output in config.`,
        span.facts.rawFinish,
      );
    }
    if (!question.aside && seat.depth === 0) publish(span, seat, reply);
    return { messageID, model, reply, usage: span.usage, next };
  });
}

function listen(span: Scope<AttemptFacts>, seat: Seat, question: Question): Promise<Reply> {
  const { crew, agent, session, depth, effort } = seat;
  const [model] = seat.models;
  const { facts } = span;
  const { messageID } = facts;
  const asker = { sessionID: session.id, agent: agent.name, child: depth > 0 };
  const thinking = crew.thinking && !question.aside;
  const started = performance.now();
  return callModel(
    model,
    { ...question, messages: question.messages(model), temperature: agent.temperature, effort, thinking, asker },
    {
      signal: span.signal,
      secrets: span.feed.secrets,
      idleMs: crew.limits.idleTimeoutMs,
      abort: (cause) => span.abort(cause),
      room: () => span.room(),
      onDelta(kind, text) {
        facts.secondsToFirstChunk ??= (performance.now() - started) / 1000;
        if (kind === 'text') facts.text += text;
        if (kind === 'input' || question.aside || span.signal.aborted) return;
        span.feed.delta({ kind, text, messageID, sessionID: session.id });
        if (kind === 'text' && crew.deltas && depth === 0) span.emit({ type: 'text_delta', messageID, delta: text });
      },
    },
  );
}

/** What the provider said of the call is kept whether or not the turn is accepted. */
function record(span: Scope<AttemptFacts>, model: Model, reply: Reply): void {
  const { facts } = span;
  facts.finish = reply.finish?.unified;
  facts.rawFinish = token(reply.finish?.raw);
  facts.responseID = reply.response.id;
  facts.responseModel = reply.response.modelId;
  facts.cost = model.costOf?.(reply.counts) ?? null;
  const billed = model.system === 'openrouter' ? billIn(reply.rawUsage) : undefined;
  if (billed !== undefined) facts.cost = shareOut(billed, facts.cost);
  span.usage = usageOfCall(reply.counts, facts.cost, reply.cutOff);
  span.capture('output', () => conventionalMessages([{ role: 'assistant', content: reply.parts }], facts.finish));
}

/** Ollama drops what does not fit its window, and answers as if nothing had happened. Only its count gives that away. */
function warnIfCut(span: Scope, sent: ModelRequest['messages']): void {
  const [counted, estimate] = [span.usage.inputTokens ?? Infinity, Math.round(estimateTokens(sent as Message[]))];
  if (counted * 2 >= estimate || estimate < SMALLEST_WINDOW) return;
  const fix = 'Start it with a larger OLLAMA_CONTEXT_LENGTH, and set the same limit.context in config.';
  span.warn(`Ollama read ${counted} tokens of about ${estimate}, so it has probably cut the prompt. ${fix}`);
}

function publish(span: Scope<AttemptFacts>, { crew, session }: Seat, reply: Reply): void {
  for (const block of reply.parts) {
    if (block.type === 'tool-call' || block.text === '' || (block.type === 'reasoning' && !crew.thinking)) continue;
    const part = { text: block.text, sessionID: session.id, messageID: span.facts.messageID, time: block.time };
    const sequenceNum = span.place.nextSequenceNum();
    span.emit(
      block.type === 'text'
        ? { type: 'text', part: { type: 'text', ...part }, sequenceNum }
        : { type: 'reasoning', part: { type: 'reasoning', ...part }, sequenceNum },
    );
  }
}
