// Records one call to a model in its span. Every engine does it here, so the same reply gives the same events.
import type { AttemptFacts } from '../core/facts.ts';
import type { Delta } from '../core/feed.ts';
import type { Scope } from '../core/scope.ts';
import { MASK } from '../core/secrets.ts';
import { type CallContext, callModel } from '../model/call.ts';
import { toSafeCode } from '../model/errors.ts';
import type { Model, ModelRequest } from '../model/model.ts';
import type { ModelResponse } from '../model/response.ts';
import type { RunSpec } from '../options/spec.ts';
import { singleCallUsage, splitCost } from '../protocol/usage.ts';
import { newID } from '../util/ids.ts';
import { toGenAIMessages } from './message-capture.ts';

export interface AttemptOptions extends Pick<RunSpec, 'idleTimeout' | 'deltas'>, Pick<CallContext, 'repair'> {
  /** Whether the text is for the agent itself, as a summary is, and is not shown to the user. */
  internal: boolean;
}

/** What is known of an attempt before it starts. */
export function attemptFacts(model: Model): AttemptFacts {
  const { providerID, modelID, system, server, contextWindow } = model;
  const about = { providerID, modelID, system, server, contextWindow };
  return { kind: 'attempt', messageID: newID('msg'), ...about, text: '' };
}

/** Calls the model, shows its text as it arrives, and records the response, whether or not it is a success. */
export async function recordCall(
  span: Scope<AttemptFacts>,
  model: Model,
  request: ModelRequest,
  options: AttemptOptions,
): Promise<ModelResponse> {
  const response = await streamResponse(span, model, request, options);
  maskText(span, response);
  recordResponse(span, model, response);
  return response;
}

async function streamResponse(
  span: Scope<AttemptFacts>,
  model: Model,
  request: ModelRequest,
  { idleTimeout, deltas, internal, repair }: AttemptOptions,
): Promise<ModelResponse> {
  const { facts } = span;
  const { messageID } = facts;
  const { sessionID, isChild } = request.caller;
  const started = performance.now();
  const { secrets } = span.feed;
  const masker = secrets.stream();
  const show = (kind: Delta['kind'], text: string): void => {
    if (kind === 'text') facts.text += text;
    if (text === '' || internal || span.signal.aborted) return;
    span.feed.delta({ kind, text, messageID, sessionID });
    if (kind === 'text' && deltas && !isChild) span.emit({ type: 'text_delta', messageID, delta: text });
  };
  let streaming: Delta['kind'] | undefined;
  const flush = (): void => streaming && show(streaming, masker.end());
  const response = await callModel(model, request, {
    signal: span.signal,
    secrets,
    headers: span.providerHeaders,
    repair,
    idleMs: idleTimeout,
    abort: (cause) => span.abort(cause),
    waitForSinks: () => span.waitForSinks(),
    onDelta(kind, text) {
      facts.secondsToFirstChunk ??= (performance.now() - started) / 1000;
      if (kind === 'input') return;
      if (kind !== streaming) flush();
      streaming = kind;
      show(kind, masker.push(text));
    },
  });
  flush();
  return response;
}

/** Records the finish, usage and cost on the span, whether or not the turn is accepted. */
function recordResponse(span: Scope<AttemptFacts>, model: Model, response: ModelResponse): void {
  const { facts } = span;
  facts.maxTokens = response.outputLimit;
  facts.finish = response.finish?.unified;
  facts.rawFinish = toSafeCode(response.finish?.raw);
  facts.responseID = response.metadata.id;
  facts.responseModel = response.metadata.modelId;
  facts.cost = model.computeCost?.(response.counts) ?? null;
  const billed = model.readBilledCost?.(response.rawUsage);
  if (billed !== undefined) facts.cost = splitCost(billed, facts.cost);
  span.usage = singleCallUsage(response.counts, facts.cost, response.isCutOff);
  span.capture('output', () =>
    toGenAIMessages([{ role: 'assistant', content: response.parts }], facts.finish ?? 'error'),
  );
}

/** A block may begin or end inside a key, as when the output limit cuts a turn. Reasoning is signed, so it stays as it is. */
function maskText(span: Scope, response: ModelResponse): void {
  const before = response.text;
  for (const block of response.parts) if (block.type === 'text') block.text = span.feed.secrets.maskPart(block.text);
  if (response.text !== before) span.warn(`The model's text held a key, which is shown as ${MASK}.`);
}

/** Publishes the text of an accepted response, and with `thinking` its reasoning too. */
export function emitBlocks(span: Scope<AttemptFacts>, response: ModelResponse, thinking: boolean): void {
  const { sessionID } = span.sessionPosition.session;
  for (const block of response.parts) {
    if (block.type === 'tool-call' || block.text === '' || (block.type === 'reasoning' && !thinking)) continue;
    const text = span.feed.secrets.maskPart(block.text);
    const { messageID } = span.facts;
    const sequenceNum = span.sessionPosition.nextSequenceNum();
    const part = { id: `prt_${messageID}_${sequenceNum}`, text, sessionID, messageID, time: block.time };
    span.emit(
      block.type === 'text'
        ? { type: 'text', part: { type: 'text', ...part }, sequenceNum }
        : { type: 'reasoning', part: { type: 'reasoning', ...part }, sequenceNum },
    );
  }
}
