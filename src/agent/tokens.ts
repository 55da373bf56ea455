// Rough sizes, which decide only when to compact. They are never reported as usage.
import type { Entry } from '../session/session.ts';

export const CHARS_PER_TOKEN = 4;
/** An image or a PDF costs far less than its base64. */
const TOKENS_PER_FILE = 2000;

const estimates = new WeakMap<Entry, number>();

export function estimateTokens(entry: Entry): number {
  if (entry.type !== 'message') return entry.type === 'summary' ? entry.text.length / CHARS_PER_TOKEN : 0;
  let tokens = estimates.get(entry);
  if (tokens === undefined) {
    tokens = 0;
    for (const part of entry.message.content) {
      tokens += part.type === 'file' ? TOKENS_PER_FILE : JSON.stringify(part).length / CHARS_PER_TOKEN;
    }
    estimates.set(entry, tokens);
  }
  return tokens;
}

/** The size of the next request: the provider's last count since any summary, and an estimate of what followed it. */
export function contextTokens(entries: readonly Entry[]): number {
  let tokens = 0;
  for (let at = entries.length - 1; at >= 0; at--) {
    const entry = entries[at]!;
    if (entry.type === 'message' && entry.contextTokens) return tokens + entry.contextTokens;
    tokens += estimateTokens(entry);
    if (entry.type === 'summary') break;
  }
  return tokens;
}
