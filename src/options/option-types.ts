// The kinds of value that an option can have, and how each front end writes them.
import { z } from 'zod';
import { Failure } from '../protocol/failure.ts';
import { parseDuration } from './duration.ts';

/** The longest name or path in a request to the service. */
const MAX_NAME_LENGTH = 1024;

export interface OptionType<Input, Value = Input> {
  /** On the command line: takes no value, one value, one at each use, or several with commas between them. */
  flag: 'switch' | 'single' | 'repeated' | 'commas';
  /** Checks a value from any front end, and throws `invalid_input` that calls the option `name`. */
  parse(value: Input, name: string): Value;
  /** Its form in a request to the service. */
  json(): z.ZodType;
}

/** A type that takes its values as they are. Callers without TypeScript may pass anything, so each is checked. */
export function plainType<Input>(
  flag: OptionType<Input>['flag'],
  wanted: string,
  fits: (value: unknown) => boolean,
  json: () => z.ZodType,
): OptionType<Input> {
  return {
    flag,
    json,
    parse(value, name) {
      if (fits(value)) return Array.isArray(value) ? (Object.freeze([...value]) as Input) : value;
      throw new Failure('invalid_input', `${name} must be ${wanted}.`);
    },
  };
}

const isString = (value: unknown): boolean => typeof value === 'string';
export const isStringList = (value: unknown): boolean => Array.isArray(value) && value.every(isString);
export const jsonName = (): z.ZodString => z.string().min(1).max(MAX_NAME_LENGTH);

export const boolean = plainType<boolean>('switch', 'true or false', (value) => typeof value === 'boolean', z.boolean);
export const string = plainType<string>('single', 'a string', isString, jsonName);
export const list = plainType<readonly string[]>('repeated', 'a list of strings', isStringList, () =>
  z.array(jsonName()),
);
export const commaList: typeof list = { ...list, flag: 'commas' };

export function oneOf<const Word extends string>(...words: [Word, ...Word[]]): OptionType<Word> {
  return plainType<Word>(
    'single',
    words.join(' or '),
    (value) => words.includes(value as Word),
    () => z.enum(words),
  );
}

/** `500ms`, `90s`, `10m`, or a number of milliseconds. It is parsed to milliseconds, where 0 means no limit. */
export const duration: OptionType<string | number, number> = {
  flag: 'single',
  parse: parseDuration,
  json: () => z.union([jsonName(), z.number()]).describe('Such as "90s" or "10m", or a number of milliseconds'),
};

export function integer(min: number, max: number = Infinity): OptionType<number | string, number> {
  return {
    flag: 'single',
    parse(value, name) {
      const number = parseNumber(value);
      if (Number.isSafeInteger(number) && number >= min && number <= max) return number;
      throw outOfRange(
        name,
        value,
        `a whole number ${max === Infinity ? `of at least ${min}` : `from ${min} to ${max}`}`,
      );
    },
    json: () => (max === Infinity ? z.int().min(min) : z.int().min(min).max(max)),
  };
}

export const dollars: OptionType<number | string, number> = {
  flag: 'single',
  parse(value, name) {
    const number = parseNumber(value);
    if (number > 0) return number;
    throw outOfRange(name, value, 'US dollars above 0, such as 0.50');
  },
  json: () => z.number().positive().describe('US dollars'),
};

function parseNumber(value: unknown): number {
  if (typeof value === 'number') return value;
  return typeof value === 'string' && /^\d*\.?\d+$/.test(value) ? Number(value) : Number.NaN;
}

function outOfRange(name: string, value: number | string, wanted: string): Failure {
  return new Failure('invalid_input', `${name} is "${value}", but it must be ${wanted}.`);
}
