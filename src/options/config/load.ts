import { accessSync, constants } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import type { Secrets } from '../../core/secrets.ts';
import { Failure } from '../../protocol/failure.ts';
import { MIB } from '../../util/bytes.ts';
import { configFolder, type Env } from '../../util/env.ts';
import { isPresent, decodeDocument, describeFileError, readFileOrPipe } from '../../util/files.ts';
import type { ConfigSource } from './parse.ts';
import type { Config } from './schema.ts';
import { isOn } from './variables.ts';

const MAX_CONFIG_BYTES = 4 * MIB;
/** The names of config files in the user's folder, each laid over the one before. */
const OWN_FILES = ['aictrl', 'config', 'truerun'].flatMap((name) => [`${name}.json`, `${name}.jsonc`]);

export interface ConfigOptions {
  dir: string;
  env: Env;
  /** From `--config` or TRUERUN_CONFIG. */
  file?: string | undefined;
  secrets: Secrets;
}

/** The user's files, then the one that they name, then variables. Nothing is read from a checkout unasked. */
export async function loadConfig({ dir, env, file, secrets }: ConfigOptions): Promise<Config> {
  if (env.TRUERUN_CONFIG_DIR) {
    const fix = 'Move its files to $XDG_CONFIG_HOME/truerun, or name its config with --config, and unset it.';
    throw new Failure('invalid_input', `TRUERUN_CONFIG_DIR is not read, so its rules would not apply. ${fix}`);
  }
  const sources: ConfigSource[] = [];
  for (const path of findOwnFiles(configFolder(env))) sources.push(await readSource(path));
  if (file) sources.push(await readSource(resolve(dir, file)));
  const { TRUERUN_CONFIG_CONTENT: content, TRUERUN_PERMISSION: rules } = env;
  if (content) sources.push({ name: 'TRUERUN_CONFIG_CONTENT', text: content, folder: dir });
  if (rules) sources.push({ name: 'TRUERUN_PERMISSION', text: rules, folder: dir, key: 'permission' });
  if (isOn(env.TRUERUN_DISABLE_AUTOCOMPACT)) {
    sources.push({ name: 'TRUERUN_DISABLE_AUTOCOMPACT', text: '{"auto": false}', folder: dir, key: 'compaction' });
  }
  if (sources.length === 0) return {};

  const { applySource } = await import('./parse.ts');
  return sources.reduce<Config>((config, source) => applySource(config, source, env, secrets), {});
}

function findOwnFiles(folder: string | undefined): string[] {
  if (!folder || !isPresent(folder)) return [];
  try {
    // A folder that cannot be entered would look empty, and its rules would be lost.
    accessSync(folder, constants.X_OK);
  } catch (error) {
    throw new Failure('invalid_input', `Cannot read the config folder ${folder}: ${describeFileError(error)}.`);
  }
  return OWN_FILES.map((name) => join(folder, name)).filter(isPresent);
}

async function readSource(path: string): Promise<ConfigSource> {
  try {
    return { name: path, text: decodeDocument(await readFileOrPipe(path, MAX_CONFIG_BYTES)), folder: dirname(path) };
  } catch (error) {
    throw new Failure('invalid_input', `Cannot read the config file ${path}: ${describeFileError(error)}.`);
  }
}

/** Every PROVIDER/MODEL that the config describes. */
export function configuredModels({ provider = {} }: Config): string[] {
  return Object.entries(provider).flatMap(([name, { models = {} }]) =>
    Object.keys(models).map((id) => `${name}/${id}`),
  );
}
