// The findings of a review: their schema, and the rule that each must point into the change.
import type { ShownLines } from './numbered-diff.ts';

/** SARIF's levels, worst first. */
export const LEVELS = ['error', 'warning', 'note'] as const;

/** A fixed set, since code scanning matches the alerts of two runs by their rule. */
export const CATEGORIES = {
  bug: 'The code gives a wrong result, crashes or breaks a caller',
  security: 'The code opens a security hole',
  'data-loss': 'The code can lose or damage data',
  performance: 'The code takes far more time or memory than it needs',
  instructions: "The code breaks the project's instructions",
  other: 'The code has another fault',
};

export interface Finding {
  path: string;
  line: number;
  endLine?: number;
  level: (typeof LEVELS)[number];
  category?: keyof typeof CATEGORIES;
  message: string;
}

const MAX_FINDINGS = 1000;
/** How many errors, files or ranges the model is shown at once. */
const MAX_LISTED = 20;

export const FINDINGS_SCHEMA: object = {
  type: 'object',
  required: ['findings'],
  additionalProperties: false,
  properties: {
    findings: {
      type: 'array',
      description: 'Worst first. Empty if you found nothing',
      maxItems: MAX_FINDINGS,
      items: {
        type: 'object',
        required: ['path', 'line', 'level', 'message'],
        additionalProperties: false,
        properties: {
          path: { type: 'string', description: "A file in the diff, from the repository's root, without a/ or b/" },
          line: {
            type: 'integer',
            minimum: 1,
            description: 'A number shown in the diff. For removed code, the line beside it. For a deleted file, 1',
          },
          endLine: { type: 'integer', minimum: 1, description: 'The last line, if there are several' },
          level: {
            type: 'string',
            enum: LEVELS,
            description: 'error: it must be fixed before merging. warning: it should be fixed. note: it is minor',
          },
          category: { type: 'string', enum: Object.keys(CATEGORIES) },
          message: { type: 'string', minLength: 1, description: 'The case that goes wrong, and a fix' },
        },
      },
    },
  },
};

/** Tells the model which findings point outside the change, and where they could point. */
export function listMisplacedFindings(findings: Finding[], shownLines: ShownLines): string[] {
  const errors = findings.flatMap((finding, at) => {
    const problem = explainMisplaced(finding, shownLines);
    return problem ? `/findings/${at} ${problem}` : [];
  });
  return errors.slice(0, MAX_LISTED);
}

function explainMisplaced({ path, line, endLine = line }: Finding, shownLines: ShownLines): string | undefined {
  const shown = shownLines.get(path);
  const fix = 'Point at the changed line that causes the fault, or leave the finding out';
  if (!shown) {
    return `names ${JSON.stringify(path)}, which is not in the diff (it has ${listSome([...shownLines.keys()])}). ${fix}`;
  }
  // A file that was deleted, emptied or only renamed has no line to point at.
  const ranges = shown.length > 0 ? shown : [[1, 1] as const];
  const outside = [line, endLine].find((number) => !ranges.some(([first, last]) => number >= first && number <= last));
  if (outside === undefined) return endLine < line ? 'has an endLine before its line' : undefined;
  const lines = listSome(ranges.map((range) => range.join('-')));
  return `names line ${outside} of ${JSON.stringify(path)}, which is not in the diff (it has lines ${lines}). ${fix}`;
}

function listSome(items: string[]): string {
  return [...items.slice(0, MAX_LISTED), ...(items.length > MAX_LISTED ? ['…'] : [])].join(', ') || 'no files';
}
