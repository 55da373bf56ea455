import type { z } from 'zod';

/** A fault at one key. The message follows the key's name, and never quotes a value, which could be a secret. */
export class ConfigError extends Error {
  readonly path: PropertyKey[];
  readonly problem: string;

  constructor(path: PropertyKey[], problem: string) {
    super(`${path.join('.') || 'the top level'} ${problem}`);
    this.path = path;
    this.problem = problem;
  }
}

const KINDS: Record<string, string> = {
  string: 'text in quotes',
  number: 'a number',
  int: 'a whole number',
  boolean: 'true or false',
  array: 'a list in [ ]',
};

/** Parses a value with a schema. It throws a `ConfigError` for the first fault. */
export function validate<T>(schema: z.ZodType<T>, value: unknown): T {
  const parsed = schema.safeParse(value, { jitless: true, error: explain });
  if (parsed.success) return parsed.data;
  const { issues } = parsed.error;
  // A misspelt key also leaves the right one missing, and the spelling is the cause.
  throw toConfigError(issues.find(({ code }) => code === 'unrecognized_keys') ?? issues[0]!, []);
}

function toConfigError(issue: z.core.$ZodIssue, parent: PropertyKey[]): ConfigError {
  const path = [...parent, ...issue.path];
  if (issue.code === 'unrecognized_keys') return new ConfigError([...path, issue.keys[0]!], issue.message);
  if (issue.code === 'invalid_key') return toConfigError(issue.issues[0]!, path);
  const deeper = issue.code === 'invalid_union' && issue.errors.flat().find((inner) => inner.path.length > 0);
  return deeper ? toConfigError(deeper, path) : new ConfigError(path, issue.message);
}

function explain(issue: z.core.$ZodRawIssue): string | undefined {
  switch (issue.code) {
    case 'unrecognized_keys':
      return `is not a known key. Remove it, or use one of: ${Object.keys((issue.inst as z.ZodObject).shape).join(', ')}`;
    case 'invalid_type':
      return `${issue.input === undefined ? 'is missing, and ' : ''}must be ${KINDS[issue.expected] ?? 'an object in { }'}`;
    case 'invalid_value':
      return `must be one of: ${issue.values.join(', ')}`;
    case 'too_small':
      return `must be ${issue.inclusive ? 'at least' : 'more than'} ${issue.minimum}`;
    default:
      return 'is out of range';
  }
}
