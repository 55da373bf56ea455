// The files of structured output: the schema that is read, and the result that is written.
import { accessSync, constants, lstatSync, mkdirSync, rmSync, statSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { compileSchema } from '../engines/native/output-schema.ts';
import { StructuredResult } from '../engines/native/structured-result.ts';
import { parseJsonc } from '../options/config/jsonc.ts';
import { findUnsafeLink } from '../project/links.ts';
import { Failure } from '../protocol/failure.ts';
import { replaceFile } from '../tools/replace.ts';
import { MIB } from '../util/bytes.ts';
import { configFolder, dataFolder, resolveFrom } from '../util/env.ts';
import { errorCode } from '../util/errors.ts';
import { decodeDocument, describeFileError, readFileOrPipe } from '../util/files.ts';
import { isInside, realPath } from '../util/paths.ts';
import { explainNotResult, rememberResult } from './earlier-result.ts';
import type { Commit } from './invoke.ts';
import { findRole, listNamedFiles, pinOutputPath, type UsedFile } from './output-paths.ts';
import type { Setup } from './setup.ts';

const MAX_SCHEMA_BYTES = MIB;

/** Checks both files before the run is paid for. `commit` writes the result, so a failed run leaves the file alone. */
export async function prepareOutput(setup: Setup): Promise<{ result: StructuredResult; commit: Commit | undefined }> {
  const { outputSchema, outputResult } = setup.spec;
  if (outputSchema === undefined) throw new Failure('invalid_input', '--output-result needs --output-schema.');
  const schema = typeof outputSchema === 'string' ? await readSchema(resolve(setup.dir, outputSchema)) : outputSchema;
  const compiled = await compileSchema(schema);
  const result = new StructuredResult(compiled, setup.spec.outputSchemaRetries, setup.secrets);
  if (outputResult === undefined) return { result, commit: undefined };

  const path = resolve(setup.dir, outputResult);
  const tryTo = (reason: Failure['reason'], step: () => void): void => {
    try {
      step();
    } catch (error) {
      throw new Failure(
        reason,
        `Cannot write the result to ${path}: ${describeFileError(error)}. Give --output-result another place.`,
      );
    }
  };
  const destination = pinOutputPath(path);
  const store = dataFolder(setup.env);
  let earlierInode: number | undefined;
  tryTo('invalid_input', () => {
    const link = findUnsafeLink(setup.dir, path);
    if (link) throw new Error(link);
    const earlier = statSync(path, { throwIfNoEntry: false });
    if (earlier?.isFile() === false) throw new Error('it is not an ordinary file');
    earlierInode = earlier?.ino;
    const real = destination();
    const role = findRole(real, listInputs(setup));
    if (role) throw new Error(`it is ${role}`);
    if (store && isInside(realPath('/', join(store, 'sessions')), real)) throw new Error('sessions are stored there');
    const why = explainNotResult(real, { schema, listErrors: compiled.listErrors }, store);
    if (why) throw new Error(`${why}, so it is not taken for an earlier result. If it is one, delete it`);
    mkdirSync(dirname(real), { recursive: true });
    accessSync(dirname(real), constants.W_OK);
  });
  const write = (): void => {
    const { value } = setup.secrets.serialize(result.accepted?.value);
    const real = destination();
    // A link that was made during the run, soft or hard, must not lead the result into another file.
    const found = lstatSync(real, { throwIfNoEntry: false });
    if (found && (found.isFile() ? found.nlink > 1 && found.ino !== earlierInode : !found.isDirectory())) rmSync(real);
    const text = `${JSON.stringify(value, null, 2)}\n`;
    replaceFile(real, text, store);
    if (store && setup.spec.save) rememberResult(text, store);
  };
  return { result, commit: () => tryTo('output_failed', write) };
}

/** The files that the run reads or writes, besides the result. */
function listInputs({ dir, env, config, project, spec, descriptors }: Setup): UsedFile[] {
  const own = configFolder(env);
  const command = project.commands.get(spec.command ?? '');
  const agentModels = [...project.agents.values()].map(({ model }) => model);
  const models = [spec.model, spec.fallbackModel, env.TRUERUN_MODEL, config.model, command?.model, agentModels];
  const scripts = models
    .flat()
    .flatMap((model) => (typeof model === 'string' && /^script\/(.+)/s.exec(model)?.[1]) || []);
  const mentions = command?.template.match(/(?<=@)[^\s`]*[^\s`.,;:!?)]/g);
  return [
    ...listNamedFiles({ ...spec, descriptors, dir, outputResult: undefined }, env),
    ...(own ? ['config.json', 'config.jsonc'] : []).map((name): UsedFile => [join(own!, name), 'the config']),
    ...scripts.map((name): UsedFile => [resolve(name), "the model's script"]),
    ...(mentions ?? []).map((name): UsedFile => [resolveFrom(dir, name, env), 'a file that the command attaches']),
    ...project.instructions.map(({ path }): UsedFile => [resolveFrom(dir, path, env), 'a file of instructions']),
  ];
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
