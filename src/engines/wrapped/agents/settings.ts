// An agent's folder of settings in the private home. The agent writes to this copy, so the user's own never changes.
import { cpSync, existsSync, lstatSync, mkdirSync, unlinkSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { basename, dirname, isAbsolute, join, resolve } from 'node:path';
import { findCredential } from '../../../environment/credentials.ts';
import { providerSecretVariables } from '../../../model/providers/index.ts';
import { Failure } from '../../../protocol/failure.ts';
import { MIB } from '../../../util/bytes.ts';
import { errorMessage, orUndefined } from '../../../util/errors.ts';
import { describeFileError, isPresent, readText } from '../../../util/files.ts';
import { isObject } from '../../../util/json.ts';
import type { Launch } from './row.ts';

export type Settings = Record<string, unknown>;

/** Claude Code keeps a history of projects in one of its files, so this is generous. */
const MAX_SETTINGS_BYTES = 64 * MIB;
/** Not worth copying, or likely to hold credentials. */
const NEVER_COPIED = /^\.(git|env(\..*)?)$/;
/** A value such as `Bearer ${TOKEN}` or `{env:TOKEN}` only says where a credential is. */
const REFERENCE = /^(Bearer )?(\$\{?[A-Z_][A-Z_\d]*\}?|\{(env|file):.*\})$/;

export class SettingsFolder {
  /** The copy, as the program sees it. */
  readonly path: string;
  readonly #source: string;
  readonly #target: string;
  readonly #sandboxed: boolean;
  readonly #modelKeys: string[];

  /** `underHome` is the folder's usual place, and `moved` is where a variable of the user's puts it instead. */
  constructor({ home, homeInside = home, env, userHome, sandboxed }: Launch, underHome: string, moved?: string) {
    this.path = join(homeInside, underHome);
    this.#source = moved && isAbsolute(moved) ? moved : join(userHome, underHome);
    this.#target = join(home, underHome);
    this.#sandboxed = sandboxed;
    // A local server's key may be a short word, which any text could contain.
    this.#modelKeys = providerSecretVariables.flatMap((name) => env[name] ?? []).filter((key) => key.length >= 16);
    // Set-up may have left a link in the private home, through which our writes would leave the sandbox.
    removeLinks(home, underHome.split('/'));
    mkdirSync(this.#target, { recursive: true });
  }

  /** Copies those of these files and folders that exist. Only named entries are copied, so no login file is. */
  copy(...names: string[]): void {
    // Links are followed, since a dotfiles manager makes them. One that leads nowhere is left out.
    const filter = (path: string): boolean => existsSync(path) && !NEVER_COPIED.test(basename(path));
    for (const name of names) {
      const [source, target] = [join(this.#source, name), join(this.#target, name)];
      if (filter(source))
        explainErrors(source, () => cpSync(source, target, { recursive: true, dereference: true, filter }));
    }
  }

  /** Puts beside the copy a link to each thing that is beside the original. It is of use only with no sandbox. */
  linkNeighbours(): void {
    for (const name of orUndefined(() => readdirSync(dirname(this.#source))) ?? []) {
      const link = join(dirname(this.#target), name);
      if (!isPresent(link)) symlinkSync(join(dirname(this.#source), name), link);
    }
  }

  /** The settings in one of the user's files, or none if it is missing. */
  async read(name: string): Promise<Settings> {
    const path = resolve(this.#source, name);
    return existsSync(path) ? this.parse(path, readSettingsText(path)) : {};
  }

  /** Parses TOML or JSON, by the name. Model keys are taken out, and in a sandbox so is every other credential. */
  async parse(name: string, text: string): Promise<Settings> {
    const { parseJsonc } = await import('../../../options/config/jsonc.ts');
    const settings = name.endsWith('.toml') ? await parseToml(name, text) : parseJsonc({ name, text });
    return asSettings(this.#removeCredentials(settings));
  }

  /** Writes a file into the copy, and returns its path as the program sees it. */
  async write(name: string, settings: Settings): Promise<string> {
    const text = name.endsWith('.toml')
      ? (await import('smol-toml')).stringify(settings, { numbersAsFloat: true })
      : JSON.stringify(settings, null, 2);
    writeFileSync(join(this.#target, name), text, { mode: 0o600 });
    return join(this.path, name);
  }

  #removeCredentials(value: unknown): unknown {
    const keep = (entries: [string, unknown][]): [string, unknown][] =>
      entries
        .filter(([name, each]) => typeof each !== 'string' || !this.#isWithheld(name, each))
        .map(([name, each]) => [name, this.#removeCredentials(each)]);
    if (Array.isArray(value)) return keep(Object.entries(value)).map(([, each]) => each);
    return isObject(value) && !(value instanceof Date) ? Object.fromEntries(keep(Object.entries(value))) : value;
  }

  #isWithheld(name: string, value: string): boolean {
    if (this.#modelKeys.some((key) => value.includes(key))) return true;
    if (!this.#sandboxed || REFERENCE.test(value)) return false;
    return /authorization$/i.test(name) || findCredential(name.replaceAll('-', '_'), value) !== undefined;
  }
}

async function parseToml(path: string, text: string): Promise<unknown> {
  const { parse } = await import('smol-toml');
  try {
    // With integers as BigInt, a whole number that was written as a float is written back as one.
    return parse(text, { integersAsBigInt: true });
  } catch (error) {
    // The rest of the message quotes the file, which may hold a key.
    const { line } = error as { line?: number };
    throw new Failure('invalid_input', `${path}:${line}: ${errorMessage(error).split('\n')[0]}. Correct that line.`);
  }
}

export function readSettingsText(path: string): string {
  return explainErrors(path, () => readText(path, MAX_SETTINGS_BYTES));
}

export const asSettings = (value: unknown): Settings => (isObject(value) ? value : {});

/** Merges objects at every depth. Any other value of `over` replaces that of `base`. */
export function mergeSettings(base: Settings, over: Settings): Settings {
  const merged = Object.entries(over).map(([name, value]) => {
    return [name, isObject(value) ? mergeSettings(asSettings(base[name]), value) : value];
  });
  return { ...base, ...Object.fromEntries(merged) };
}

/** Removes the links on the way from `path` through the folders `names`, and all links beneath the last of them. */
function removeLinks(path: string, [next, ...names]: string[]): void {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (stats?.isSymbolicLink()) unlinkSync(path);
  if (stats?.isDirectory()) for (const name of next ? [next] : readdirSync(path)) removeLinks(join(path, name), names);
}

function explainErrors<T>(path: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw new Failure('setup_failed', `Cannot give the agent its settings from ${path}: ${describeFileError(error)}.`);
  }
}
