import { accessSync, constants, readdirSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { Failure } from '../../protocol/failure.ts';
import { MIB } from '../../util/bytes.ts';
import { configFolder } from '../../util/env.ts';
import { orUndefined } from '../../util/errors.ts';
import { isPresent, isShellPipe, decodeDocument, describeFileError, readFileOrPipe } from '../../util/files.ts';
import { isInside, realPath } from '../../util/paths.ts';
import type { ConfigSource, SourceContext } from './parse.ts';
import type { Config } from './schema.ts';
import { isOn } from './variables.ts';

const MAX_CONFIG_BYTES = 4 * MIB;
/** The names of config files in the user's folder, each laid over the one before. */
const OWN_FILES = ['aictrl', 'config', 'truerun'].flatMap((name) => [`${name}.json`, `${name}.jsonc`]);
/** Names that people give to config, whether or not we read them. */
const LOOKS_LIKE_CONFIG = /^\.?(aictrl|config|truerun|settings)(rc)?(\.(json[c5]?|ya?ml|toml|ini|conf|cfg|txt))*$/i;

export interface ConfigOptions extends SourceContext {
  /** From `--config` or TRUERUN_CONFIG. */
  file?: string | undefined;
  /** What `readConfigSources` gave earlier, to use in place of the files as they are now. */
  sources?: ConfigSource[] | undefined;
}

export async function loadConfig(options: ConfigOptions): Promise<Config> {
  const sources = options.sources ?? (await readConfigSources(options));
  if (sources.length === 0) return {};

  const { applySource } = await import('./parse.ts');
  return sources.reduce<Config>((config, source) => applySource(config, source, options), {});
}

/** The user's files, then the one that they name, then variables. Nothing is read from a checkout unasked. */
export async function readConfigSources(options: Pick<ConfigOptions, 'dir' | 'env' | 'file'>): Promise<ConfigSource[]> {
  const { dir, env, file } = options;
  if (env.TRUERUN_CONFIG_DIR) {
    const fix = 'Move its files to $XDG_CONFIG_HOME/truerun, or name its config with --config, and unset it.';
    throw new Failure('invalid_input', `TRUERUN_CONFIG_DIR is not read, so its rules would not apply. ${fix}`);
  }
  const sources: ConfigSource[] = [];
  const named = file && resolve(dir, file);
  for (const path of findOwnFiles(configFolder(env), named)) sources.push(await readSource(path, true));
  if (named)
    sources.push(await readSource(named, !isShellPipe(named) && !isInside(dir, realPath(dir, dirname(named)))));
  const { TRUERUN_CONFIG_CONTENT: content, TRUERUN_PERMISSION: rules } = env;
  if (content) sources.push({ name: 'TRUERUN_CONFIG_CONTENT', text: content, folder: dir });
  if (rules) sources.push({ name: 'TRUERUN_PERMISSION', text: rules, folder: dir, key: 'permission' });
  if (isOn(env.TRUERUN_DISABLE_AUTOCOMPACT)) {
    sources.push({ name: 'TRUERUN_DISABLE_AUTOCOMPACT', text: '{"auto": false}', folder: dir, key: 'compaction' });
  }
  return sources;
}

function findOwnFiles(folder: string | undefined, named: string | undefined): string[] {
  if (!folder || !isPresent(folder)) return [];
  try {
    // A folder that cannot be entered would look empty, and its rules would be lost.
    accessSync(folder, constants.X_OK);
  } catch (error) {
    throw new Failure('invalid_input', `Cannot read the config folder ${folder}: ${describeFileError(error)}.`);
  }
  const own = OWN_FILES.map((name) => join(folder, name)).filter(isPresent);
  const unread = orUndefined(() => readdirSync(folder, { withFileTypes: true }))
    ?.filter((entry) => LOOKS_LIKE_CONFIG.test(entry.name) && !entry.isDirectory())
    .map(({ name }) => join(folder, name))
    .find((path) => ![...own, named].some((read) => read && realPath(folder, read) === realPath(folder, path)));
  if (!unread) return own;
  const fix = 'Write its settings as JSON in config.json, and remove or rename it.';
  throw new Failure('invalid_input', `${unread} is not read, so its rules would not apply. ${fix}`);
}

async function readSource(path: string, isOutsideWorkspace: boolean): Promise<ConfigSource> {
  try {
    const text = decodeDocument(await readFileOrPipe(path, MAX_CONFIG_BYTES));
    return { name: path, text, folder: dirname(path), isOutsideWorkspace };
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
