// The files of structured output: the schema that is read, and the result that is written.
import { accessSync, constants, mkdirSync, statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { compileSchema } from '../agent/output-schema.ts';
import { StructuredResult } from '../agent/result.ts';
import { plainText, problemOf } from '../config/files.ts';
import { parseJsonc } from '../config/jsonc.ts';
import { readNamed } from '../config/pipes.ts';
import { MIB } from '../contract/bytes.ts';
import { codeOf, Failure } from '../contract/failure.ts';
import { replaceFile } from '../tools/replace.ts';
import { objectionToLink } from '../workspace/links.ts';
import type { Commit } from './invoke.ts';
import type { Setup } from './setup.ts';

const MAX_SCHEMA_BYTES = MIB;

/** Checks both files before the run is paid for. `commit` writes the result, so a failed run leaves the file alone. */
export async function prepareOutput(setup: Setup): Promise<{ result: StructuredResult; commit: Commit | undefined }> {
  const { outputSchema, outputResult } = setup.options;
  if (outputSchema === undefined) throw new Failure('invalid_input', '--output-result needs --output-schema.');
  const schema = typeof outputSchema === 'string' ? await readSchema(resolve(setup.dir, outputSchema)) : outputSchema;
  const result = new StructuredResult(await compileSchema(schema), setup.limits.outputSchemaRetries);
  if (outputResult === undefined) return { result, commit: undefined };

  const path = resolve(setup.dir, outputResult);
  const tryTo = (reason: Failure['reason'], step: () => void): void => {
    try {
      step();
    } catch (error) {
      throw new Failure(
        reason,
        `Cannot write the result to ${path}: ${problemOf(error)}. Give --output-result another place.`,
      );
    }
  };
  tryTo('invalid_input', () => {
    const link = objectionToLink(setup.dir, path);
    if (link) throw new Error(link);
    if (statSync(path, { throwIfNoEntry: false })?.isFile() === false) throw new Error('it is not an ordinary file');
    if (typeof outputSchema === 'string' && resolve(setup.dir, outputSchema) === path)
      throw new Error('it is the schema');
    mkdirSync(dirname(path), { recursive: true });
    accessSync(dirname(path), constants.W_OK);
  });
  const write = (): void => {
    const { value } = setup.secrets.serialize(result.accepted?.value);
    replaceFile(path, `${JSON.stringify(value, null, 2)}\n`);
  };
  return { result, commit: () => tryTo('output_failed', write) };
}

/** It is read as config is, with comments and trailing commas. */
async function readSchema(path: string): Promise<unknown> {
  let text: string;
  try {
    text = plainText(await readNamed(path, MAX_SCHEMA_BYTES));
  } catch (error) {
    const code = codeOf(error) === 'ENOENT' ? 'INVOCATION_FILE_NOT_FOUND' : undefined;
    throw new Failure('invalid_input', `Cannot read the output schema ${path}: ${problemOf(error)}.`, code);
  }
  return parseJsonc({ name: path, text });
}
