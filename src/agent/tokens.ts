// Rough sizes, which decide when to compact or to warn. They are never reported as usage.
import { historyOf } from '../session/history.ts';
import type { Entry, Message } from '../session/session.ts';

export const CHARS_PER_TOKEN = 4;
/** An image or a PDF costs far less than its base64. */
const TOKENS_PER_FILE = 2000;

type Part = Message['content'][number];

const estimates = new WeakMap<object, number>();

export function estimateTokens(messages: Message[]): number {
  let tokens = 0;
  for (const part of messages.flatMap((message): Part[] => message.content)) {
    // A result is wrapped afresh for each request.
    const key = part.type === 'tool-result' ? part.output : part;
    if (!estimates.has(key)) {
      estimates.set(key, part.type === 'file' ? TOKENS_PER_FILE : JSON.stringify(part).length / CHARS_PER_TOKEN);
    }
    tokens += estimates.get(key)!;
  }
  return tokens;
}

export function messagesIn(entries: readonly Entry[]): Message[] {
  return entries.flatMap((entry) => (entry.type === 'message' ? entry.message : []));
}

/** The size of the next request: the provider's last count since any summary, and an estimate of what followed it. */
export function contextTokens(entries: readonly Entry[]): number {
  const at = entries.findLastIndex(
    (entry) => entry.type === 'summary' || (entry.type === 'message' && entry.contextTokens),
  );
  const counted = entries[at];
  if (counted?.type !== 'message') return estimateTokens(historyOf(entries));
  return counted.contextTokens! + estimateTokens(messagesIn(entries.slice(at + 1)));
}
