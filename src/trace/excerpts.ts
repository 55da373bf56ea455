// What a drawing keeps of each line's content. Everything here is bounded, and printable.
import type { Attributes, RunEvent, StartEvent } from '../protocol/events.ts';
import { clip, oneLine, printable } from '../util/text.ts';
import { formatCount, formatDuration } from './format.ts';
import { formatVariant } from './job-summary.ts';

const MAX_EXCERPT = 2000;
const MAX_SUBJECT = 120;
/** Of one JSON value. It bounds nesting too. */
const MAX_VALUES = 200;

/** The arguments that say what a call is about, best first. Tools from elsewhere often use the same names as ours. */
const SUBJECTS = ['command', 'description', 'pattern', 'url', 'name', 'filePath', 'from', 'input', 'file_path', 'path'];
/** These repeat what a drawing shows anyway. */
const SHOWN_ELSEWHERE =
  /^(truerun\.(usage\.|terminal_reason|invocation\.id)|gen_ai\.(usage|operation)\.|error\.type|mlflow\.)/;

export type Detail = [label: string, text: string];

export function excerpt(text: string): string {
  const cut = text.length > MAX_EXCERPT ? `\n(${formatCount(text.length)} characters in all)` : '';
  return printable(clip(text, MAX_EXCERPT) + cut);
}

function lastPart(text: string): string {
  return text.length > MAX_EXCERPT ? `…${text.slice(1 - MAX_EXCERPT).toWellFormed()}` : text;
}

function json(value: unknown): string | undefined {
  let values = 0;
  return JSON.stringify(value, (_key, item: unknown) => (values++ < MAX_VALUES ? item : '…'), 2);
}

function extractContent(event: RunEvent): Record<string, string | undefined> {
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
      return { Input: json(event.part.state.input) };
    case 'tool_use':
      return { Output: event.part.state.output };
    case 'subagent_complete':
      return { Answer: event.text };
    case 'invocation_complete':
      return { Answer: event.text, Result: json(event.output) };
    case 'compaction_complete':
      return { Summary: event.summary };
    case 'check_complete':
    case 'setup_complete':
    case 'hook_complete':
      // What a test runner or an installer has to say is at the end.
      return { Command: event.command, Output: lastPart(event.output) };
    case 'retry':
      return { Retry: `${event.model} in ${formatDuration(event.delayMs)}, after ${event.reason}` };
    case 'permission_rejected':
      return { Refused: `${event.permission} ${event.patterns.join(', ')}` };
    case 'network_refused':
      return { 'Refused connection': `${event.host}:${event.port}` };
    case 'structured_output_rejected':
      return { 'Rejected result': event.errors.join('\n') };
    case 'warning':
      return { Warning: event.message };
    default:
      return {};
  }
}

export function extractDetails(event: RunEvent): Detail[] {
  return Object.entries(extractContent(event)).flatMap(([label, text]): Detail[] =>
    text ? [[label, excerpt(text)]] : [],
  );
}

export function formatAttributes(attributes: Attributes): string {
  const names = Object.keys(attributes).filter((name) => !SHOWN_ELSEWHERE.test(name));
  return excerpt(names.map((name) => `${name} = ${String(attributes[name])}`).join('\n'));
}

/** The command, file or task that a span is about. */
export function findCallSubject(start: StartEvent): string | undefined {
  if ('command' in start) return oneLine(start.command + formatVariant(start), MAX_SUBJECT);
  if (start.type !== 'tool_start') return undefined;
  const input = Object(start.part.state.input) as Record<string, unknown>;
  const subject = SUBJECTS.map((name) => input[name]).find((value) => typeof value === 'string');
  return subject && oneLine(subject, MAX_SUBJECT);
}
