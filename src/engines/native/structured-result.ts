// Under `--output-schema`, the model gives its result through a tool whose parameters are the user's schema.
import type { Scope } from '../../core/scope.ts';
import { MASK, type Secrets } from '../../core/secrets.ts';
import { spellOption } from '../../options/spec.ts';
import { Failure } from '../../protocol/failure.ts';
import type { Tool } from '../../tools/tool.ts';
import type { OutputSchema } from './output-schema.ts';

/** The name of the tool that takes the result. */
export const RESULT_TOOL = 'StructuredOutput';

/** Holds the result tool, the value that it accepted, and the count of failed tries. */
export class StructuredResult {
  readonly tool: Tool;
  accepted: { value: unknown } | undefined;
  readonly #retries: number;
  readonly #advice: string;
  #errors: string[] = [];
  #rejections = 0;
  #lastReports: string[] = [];

  constructor({ parameters, listErrors, advice }: OutputSchema, retries: number, secrets: Secrets) {
    this.#retries = retries;
    this.#advice = advice;
    this.tool = {
      name: RESULT_TOOL,
      description: 'Give your final result. Call it once, when the work is done: it ends the run.',
      parameters,
      permission: RESULT_TOOL,
      sideEffects: false,
      parallel: false,
      access: () => [],
      parse: (value) => {
        // The caller gets the value with its keys masked, so that is what must fit.
        this.#errors = listErrors(secrets.serialize(value).value);
        if (this.#errors.length === 0) return value;
        throw new Failure('tool_invalid_input', `The result does not fit the schema:\n${this.#errors.join('\n')}`);
      },
      run: async (value, context) => {
        if (this.accepted) throw new Error('A result was already accepted.');
        this.accepted = { value };
        context.emit({ type: 'structured_output', value });
        if (secrets.foundInJSON(JSON.stringify(value))) {
          context.emit({ type: 'warning', message: `The result held a key, which is shown as ${MASK}.` });
        }
        return { output: 'Accepted.' };
      },
    };
  }

  /** Takes the output that came in the same turn as a result, and returns whether any of it is new to the model. */
  noteReports(reports: string[]): boolean {
    const isNew = reports.some((report) => !this.#lastReports.includes(report));
    this.#lastReports = reports;
    return isNew;
  }

  /** Forgets the accepted result, so that the model can give another after more work. */
  reopen(): void {
    this.accepted = undefined;
  }

  /** Counts a turn that should have given the result and did not. It throws when the retries are used up. */
  reject(scope: Scope): void {
    const errors = this.#errors.length > 0 ? this.#errors : [`${RESULT_TOOL} was not called with a JSON object`];
    this.#errors = [];
    scope.emit({ type: 'structured_output_rejected', attempt: ++this.#rejections, errors });
    if (this.#rejections <= this.#retries) return;
    const fix = `${this.#advice}, or raise ${spellOption(scope, 'outputSchemaRetries')}.`;
    throw new Failure('result_invalid', `The model gave no result that fits the schema: ${errors.join('; ')}. ${fix}`);
  }
}
