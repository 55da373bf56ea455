import { MASK, type Secrets } from '../core/secrets.ts';
// Keys are masked before output is cut, since the part of a key that a cut leaves can no longer be recognised.
import { Failure } from '../protocol/failure.ts';
import { errorMessage } from '../util/errors.ts';
import type { Tool } from './tool.ts';
import { truncate } from './truncate.ts';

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
