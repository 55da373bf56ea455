import type { LanguageModelV4ToolResultPart } from '@ai-sdk/provider';
import type { Message, MessageEntry, SessionEntry, SummaryEntry } from './session.ts';

const MAX_QUOTED_CHARS = 16_000;
const INTERRUPTED = {
  type: 'error-text',
  value: 'This call was interrupted, outcome unknown. Check what it did before you repeat it.',
} as const;

/** What the model is sent: the last summary in place of what it covers, and a result straight after every call. */
export function buildHistory(entries: readonly SessionEntry[], model?: string): Message[] {
  const at = entries.findLastIndex((entry) => entry.type === 'summary');
  const summary = entries[at];
  if (summary?.type !== 'summary') return pairCallsWithResults(entries, model);
  const kept = entries.findLastIndex((entry) => entry.type === 'message' && entry.id === summary.keepFrom);
  const from = kept === -1 ? at : kept;
  return [
    buildSummaryMessage(summary, entries.slice(0, from), currentRequest(entries)),
    ...pairCallsWithResults(entries.slice(from), model),
  ];
}

/**
 * The message that replaces the summarised ones. A summary may distort what was asked, so the first and the latest
 * request are quoted too. Only the current request is quoted in full, or one that was too long would block its session
 * for good.
 */
function buildSummaryMessage(
  summary: SummaryEntry,
  covered: readonly SessionEntry[],
  current: Request | undefined,
): Message {
  const first = covered.find(isRequest);
  const latest = covered.findLast(isRequest);
  const quote = (heading: string, entry: Request | undefined): Request['message']['content'] =>
    entry
      ? [{ type: 'text', text: heading }, ...(entry === current ? entry.message.content : shortenRequest(entry))]
      : [];
  return {
    role: 'user',
    content: [
      ...quote("The user's first message was:", first),
      ...quote("The user's latest message before the summary was:", latest === first ? undefined : latest),
      { type: 'text', text: `The conversation so far, summarised to save room:\n\n${summary.text}` },
    ],
  };
}

function shortenRequest({ message }: Request): Request['message']['content'] {
  const words = message.content.map((part) => (part.type === 'text' ? part.text : `[${part.filename ?? 'a file'}]`));
  return [{ type: 'text', text: omitMiddle(words.join('\n'), MAX_QUOTED_CHARS) }];
}

/** Keeps the start, which says what was asked, and more of the end, which says where things stand. */
export function omitMiddle(text: string, max: number): string {
  return text.length <= max ? text : `${text.slice(0, max / 3)}\n[…]\n${text.slice((-2 * max) / 3)}`.toWellFormed();
}

type Request = MessageEntry & { message: { role: 'user' } };

/** The user's message that is being answered. No summary replaces it. */
export function currentRequest(entries: readonly SessionEntry[]): Request | undefined {
  return entries.findLast(isRequest);
}

function isRequest(entry: SessionEntry): entry is Request {
  return entry.type === 'message' && entry.message.role === 'user' && !entry.synthetic;
}

/** Reasoning and signatures are for the model that made them. Any other may refuse them. */
export function withoutReasoning(message: Message): Message {
  if (message.role !== 'assistant') return message;
  const said = message.content.filter((part) => part.type !== 'reasoning');
  return { role: 'assistant', content: said.map((part) => ({ ...part, providerOptions: undefined })) };
}

const plainID = (id: string): string => id.replace(/[.:]/g, '_').slice(-40);

/** Kimi needs its own `functions.read:0` back, which others refuse. */
function withPlainIDs(message: Message): Message {
  if (message.role !== 'assistant') return message;
  const content = message.content.map((part) =>
    part.type === 'tool-call' ? { ...part, toolCallId: plainID(part.toolCallId) } : part,
  );
  return { ...message, content };
}

/** Providers refuse a call with no result, a result with no call, and a message with nothing in it. */
function pairCallsWithResults(entries: readonly SessionEntry[], model: string | undefined): Message[] {
  const history: Message[] = [];
  const waiting = new Map<string, LanguageModelV4ToolResultPart>();
  for (const entry of entries) {
    if (entry.type !== 'message') continue;
    const isForeign = model !== undefined && entry.model !== model;
    const message = isForeign ? withPlainIDs(withoutReasoning(entry.message)) : entry.message;
    if (message.content.length === 0) continue;
    if (message.role === 'tool') {
      for (const part of message.content) {
        if (part.type !== 'tool-result') continue;
        const id = plainID(part.toolCallId);
        const result = waiting.get(id);
        if (result) result.output = part.output;
        waiting.delete(id);
      }
      continue;
    }
    history.push(message);
    const results: LanguageModelV4ToolResultPart[] = [];
    for (const part of message.content) {
      if (part.type !== 'tool-call' || part.providerExecuted) continue;
      results.push({ type: 'tool-result', toolCallId: part.toolCallId, toolName: part.toolName, output: INTERRUPTED });
      waiting.set(plainID(part.toolCallId), results.at(-1)!);
    }
    if (results.length > 0) history.push({ role: 'tool', content: results });
  }
  return history;
}
