// Makes one call to a model. The adapter is used directly, since retries, tools and telemetry are ours.
import type { LanguageModelV4, LanguageModelV4CallOptions, LanguageModelV4StreamPart } from '@ai-sdk/provider';
import type { Secrets } from '../core/secrets.ts';
import { Failure } from '../protocol/failure.ts';
import { MIB } from '../util/bytes.ts';
import { InlineReasoningSplitter, restoreInlineReasoning, splitAtClosingTag } from './inline-reasoning.ts';
import { listSystemParts, type Model, type ModelRequest } from './model.ts';
import { dialects } from './providers/index.ts';
import type { RequestRepair } from './request-repair.ts';
import { ModelResponse } from './response.ts';
import { CallMonitor } from './transport.ts';

/** This is far above any model's output limit. It stops a server that streams for ever. */
const MAX_RESPONSE_CHARS = 64 * MIB;
const PARTS_BETWEEN_PAUSES = 512;
const SECRET_HEADERS = ['authorization', ...dialects.flatMap(({ secretHeaders }) => secretHeaders ?? [])];
const DELTA_KINDS = { 'text-delta': 'text', 'reasoning-delta': 'reasoning', 'tool-input-delta': 'input' } as const;

/** How the caller controls a call and follows its output. */
export interface CallContext {
  signal: AbortSignal;
  /** How long the server may stay silent, or 0 for no limit. */
  idleMs: number;
  secrets: Secrets;
  /** Added to the adapter's own. */
  headers?: Record<string, string> | undefined;
  /** Without it, the request is sent as the adapter makes it. */
  repair?: RequestRepair | undefined;
  /** Must abort `signal` with this cause. */
  abort(cause: Failure): void;
  /** Called for each piece of output. Tool arguments are of kind `input`. */
  onDelta(kind: 'text' | 'reasoning' | 'input', text: string): void;
  /** Waits until the readers of the output have caught up. The idle timers are stopped meanwhile. */
  waitForSinks(): Promise<void>;
}

/** Streams one response. It never rejects, since any error is recorded in the response. */
export async function callModel(model: Model, request: ModelRequest, context: CallContext): Promise<ModelResponse> {
  const { signal, repair } = context;
  const response = new ModelResponse();
  const monitor = new CallMonitor(context.idleMs, (cause) => context.abort(cause));
  monitor.editBody = repair?.editBody.bind(repair);
  model.transport?.monitors.set(signal, monitor);
  monitor.start();
  try {
    const adapter = await chooseAdapter(model, signal);
    const wanted = (await model.answerLimit?.(request)) ?? model.maxOutputTokens;
    response.outputLimit = repair ? repair.startAttempt(wanted, request.promptTokens ?? 0) : wanted;
    const options = await buildCallOptions(model, request);
    const { stream } = await adapter.doStream({
      ...options,
      maxOutputTokens: response.outputLimit,
      abortSignal: signal,
      headers: context.headers,
    });
    await readStream(stream.getReader(), new InlineReasoningSplitter(request), response, monitor, context);
    splitAtClosingTag(response, request);
  } catch (error) {
    response.thrownError = { error };
  }
  monitor.stop();
  model.transport?.monitors.delete(signal);
  if (model.detectors?.some((detector) => detector.recognizes(response.thrownError?.error))) {
    return callModel(model, request, context);
  }
  for (const name of SECRET_HEADERS) context.secrets.add(monitor.sentHeaders[name]);
  response.httpStatus = monitor.status;
  response.incomplete ||= monitor.incomplete;
  if (monitor.strayError) response.streamError = { error: monitor.strayError };
  return response;
}

async function chooseAdapter({ adapter, detectors = [] }: Model, signal: AbortSignal): Promise<LanguageModelV4> {
  for (const detector of detectors) {
    const replacement = await detector.findAdapter(signal);
    if (replacement) return replacement;
  }
  return adapter;
}

async function buildCallOptions(model: Model, request: ModelRequest): Promise<LanguageModelV4CallOptions> {
  const { system, tools, temperature, effort } = request;
  let history = request.messages.map(restoreInlineReasoning);
  for (const dialect of dialects) history = dialect.adaptHistory?.(model.family, history) ?? history;
  const marks = request.cacheKey ? model.cacheMarks : undefined;
  if (marks?.last) history = history.with(-1, { ...history.at(-1)!, providerOptions: marks.last });
  // Many chat templates allow only one system message, so the parts stay apart only where a mark goes between them.
  const [first = '', second] = marks ? listSystemParts(system) : [listSystemParts(system).join('\n\n')];
  return {
    prompt: [
      { role: 'system', content: first, providerOptions: marks?.system },
      ...(second ? [{ role: 'system', content: second } as const] : []),
      ...history,
    ],
    tools: tools.length > 0 ? tools : undefined,
    temperature,
    reasoning: effort,
    providerOptions: await model.options?.(request),
    // Where we cannot see the bytes, only the raw chunks show what the adapter leaves out.
    includeRawChunks: !model.transport,
  };
}

async function readStream(
  reader: ReadableStreamDefaultReader<LanguageModelV4StreamPart>,
  splitter: InlineReasoningSplitter,
  response: ModelResponse,
  monitor: CallMonitor,
  context: CallContext,
): Promise<void> {
  context.signal.addEventListener('abort', () => void reader.cancel().catch(() => {}));
  context.signal.throwIfAborted();
  for (let count = 0, size = 0; ;) {
    const { done, value: part } = await reader.read();
    for (const piece of done ? splitter.flush() : splitter.push(part)) {
      response.add(piece);
      if ('delta' in piece && piece.delta !== '') context.onDelta(DELTA_KINDS[piece.type], piece.delta);
    }
    if (done) return;
    // A raw chunk may be a keep-alive, and some servers send an empty delta as one.
    if (part.type === 'raw' || ('delta' in part && part.delta === '')) continue;
    if ('delta' in part) {
      size += part.delta.length;
    } else if (part.type === 'tool-call') {
      context.onDelta('input', '');
    } else if (part.type === 'error') {
      monitor.endSoon();
    }
    if (part.type !== 'ping') monitor.onContent();
    if (size > MAX_RESPONSE_CHARS) {
      context.abort(new Failure('output_limit', "The model's turn passed 64 MiB. Set limit.output for it in config."));
    }
    if (++count % PARTS_BETWEEN_PAUSES === 0) {
      monitor.stop();
      await context.waitForSinks();
      monitor.start();
    }
  }
}

/** What the user should know of an adapter's warnings. */
export function describeWarnings({ name, maxOutputTokens }: Model, { warnings }: ModelResponse): string[] {
  return warnings.flatMap((warning) => {
    // A deprecation is about our own code, and an adapter's default output limit matters only when a turn is cut.
    if (warning.type === 'deprecated') return [];
    if (warning.type === 'other') return `${name}: ${warning.message}`;
    if (warning.feature === 'maxOutputTokens' && maxOutputTokens === undefined) return [];
    const setting = warning.feature === 'reasoning' ? '--variant' : warning.feature;
    const problem = warning.type === 'unsupported' ? 'is not supported' : 'was adapted';
    return `${name}: ${setting} ${problem}. ${warning.details ?? ''}`.trim();
  });
}
