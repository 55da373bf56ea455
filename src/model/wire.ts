// What we know of each API's bytes: which events belong to it, and how to change a request that a server refuses.
import { isObject } from '../util/json.ts';
import type { WireEvent } from './dialect.ts';

/** The JSON body of a request. */
export type RequestBody = Record<string, unknown>;

/** One API, such as OpenAI's chat completions. Unlike a dialect, it applies only to the calls that use it. */
export interface Wire {
  /** Matches a line with one of its events. Other JSON in a stream is ignored, unless it looks like an error. */
  eventPattern?: RegExp;
  /** Recognises the rare events that the pattern does not. */
  isEvent?(event: WireEvent): boolean;
  /** Reads the output limit of a request. */
  readOutputLimit(body: RequestBody): unknown;
  /** They are applied in this order, and guessed in it too. */
  workarounds: Workaround[];
}

/** A change to a request that only some servers need. It never changes what the model is asked to do. */
export interface Workaround {
  /** Completes the sentence "Requests are sent ...". */
  description: string;
  /** Matches an error that asks for it. */
  trigger: RegExp;
  /** Whether it is worth a try when the error asks for nothing. */
  mayGuess?: boolean;
  /** Changes the body in place. */
  apply(body: RequestBody): void;
}

/** The workaround that leaves out an optional field. A path such as `messages.name` passes through arrays. */
export function withoutField(path: string, overrides: Partial<Workaround> = {}): Workaround {
  const keys = path.split('.');
  const name = keys.pop()!;
  return {
    description: `without ${name}`,
    trigger: new RegExp(`\\b${name}\\b`, 'i'),
    apply(body) {
      for (const holder of findObjects(body, ...keys)) delete holder[name];
    },
    ...overrides,
  };
}

/** The objects at a path in a body. */
export function findObjects(value: unknown, ...keys: string[]): RequestBody[] {
  const objects = [value].flat().filter(isObject);
  const [key, ...rest] = keys;
  return key === undefined ? objects : objects.flatMap((object) => findObjects(object[key], ...rest));
}
