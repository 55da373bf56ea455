// What a page keeps of each line's content. All of it is printable.
import type { Attributes, EventOf, RunEvent } from '../protocol/events.ts';
import { isObject } from '../util/json.ts';
import { printable } from '../util/text.ts';
import { type Edit, extractEdits } from './edits.ts';
import { keepEnds, MAX_EXCERPT } from './excerpts.ts';
import { formatDuration } from './format.ts';
import { failureMessage, isEnd } from './spans.ts';

/** In characters, of one text. */
const MAX_TEXT = 200_000;
/** Once this many characters are kept, only failed spans and the run's own lines keep more than an excerpt. */
const MAX_TOTAL = 50_000_000;
/** Of one JSON value. It bounds nesting too. */
const MAX_VALUES = 1000;
/** These repeat what a page shows anyway. */
const SHOWN_ELSEWHERE =
  /^(truerun\.(usage\.|terminal_reason|invocation\.id)|gen_ai\.(usage\.|operation\.|tool\.(name|type))|error\.type|mlflow\.)/;

/** A span's texts by their labels, in the order in which they came. */
export type Texts = Partial<Record<Label, string>>;

export type Label =
  | 'Prompt'
  | 'Reasoning'
  | 'Text'
  | 'Partial text'
  | 'Input'
  | 'Command'
  | 'Output'
  | 'Error'
  | 'Answer'
  | 'Result'
  | 'Summary'
  | 'Retry'
  | 'Refused'
  | 'Refused connection'
  | 'Rejected result'
  | 'Warning';

export interface SpanContent {
  texts: Texts;
  /** One `name = value` on each line. */
  attributes: string;
  edits?: Edit[];
}

function formatJSON(value: unknown): string | undefined {
  let values = 0;
  return JSON.stringify(value, (_key, item: unknown) => (values++ < MAX_VALUES ? item : '…'), 2);
}

/** One argument on each line. A string is shown as it is, since JSON's escapes make code unreadable. */
function formatInput(input: unknown): string | undefined {
  if (!isObject(input)) return formatJSON(input);
  const lines = Object.entries(input).map(([name, value]) => {
    if (typeof value !== 'string') return `${name}: ${formatJSON(value)}`;
    return `${name}:${value.includes('\n') ? '\n' : ' '}${value}`;
  });
  return lines.join('\n');
}

function extractTexts(event: RunEvent): { [Name in Label]?: string | undefined } {
  switch (event.type) {
    case 'user_message':
      return { Prompt: event.parts.map((part) => (part.type === 'text' ? part.text : `[${part.mime}]`)).join('\n') };
    case 'text':
      return { Text: event.part.text };
    case 'reasoning':
      return { Reasoning: event.part.text };
    case 'message_complete':
    case 'subagent_message_complete':
      return { 'Partial text': event.partialText };
    case 'tool_start':
      return { Input: formatInput(event.part.state.input) };
    case 'tool_use':
      return { Output: event.part.state.output };
    case 'subagent_complete':
      return { Answer: event.text };
    case 'invocation_complete':
      return { Answer: event.text, Result: formatJSON(event.output) };
    case 'compaction_complete':
      return { Summary: event.summary };
    case 'check_start':
    case 'setup_start':
    case 'hook_start':
      return { Command: event.command };
    case 'check_complete':
    case 'setup_complete':
    case 'hook_complete':
      return { Output: event.output };
    case 'retry':
      return { Retry: `${event.model} in ${formatDuration(event.delayMs)}, after ${event.reason}` };
    case 'permission_rejected':
      return { Refused: `${event.permission} ${event.patterns.join(', ')}` };
    case 'network_refused':
      return { 'Refused connection': `${event.host}:${event.port}. ${event.fix}` };
    case 'structured_output_rejected':
      return { 'Rejected result': event.errors.join('\n') };
    case 'warning':
      return { Warning: event.message };
    default:
      return {};
  }
}

export function formatAttributes(attributes: Attributes): string {
  const names = Object.keys(attributes).filter((name) => !SHOWN_ELSEWHERE.test(name));
  return printable(keepEnds(names.map((name) => `${name} = ${String(attributes[name])}`).join('\n'), MAX_EXCERPT));
}

/** Takes the content out of one stream's lines, within the limits. */
export class ContentReader {
  #total = 0;

  /** The texts of one line. `isImportant` exempts them from the limit on the whole stream. */
  readTexts(event: RunEvent, isImportant: boolean): [Label, string][] {
    const texts = { ...extractTexts(event), Error: isEnd(event) ? failureMessage(event) : undefined };
    return Object.entries(texts).flatMap(([label, text]): [Label, string][] =>
      text ? [[label as Label, this.keep(text, isImportant)]] : [],
    );
  }

  readEdits(event: EventOf<'tool_use'>): Edit[] {
    return extractEdits(event).map(({ path, oldText, newText, line }) => ({
      path: this.keep(path),
      oldText: oldText && this.keep(oldText),
      newText: this.keep(newText),
      line,
    }));
  }

  keep(text: string, isImportant = false): string {
    const kept = printable(keepEnds(text, isImportant || this.#total < MAX_TOTAL ? MAX_TEXT : MAX_EXCERPT));
    this.#total += kept.length;
    return kept;
  }
}
