// The files of structured output: the schema that is read, and the result that is written.
import { resolve } from 'node:path';
import { compileSchema } from '../engines/native/output-schema.ts';
import { StructuredResult } from '../engines/native/structured-result.ts';
import { parseJsonc } from '../options/config/jsonc.ts';
import { Failure } from '../protocol/failure.ts';
import { MIB } from '../util/bytes.ts';
import { dataFolder } from '../util/env.ts';
import { errorCode } from '../util/errors.ts';
import { decodeDocument, describeFileError, readFileOrPipe } from '../util/files.ts';
import { explainNotResult, rememberResult } from './earlier-result.ts';
import type { Commit } from './invoke.ts';
import { prepareOutputFile } from './output-file.ts';
import type { Setup } from './setup.ts';

const MAX_SCHEMA_BYTES = MIB;

/** The result that a run requires, and what to do with it once all else has succeeded. */
export interface RequiredOutput {
  result: StructuredResult;
  commit: Commit | undefined;
}

/** Checks both files before the run is paid for. `commit` writes the result, so a failed run leaves the file alone. */
export async function prepareOutput(setup: Setup): Promise<RequiredOutput> {
  const { outputSchema, outputResult } = setup.spec;
  if (outputSchema === undefined) throw new Failure('invalid_input', '--output-result needs --output-schema.');
  const schema = typeof outputSchema === 'string' ? await readSchema(resolve(setup.dir, outputSchema)) : outputSchema;
  const compiled = await compileSchema(schema);
  const result = new StructuredResult(compiled, setup.spec.outputSchemaRetries, setup.secrets);
  if (outputResult === undefined) return { result, commit: undefined };

  const store = dataFolder(setup.env);
  const write = prepareOutputFile(setup, {
    option: 'outputResult',
    content: 'the result',
    explainKept(path) {
      const why = explainNotResult(path, { schema, listErrors: compiled.listErrors }, store);
      return why && `${why}, so it is not taken for an earlier result. If it is one, delete it`;
    },
  });
  const commit = (): void => {
    const text = `${JSON.stringify(setup.secrets.serialize(result.accepted?.value).value, null, 2)}\n`;
    write(text);
    if (store && setup.spec.save) rememberResult(text, store);
  };
  return { result, commit };
}

/** It is read as config is, with comments and trailing commas. */
async function readSchema(path: string): Promise<unknown> {
  let text: string;
  try {
    text = decodeDocument(await readFileOrPipe(path, MAX_SCHEMA_BYTES));
  } catch (error) {
    const code = errorCode(error) === 'ENOENT' ? 'INVOCATION_FILE_NOT_FOUND' : undefined;
    throw new Failure('invalid_input', `Cannot read the output schema ${path}: ${describeFileError(error)}.`, code);
  }
  return parseJsonc({ name: path, text });
}
