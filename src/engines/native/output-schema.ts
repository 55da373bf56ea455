import { runInNewContext } from 'node:vm';
import type { JSONSchema7 } from '@ai-sdk/provider';
import type { Ajv, ErrorObject } from 'ajv';
import { fullFormats } from 'ajv-formats/dist/formats.js';
import { Failure } from '../../protocol/failure.ts';
import { toPortableSchema } from '../../tools/portable-schema.ts';
import { errorMessage, orUndefined } from '../../util/errors.ts';

/** The user's output schema, compiled. */
export interface OutputSchema {
  /** The schema in a form that every provider takes, which may be looser. */
  parameters: JSONSchema7;
  /** Checks a value against the schema as the user wrote it. */
  listErrors: (value: unknown) => string[];
  /** What the user can do, besides allowing more retries, when no result fits. */
  advice: string;
}

/** The most errors that the model is shown at once. */
const MAX_ERRORS = 20;
/** A `pattern` or a nest of `$ref`s can take for ever, and would hold up every run in the process. */
const MAX_CHECK_MS = 1000;
/** Other validators take patterns such as `[\w-.]`, which the Unicode flag forbids. */
const regExp = (pattern: string, flags: string): RegExp =>
  orUndefined(() => new RegExp(pattern, flags)) ?? new RegExp(pattern);
const OPTIONS = {
  strict: false,
  allErrors: true,
  logger: false,
  // A copy of a definition for each `$ref` to it would make compiling take quadratic time.
  inlineRefs: false,
  formats: fullFormats,
  // In binary, 0.57 is no multiple of 0.01.
  multipleOfPrecision: 6,
  code: { regExp: Object.assign(regExp, { code: 'regExp' }) },
} as const;

const loadDraft07 = async (): Promise<Ajv> => new (await import('ajv')).Ajv(OPTIONS);
const loadDraft2020 = async (): Promise<Ajv> => new (await import('ajv/dist/2020.js')).Ajv2020(OPTIONS);

/** Compiles a JSON Schema of draft-07 or 2020-12, and throws `invalid_input` if it cannot be used. */
export async function compileSchema(given: unknown): Promise<OutputSchema> {
  const { $schema, ...schema } = Object(given) as JSONSchema7;
  // A zod object has a `type` too, and would pass for a schema that takes anything.
  if ('parse' in Object(given) || Object.values(schema).some((value) => typeof value === 'function')) {
    throw new Failure(
      'invalid_input',
      'The output schema must be a JSON Schema. For zod, pass z.toJSONSchema(schema).',
    );
  }
  if (schema.type !== 'object') {
    const message = 'The output schema must have "type": "object" at its root. Wrap the value in one.';
    throw new Failure('invalid_input', message);
  }
  // With no draft named, the newer is tried first: only a tuple written the old way fails it.
  const drafts = !$schema
    ? [loadDraft2020, loadDraft07]
    : /draft-0[467]/.test($schema)
      ? [loadDraft07]
      : [loadDraft2020];
  const problems: string[] = [];
  for (const draft of drafts) {
    const ajv = await draft();
    try {
      const validate = ajv.compile({ ...schema, $async: false });
      return {
        parameters: toPortableSchema(schema),
        advice: 'Simplify the schema',
        listErrors: withTimeLimit((value) =>
          validate(value) ? [] : validate.errors!.slice(0, MAX_ERRORS).map(describeError),
        ),
      };
    } catch (error) {
      problems.push(errorMessage(error));
    }
  }
  const fix = 'Write draft-07 or 2020-12, with every $ref inside the file.';
  throw new Failure('invalid_input', `The output schema cannot be used: ${problems[0]}. ${fix}`);
}

/** Once a check has run out of time, no other is tried. */
function withTimeLimit(check: OutputSchema['listErrors']): OutputSchema['listErrors'] {
  let timeoutErrors: string[] | undefined;
  return (value) => {
    try {
      return timeoutErrors ?? runInNewContext('check(value)', { check, value }, { timeout: MAX_CHECK_MS });
    } catch (error) {
      const problem = (error as Error).message;
      return (timeoutErrors = [`/ could not be checked against the schema's patterns and references: ${problem}`]);
    }
  };
}

function describeError({ instancePath, message, params }: ErrorObject): string {
  return `${instancePath || '/'} ${message} ${JSON.stringify(params)}`;
}
