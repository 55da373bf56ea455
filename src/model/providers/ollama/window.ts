// Unless it is told not to, Ollama drops what does not fit its context window, the task first, and reports no error.
import type { LanguageModelV4Prompt } from '@ai-sdk/provider';
import { Failure } from '../../../protocol/failure.ts';

/** The fields that we read from one line of an answer. */
export interface Chunk {
  error?: unknown;
  done?: boolean;
  done_reason?: string;
  prompt_eval_count?: number;
  eval_count?: number;
}

/** With these, a prompt that does not fit is refused, and an answer stops when the window is full. */
export const KEEP_WHOLE_PROMPT = { truncate: false, shift: false } as const;
/** The first version that obeys them. */
const MIN_VERSION = [0, 12, 6];
/** No version has had a smaller default. */
const SMALLEST_WINDOW = 2048;

/** What the user can do when a prompt or an answer does not fit. */
export const OVERFLOW_ADVICE =
  "Raise the model's limit.context in config, which sets Ollama's window, or give it less to read.";

/** A build from source calls itself 0.0.0, whatever its age. */
export function isRelease(version: number[] | undefined): version is number[] {
  return version?.some(Boolean) ?? false;
}

/** Throws if this version would ignore `KEEP_WHOLE_PROMPT`. */
export function rejectOldVersion(version: number[]): void {
  const difference = MIN_VERSION.map((part, at) => version[at]! - part).find(Boolean) ?? 0;
  if (difference >= 0) return;
  const problem = `Ollama ${version.join('.')} drops the start of a long prompt and reports no error.`;
  throw new Failure('request_rejected', `${problem} Upgrade it to ${MIN_VERSION.join('.')} or later.`);
}

/** An answer that filled the window cannot be continued, but it can be asked for again after a summary. */
export function rejectFullWindow(last: Chunk, window: number | undefined): void {
  if (window === undefined || (last.prompt_eval_count ?? 0) + (last.eval_count ?? 0) < window - 1) return;
  throw new Failure(
    'context_limit',
    `The answer filled Ollama's context window of ${window} tokens. ${OVERFLOW_ADVICE}`,
  );
}

/** Throws if a server of unknown version dropped text. A word takes at least one token, so a lower count shows that. */
export function rejectCutPrompt(last: Chunk, prompt: LanguageModelV4Prompt, window = SMALLEST_WINDOW): void {
  const words = prompt.flatMap(listTexts).reduce((sum, text) => sum + (text.match(/\S+/g)?.length ?? 0), 0);
  const read = last.prompt_eval_count;
  if (!read || words <= Math.max(read, Math.min(window, SMALLEST_WINDOW))) return;
  throw new Failure(
    'context_limit',
    `Ollama read only ${read} tokens of a prompt of ${words} words. ${OVERFLOW_ADVICE}`,
  );
}

function listTexts(message: LanguageModelV4Prompt[number]): string[] {
  if (message.role === 'system') return [message.content];
  return message.content.flatMap((part) => {
    if (part.type === 'text') return part.text;
    return part.type === 'tool-result' && part.output.type === 'text' ? part.output.value : [];
  });
}
