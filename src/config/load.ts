import { dirname, join, resolve } from 'node:path';
import { MIB } from '../contract/bytes.ts';
import type { Env } from '../contract/env.ts';
import { Failure } from '../contract/failure.ts';
import type { Secrets } from '../contract/secrets.ts';
import { isPresent, plainText, problemOf } from './files.ts';
import { configFolder } from './folders.ts';
import type { Source } from './parse.ts';
import { readNamed } from './pipes.ts';
import type { Config } from './schema.ts';

const MAX_CONFIG_BYTES = 4 * MIB;

export interface ConfigOptions {
  dir: string;
  env: Env;
  /** From `--config`. */
  file?: string | undefined;
  secrets: Secrets;
}

/** The user's file, then the one that they name, then TRUERUN_CONFIG_CONTENT. Nothing is read from a checkout unasked. */
export async function loadConfig({ dir, env, file, secrets }: ConfigOptions): Promise<Config> {
  const sources: Source[] = [];
  const folder = configFolder(env);
  const own = folder && join(folder, 'config.json');
  if (own && isPresent(own)) sources.push(await fromFile(own));
  const named = file || env.TRUERUN_CONFIG;
  if (named) sources.push(await fromFile(resolve(dir, named)));
  const text = env.TRUERUN_CONFIG_CONTENT;
  if (text) sources.push({ name: 'TRUERUN_CONFIG_CONTENT', text, folder: dir });
  if (sources.length === 0) return {};

  const { applySource } = await import('./parse.ts');
  return sources.reduce<Config>((config, source) => applySource(config, source, env, secrets), {});
}

async function fromFile(path: string): Promise<Source> {
  try {
    return { name: path, text: plainText(await readNamed(path, MAX_CONFIG_BYTES)), folder: dirname(path) };
  } catch (error) {
    throw new Failure('invalid_input', `Cannot read the config file ${path}: ${problemOf(error)}.`);
  }
}
