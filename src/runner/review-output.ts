// `--sarif` and `--fail-on`: the review must end with findings, which are written out and can fail the run.
import { compileSchema } from '../engines/native/output-schema.ts';
import { StructuredResult } from '../engines/native/structured-result.ts';
import { type Finding, FINDINGS_SCHEMA, LEVELS, listMisplacedFindings } from '../project/findings.ts';
import { formatSarif, isSarifFile } from '../project/sarif.ts';
import { Failure } from '../protocol/failure.ts';
import { oneLine } from '../util/text.ts';
import { prepareOutputFile } from './output-file.ts';
import { readStart } from './output-paths.ts';
import type { UserMessage } from './request.ts';
import type { Setup } from './setup.ts';
import type { RequiredOutput } from './structured-output.ts';

/** How many findings the error message names, and how much of each. */
const MAX_NAMED = 10;
const MAX_NAMED_LENGTH = 200;

type Report = { findings: Finding[] };

/** `commit` writes the SARIF file, and then throws `check_failed` if a finding is as severe as `--fail-on`. */
export async function prepareFindings(
  setup: Setup,
  { shownLines, notReviewed = [] }: UserMessage,
): Promise<RequiredOutput> {
  const { spec, secrets } = setup;
  if (!shownLines) {
    const problem = '--sarif and --fail-on need the built-in review, but a command of your own has replaced it.';
    throw new Failure('invalid_input', `${problem} Give yours another name.`);
  }
  const write = spec.sarif && prepareOutputFile(setup, { option: 'sarif', content: 'the findings', explainKept });
  const schema = await compileSchema(FINDINGS_SCHEMA);
  const listErrors = (value: unknown): string[] => {
    const errors = schema.listErrors(value);
    return errors.length > 0 ? errors : listMisplacedFindings((value as Report).findings, shownLines);
  };
  const advice = 'Try another model';
  const result = new StructuredResult({ ...schema, listErrors, advice }, spec.outputSchemaRetries, secrets);
  const commit = (): void => {
    // A run that ends with no result must never read as a review that found nothing.
    if (!result.accepted) throw new Failure('result_invalid', 'The run ended before the model gave its findings.');
    const { findings } = secrets.serialize(result.accepted.value as Report).value;
    if (write) write(formatSarif(findings, secrets.serialize(notReviewed).value));
    if (spec.failOn) failIfSevere(findings, spec.failOn);
  };
  return { result, commit };
}

function explainKept(path: string): string | undefined {
  return readStart(path) === '' || isSarifFile(path) ? undefined : 'it is neither empty nor a SARIF file';
}

function failIfSevere(findings: Finding[], least: Finding['level']): void {
  const levels = LEVELS.slice(0, LEVELS.indexOf(least) + 1);
  const severe = levels.flatMap((level) => findings.filter((finding) => finding.level === level));
  if (severe.length === 0) return;
  const lines = severe
    .slice(0, MAX_NAMED)
    .map(({ path, line, level, message }) => oneLine(`${path}:${line}: ${level}: ${message}`, MAX_NAMED_LENGTH));
  if (severe.length > MAX_NAMED) lines.push('…');
  const count = severe.length === 1 ? '1 finding that fails' : `${severe.length} findings that fail`;
  throw new Failure('check_failed', `The review has ${count} --fail-on ${least}:\n${lines.join('\n')}`, 'findings');
}
