// Keys are masked before output is cut, since the part of a key that a cut leaves can no longer be recognised.
import { MASK, type Secrets } from '../core/secrets.ts';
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

/** Masks text whose start was dropped. Its first characters go too, as they may be too few to recognise as a key's end. */
export function maskTail(text: string, secrets: Secrets): string {
  return secrets.maskPart(text).slice(MASK.length).toWellFormed();
}

/** The start of a text, within the limits: whole lines, unless the first alone is too long. */
export function head(text: string, maxLines: number = MAX_LINES): string {
  let kept = text.slice(0, MAX_BYTES + 1);
  if (Buffer.byteLength(kept) > MAX_BYTES) {
    kept = kept.slice(0, new TextEncoder().encodeInto(kept, new Uint8Array(MAX_BYTES)).read);
    kept = kept.slice(0, kept.lastIndexOf('\n') + 1) || kept;
  }
  let end = 0;
  for (let lines = 0; lines < maxLines; lines++) {
    end = kept.indexOf('\n', end) + 1;
    if (end === 0) return kept;
  }
  return kept.slice(0, end);
}

/** The end of a text, within the limits. */
export function tail(text: string): string {
  const lines = fromWholeCharacter(Buffer.from(text).subarray(-MAX_BYTES))
    .toString()
    .split(/(?<=\n)/);
  return lines.slice(-MAX_LINES).join('');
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
