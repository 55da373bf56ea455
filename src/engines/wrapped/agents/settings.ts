// An agent's folder of settings in the private home. The agent writes to this copy, so the user's own never changes.
import { cpSync, existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { isAbsolute, join } from 'node:path';
import { findCredential } from '../../../environment/credentials.ts';
import { Failure } from '../../../protocol/failure.ts';
import { MIB } from '../../../util/bytes.ts';
import { describeFileError, readText } from '../../../util/files.ts';
import { isObject } from '../../../util/json.ts';
import type { Launch } from './row.ts';

export type Settings = Record<string, unknown>;

/** Claude Code keeps a history of projects in one of its files, so this is generous. */
const MAX_SETTINGS_BYTES = 64 * MIB;

export class SettingsFolder {
  /** The copy, as the program sees it. */
  readonly path: string;
  readonly #source: string;
  readonly #target: string;
  readonly #sandboxed: boolean;

  /** `underHome` is the folder's usual place, and `moved` is where a variable of the user's puts it instead. */
  constructor({ home, homeInside = home, userHome, sandboxed }: Launch, underHome: string, moved?: string) {
    this.path = join(homeInside, underHome);
    this.#source = moved && isAbsolute(moved) ? moved : join(userHome, underHome);
    this.#target = join(home, underHome);
    this.#sandboxed = sandboxed;
    mkdirSync(this.#target, { recursive: true });
  }

  /** Copies those of these files and folders that exist. Only named entries are copied, so no login file is. */
  copy(...names: string[]): void {
    for (const name of names) {
      // Links are followed, since a dotfiles manager makes them. One that leads nowhere is left out.
      const options = { recursive: true, dereference: true, filter: (path: string) => existsSync(path) };
      const source = join(this.#source, name);
      if (existsSync(source)) explainErrors(source, () => cpSync(source, join(this.#target, name), options));
    }
  }

  /** The settings in one of the user's files, or none if it is missing. */
  async read(name: string): Promise<Settings> {
    const path = join(this.#source, name);
    return existsSync(path) ? this.parse(path, readSettingsText(path)) : {};
  }

  /** Parses TOML or JSON, by the name. In a sandbox, credentials are taken out, as they are from its variables. */
  async parse(name: string, text: string): Promise<Settings> {
    const { parseJsonc } = await import('../../../options/config/jsonc.ts');
    const settings = parseJsonc({ name, text });
    return asSettings(this.#sandboxed ? removeCredentials(settings) : settings);
  }

  /** Writes a file into the copy, and returns its path as the program sees it. */
  write(name: string, content: string | Settings): string {
    const text = typeof content === 'string' ? content : JSON.stringify(content, null, 2);
    writeFileSync(join(this.#target, name), text, { mode: 0o600 });
    return join(this.path, name);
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

function removeCredentials(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(removeCredentials);
  if (!isObject(value)) return value;
  const kept = Object.entries(value).filter(([name, each]) => typeof each !== 'string' || !findCredential(name, each));
  return Object.fromEntries(kept.map(([name, each]) => [name, removeCredentials(each)]));
}

function explainErrors<T>(path: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw new Failure('setup_failed', `Cannot give the agent its settings from ${path}: ${describeFileError(error)}.`);
  }
}
