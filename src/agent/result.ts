// `--output-schema`: the model gives its result through a tool whose parameters are the user's schema.
import type { JSONSchema7 } from '@ai-sdk/provider';
import type { ValidateFunction } from 'ajv';
import { Failure, messageOf } from '../contract/failure.ts';
import type { Scope } from '../telemetry/scope.ts';
import type { Tool } from '../tools/tool.ts';

export const RESULT_TOOL = 'StructuredOutput';
const MAX_ERRORS = 20;

export class StructuredResult {
  readonly tool: Tool;
  accepted: { value: unknown } | undefined;
  readonly #retries: number;
  #errors: string[] = [];
  #rejections = 0;

  static async compile(schema: unknown, retries: number): Promise<StructuredResult> {
    const { $schema, ...parameters } = Object(schema) as JSONSchema7;
    if (parameters.type !== 'object') {
      throw new Failure(
        'invalid_input',
        'The output schema must have "type": "object" at its root. Wrap the value in one.',
      );
    }
    // With no draft named, the newer is tried first: only a tuple written the old way fails it.
    const drafts = !$schema ? [newer, older] : /draft-0[67]/.test($schema) ? [older] : [newer];
    const problems: string[] = [];
    for (const draft of drafts) {
      try {
        return new StructuredResult(parameters, await draft({ ...parameters, $async: false }), retries);
      } catch (error) {
        problems.push(messageOf(error));
      }
    }
    throw new Failure('invalid_input', `The output schema is not JSON Schema draft-07 or 2020-12: ${problems[0]}.`);
  }

  private constructor(parameters: JSONSchema7, validate: ValidateFunction, retries: number) {
    this.#retries = retries;
    this.tool = {
      name: RESULT_TOOL,
      description: 'Give your final result. Call it once, when the work is done: it ends the run.',
      parameters,
      permission: RESULT_TOOL,
      sideEffects: false,
      parallel: false,
      access: () => [],
      parse: (value) => {
        if (validate(value)) return value;
        this.#errors = (validate.errors ?? [])
          .slice(0, MAX_ERRORS)
          .map(({ instancePath, message, params }) => `${instancePath || '/'} ${message} ${JSON.stringify(params)}`);
        throw new Failure('tool_invalid_input', `The result does not fit the schema:\n${this.#errors.join('\n')}`);
      },
      run: async (value, context) => {
        if (this.accepted) throw new Error('A result was already accepted.');
        this.accepted = { value };
        context.emit({ type: 'structured_output', value });
        return { output: 'Accepted.' };
      },
    };
  }

  /** Counts a turn that should have given the result and did not. It throws when the retries are used up. */
  reject(scope: Scope): void {
    const errors = this.#errors.length > 0 ? this.#errors : [`${RESULT_TOOL} was not called with a JSON object`];
    this.#errors = [];
    scope.emit({ type: 'structured_output_rejected', attempt: ++this.#rejections, errors });
    if (this.#rejections <= this.#retries) return;
    const fix = 'Simplify the schema, or raise --output-schema-retries.';
    throw new Failure('result_invalid', `The model gave no result that fits the schema: ${errors.join('; ')}. ${fix}`);
  }
}

const OPTIONS = { strict: false, allErrors: true, logger: false } as const;

async function newer(schema: object): Promise<ValidateFunction> {
  const { Ajv2020 } = await import('ajv/dist/2020.js');
  return new Ajv2020(OPTIONS).compile(schema);
}

async function older(schema: object): Promise<ValidateFunction> {
  const { Ajv } = await import('ajv');
  return new Ajv(OPTIONS).compile(schema);
}
