// Stores the loop's messages in the session. Whatever a model said, the history must stay acceptable to every provider.
import type { LanguageModelV4ToolCall } from '@ai-sdk/provider';
import type { Scope } from '../../core/scope.ts';
import type { Secrets } from '../../core/secrets.ts';
import { findAttachedFiles } from '../../project/attached-files.ts';
import type { Outcome } from '../../protocol/failure.ts';
import { toTokenBuckets } from '../../protocol/usage.ts';
import type { Message, Session } from '../../session/session.ts';
import type { ToolResult } from '../../tools/tool.ts';
import { orUndefined } from '../../util/errors.ts';
import { newID } from '../../util/ids.ts';
import { isObject, tryParseJSON } from '../../util/json.ts';
import { toGenAIMessages } from '../message-capture.ts';
import type { AgentContext } from './context.ts';
import type { Turn } from './model-call.ts';

/** A tool call that the model made and that has been stored. */
export interface ToolCall {
  /** Unique in its session. */
  id: string;
  name: string;
  /** The arguments, or their raw text if they are not a JSON object. */
  input: object | string;
}

type AssistantPart = Extract<Message, { role: 'assistant' }>['content'][number];

/** Deeper arguments would overflow the stack of whoever writes or checks them. */
const MAX_ARGUMENT_DEPTH = 100;

const usedIDs = new WeakMap<Session, Set<string>>();

/** Stores what waits in the inbox, before the model is called with it. */
export function storePendingMessages(scope: Scope, context: AgentContext): void {
  const { run, session, inbox, agent, models, depth } = context;
  for (let message; (message = inbox.messages[0]); inbox.messages.shift()) {
    const { id, synthetic, key, typed } = message;
    const parts = message.parts.map((part) =>
      part.type === 'text' ? { ...part, text: maskForModel(scope, context, part.text) } : part,
    );
    const files = synthetic ? undefined : findAttachedFiles(run.environment.dir, message.parts);
    session.append({ type: 'message', id, message: { role: 'user', content: parts }, synthetic, key, typed, files });
    message.onInserted?.();
    if (!synthetic && scope.capturesContent) {
      (scope.sessionPosition.session.prompts ??= []).push(...toGenAIMessages([{ role: 'user', content: parts }]));
    }
    if (synthetic || depth > 0) continue;
    scope.emit({
      type: 'user_message',
      messageID: id,
      agent: agent.name,
      model: models[0].name,
      parts: parts.map((part) =>
        part.type === 'text' ? part : { type: 'file', mime: part.mediaType, filename: part.filename },
      ),
      sequenceNum: scope.sessionPosition.nextSequenceNum(),
    });
  }
}

/**
 * Masks text on its way to the model. The session records that it has happened, so that a later run does not save the
 * mask in a file, even if that run lacks the key.
 */
export function maskForModel({ feed: { secrets } }: Scope, { session }: AgentContext, text: string): string {
  const masked = secrets.mask(text);
  // If this cannot be stored, neither can the message that follows, and that reports the failure.
  if (secrets.hasMasked && !session.hasMasked) orUndefined(() => session.append({ type: 'settings', masked: true }));
  return masked;
}

/** Stores an accepted turn and returns the calls to run. A call from a turn that was cut is neither stored nor run. */
export function storeTurn(
  session: Session,
  { messageID, model, response, usage, next }: Turn,
  secrets: Secrets,
): ToolCall[] {
  const calls: ToolCall[] = [];
  const content = response.parts.flatMap((part): AssistantPart[] => {
    const providerOptions = part.providerMetadata;
    if (part.type !== 'tool-call') {
      return part.type === 'reasoning' || part.text.trim()
        ? [{ type: part.type, text: part.text.toWellFormed(), providerOptions }]
        : [];
    }
    if (next !== 'tools') return [];
    const call = { id: assignUniqueID(session, part), name: part.toolName, input: parseArguments(part) };
    calls.push(call);
    const input = typeof call.input === 'string' ? {} : secrets.serialize(call.input).value;
    return [{ type: 'tool-call', toolCallId: call.id, toolName: toLegalName(call), input, providerOptions }];
  });
  // Providers refuse a message that ends with reasoning.
  while (content.at(-1)?.type === 'reasoning') content.pop();
  const contextTokens = usage.status === 'reported' ? toTokenBuckets(usage)?.total : undefined;
  const message = { role: 'assistant', content } as const;
  session.append({ type: 'message', id: messageID, message, model: model.name, contextTokens, costUSD: usage.costUSD });
  return calls;
}

/** Stores how a call ended, and returns the text that the model will read. */
export function storeResult(session: Session, call: ToolCall, outcome: Outcome<ToolResult>): string {
  const type = outcome.reason === 'completed' ? 'text' : 'error-text';
  const value =
    (outcome.reason === 'completed' ? outcome.value.output : outcome.message).toWellFormed() || '(no output)';
  const result = {
    type: 'tool-result',
    toolCallId: call.id,
    toolName: toLegalName(call),
    output: { type, value },
  } as const;
  const files = outcome.reason === 'completed' ? outcome.value.views : undefined;
  const message: Message = { role: 'tool', content: [result] };
  session.append({ type: 'message', id: newID('msg'), message, files });
  return value;
}

function toLegalName({ name }: ToolCall): string {
  return name.replace(/^[^A-Za-z_]|[^\w-]/g, '_').slice(0, 64) || 'unnamed';
}

function assignUniqueID(session: Session, { toolCallId: given }: LanguageModelV4ToolCall): string {
  let used = usedIDs.get(session);
  if (!used) {
    const parts = session.entries.flatMap((entry) =>
      entry.type === 'message' && entry.message.role === 'assistant' ? entry.message.content : [],
    );
    used = new Set(parts.flatMap((part) => (part.type === 'tool-call' ? part.toolCallId : [])));
    usedIDs.set(session, used);
  }
  const id = /^([\w-]{1,40}|functions\.[\w-]{1,64}:\d{1,6})$/.test(given) && !used.has(given) ? given : newID('call');
  used.add(id);
  return id;
}

function parseArguments({ input }: LanguageModelV4ToolCall): object | string {
  const value = tryParseJSON(input.trim() || '{}');
  return isObject(value) && isStorable(value, MAX_ARGUMENT_DEPTH) ? value : input;
}

/** Providers refuse a history that holds half of a surrogate pair. */
function isStorable(value: unknown, depth: number): boolean {
  if (typeof value !== 'object' || !value) return typeof value !== 'string' || value.isWellFormed();
  return depth > 0 && Object.entries(value).every(([key, item]) => key.isWellFormed() && isStorable(item, depth - 1));
}
