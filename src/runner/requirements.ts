// What a run must have done before it may end in success.
import { Failure } from '../protocol/failure.ts';
import type { Scope } from '../core/scope.ts';
import type { ToolResult } from '../tools/tool.ts';
import type { StructuredResult } from '../engines/native/structured-result.ts';

export class Requirements {
  readonly failOnDenial: boolean;
  /** Under `--output-schema`. */
  readonly result: StructuredResult | undefined;
  /** The required tools that have not yet succeeded. */
  readonly owed: Set<string>;

  constructor(tools: string[], failOnDenial: boolean, result: StructuredResult | undefined) {
    this.owed = new Set(tools);
    this.failOnDenial = failOnDenial;
    this.result = result;
  }

  noteResult(tool: string, { metadata }: ToolResult): void {
    // A command that exits non-zero is a finished call, but not what --require-tool means by success.
    if (tool !== 'bash' || metadata?.exit === 0) this.owed.delete(tool);
  }

  check(scope: Scope): void {
    const { denials } = scope.root.facts;
    if (this.failOnDenial && denials > 0) {
      const message = `${denials} of the run's tool calls were refused, and --fail-on-denial is set.`;
      throw new Failure('result_invalid', `${message} Allow them with --allow, or change the prompt.`);
    }
    if (this.owed.size > 0) {
      const message = `The run ended, but no call to ${[...this.owed].join(' or ')} had succeeded, as --require-tool demands.`;
      throw new Failure('result_invalid', `${message} Ask for it in the prompt, and check that it is allowed.`);
    }
  }
}
