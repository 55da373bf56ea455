// Keys are masked before output is cut, since the part of a key that a cut leaves can no longer be recognised.
import { Failure } from '../protocol/failure.ts';
import { errorMessage } from '../util/errors.ts';
import type { Tool } from './tool.ts';

/** The most that one call shows the model. */
export const MAX_LINES = 2000;
export const MAX_BYTES = 50 * 1024;
export const NOT_UTF8_NOTE = 'Some of this is not valid UTF-8. \ufffd stands for the bytes that could not be decoded.';

/** Masks and then cuts what a tool returns or throws, for a tool whose output may have any size. */
export function withOutputLimit<Input>(run: Tool<Input>['run']): Tool<Input>['run'] {
  return async (input, context) => {
    const limit = (text: string): string => truncate(context.secrets.mask(text));
    try {
      const result = await run(input, context);
      return { ...result, output: limit(result.output) };
    } catch (error) {
      const message = limit(errorMessage(error));
      if (message === errorMessage(error)) throw error;
      throw error instanceof Failure ? new Failure(error.reason, message, error.code) : new Error(message);
    }
  };
}

/** The start of a text, within the limits: whole lines, unless the first alone is too long. */
export function head(text: string, maxLines: number = MAX_LINES, maxBytes: number = MAX_BYTES): string {
  let kept = text.slice(0, maxBytes + 1);
  if (Buffer.byteLength(kept) > maxBytes) {
    kept = kept.slice(0, new TextEncoder().encodeInto(kept, new Uint8Array(maxBytes)).read);
    kept = kept.slice(0, kept.lastIndexOf('\n') + 1) || kept;
  }
  let end = 0;
  for (let lines = 0; lines < maxLines; lines++) {
    end = kept.indexOf('\n', end) + 1;
    if (end === 0) return kept;
  }
  return kept.slice(0, end);
}

/** The end of a text, within the limits: whole lines, unless the last alone is too long. */
export function tail(text: string, maxLines: number = MAX_LINES, maxBytes: number = MAX_BYTES): string {
  const kept = fromWholeCharacter(Buffer.from(text.slice(-maxBytes - 1)).subarray(-maxBytes)).toString();
  const lines = splitLines(kept);
  const startsMidLine = kept.length < text.length && text[text.length - kept.length - 1] !== '\n';
  return lines
    .slice(startsMidLine && lines.length > 1 ? 1 : 0)
    .slice(-maxLines)
    .join('');
}

/** Each line with its ending. */
export function splitLines(text: string): string[] {
  const lines: string[] = [];
  for (let start = 0, end; start < text.length; start = end) {
    end = text.indexOf('\n', start) + 1 || text.length;
    lines.push(text.slice(start, end));
  }
  return lines;
}

/** The number of line breaks in a text. */
export function countBreaks(text: string): number {
  let count = 0;
  for (let at = text.indexOf('\n'); at >= 0; at = text.indexOf('\n', at + 1)) count++;
  return count;
}

/** Puts each line's number and a tab before it. */
export function numberLines(lines: string[], first: number): string {
  return lines.map((line, at) => `${first + at}\t${line}`).join('');
}

export function withoutLineNumbers(text: string): string {
  return text.replace(/(?<=^|\n)-?\d+\t/g, '');
}

/** Drops the rest of a UTF-8 character whose first byte was cut off. */
export function fromWholeCharacter(bytes: Buffer): Buffer {
  let start = 0;
  while (start < 3 && (bytes[start] ?? 0) >> 6 === 0b10) start++;
  return bytes.subarray(start);
}

/** Sets a remark of ours apart from a tool's own output. */
export function withNote(text: string, note: string): string {
  return `${text}${text === '' || text.endsWith('\n') ? '' : '\n'}[${note}]`;
}

/** The start of a text, with a note if it was cut. Mask the text first, as `withOutputLimit` does. */
export function truncate(text: string): string {
  const kept = head(text);
  if (kept.length === text.length) return text;
  const sizes = `${Buffer.byteLength(kept)} of ${Buffer.byteLength(text)} bytes`;
  return withNote(kept, `Cut after ${sizes}. For the rest, ask for a smaller part.`);
}
