import { readdirSync, realpathSync } from 'node:fs';
import { basename } from 'node:path';
import type { Unused } from '../options/config/unused.ts';
import { Failure } from '../protocol/failure.ts';
import { MIB } from '../util/bytes.ts';
import { errorCode, orUndefined } from '../util/errors.ts';
import { isPresent, decodeDocument, describeFileError } from '../util/files.ts';
import { shownPath } from '../util/paths.ts';
import { readRealFile } from '../util/real-files.ts';
import { NOT_READABLE, resolveReadableLink } from './links.ts';
import type { BaseFiles, Project, ReadRules } from './types.ts';

export const MAX_DOCUMENT_BYTES = MIB;
const MAX_DOCUMENTS = 1000;
const MAX_TOTAL_CHARACTERS = 16 * MIB;
const MAX_WARNINGS = 50;
const MAX_FOLDER_DEPTH = 5;

export interface ReadOptions {
  rules?: ReadRules | undefined;
  /** A fault fails the run. This is for the user's own files, which may hold restrictions. */
  required?: boolean;
  /** The file is read from this commit. */
  base?: BaseFiles | undefined;
}

/** Reads instructions, agents, commands and skills. One with a fault is skipped with a warning, unless it is required. */
export class DocumentReader {
  readonly warnings: string[];
  readonly unused: Unused[];
  readonly #rules: ReadRules;
  readonly #seen = new Set<string>();
  #tried = 0;
  #characters = 0;

  /** It adds to the lists of `project`, if one is given. */
  constructor(rules: ReadRules, project?: Project) {
    this.warnings = project?.warnings ?? [];
    this.unused = project?.unused ?? [];
    this.#rules = rules;
  }

  warn(path: string, problem: string): void {
    const shown = shownPath(this.#rules.dir, path);
    if (this.warnings.length < MAX_WARNINGS) this.warnings.push(`${shown} ${problem}.`);
    else this.warnings[MAX_WARNINGS] = 'More files have faults. Mend these to see the rest.';
  }

  noteUnused(path: string, what: string): void {
    this.unused.push({ file: shownPath(this.#rules.dir, path), what });
  }

  /** The paths in a folder, sorted. One that is not there is empty. */
  list(folder: string, { rules = this.#rules, required }: ReadOptions = {}): string[] {
    try {
      const names = isPresent(folder) ? readdirSync(resolveReadableLink(folder, rules)) : [];
      return names.sort().map((name) => `${folder}/${name}`);
    } catch (error) {
      if (errorCode(error) !== 'ENOTDIR') this.#skip(folder, error, required);
      return [];
    }
  }

  /**
   * The paths beneath a folder that `isWanted` picks, which are not looked into. Names that start with a dot are left
   * out, since editors and macOS put such files beside the real ones.
   */
  find(folder: string, isWanted: (path: string) => boolean, how?: ReadOptions): string[] {
    const seen = new Set<string | undefined>();
    const walk = (path: string, depth: number): string[] => {
      if (depth > 0 && /^(\.|node_modules$)/.test(basename(path))) return [];
      if (depth > 0 && isWanted(path)) return [path];
      const real = orUndefined(() => realpathSync.native(path));
      if (depth > MAX_FOLDER_DEPTH || seen.size > MAX_DOCUMENTS || seen.has(real)) return [];
      const inside = this.list(path, how);
      if (inside.length > 0) seen.add(real);
      return inside.flatMap((entry) => walk(entry, depth + 1));
    };
    return isPresent(folder) ? walk(folder, 0) : [];
  }

  /** Hands `use` the file's text, unless the same file was already read under this `role`. It returns why it was skipped. */
  async read(
    path: string,
    role: string,
    use: (text: string, real: string) => void | Promise<void>,
    { rules = this.#rules, required, base }: ReadOptions = {},
  ): Promise<string | undefined> {
    try {
      if (++this.#tried > MAX_DOCUMENTS || this.#characters > MAX_TOTAL_CHARACTERS) {
        throw new Error(`a run reads at most ${MAX_DOCUMENTS} such files, of ${MAX_TOTAL_CHARACTERS / MIB} MiB in all`);
      }
      const real = base ? await resolveInBase(path, rules, base) : resolveReadableLink(path, rules);
      if (this.#seen.has(`${role}\0${real}`)) return undefined;
      this.#seen.add(`${role}\0${real}`);
      const text = base
        ? (await base.readText(real, MAX_DOCUMENT_BYTES))!
        : decodeDocument(readRealFile(real, MAX_DOCUMENT_BYTES));
      this.#characters += text.length;
      await use(text, real);
      return undefined;
    } catch (error) {
      return this.#skip(path, error, required);
    }
  }

  #skip(path: string, error: unknown, required = false): string {
    const isBrokenLink = errorCode(error) === 'ENOENT' && isPresent(path);
    const problem = isBrokenLink
      ? 'it links to a path that does not exist; mend or remove the link'
      : describeFileError(error);
    const message = `Cannot use ${path}: ${problem.replace(/\.$/, '')}.`;
    if (required) throw new Failure('invalid_input', message);
    this.warn(path, `was skipped: ${problem}`);
    return message;
  }
}

async function resolveInBase(path: string, rules: ReadRules, base: BaseFiles): Promise<string> {
  const real = (await base.find(path))?.path;
  if (!real) throw new Error(`in ${base.name} it links to no file of the repository`);
  if (real !== path && !rules.mayRead(real))
    throw new Error(`in ${base.name} it links to ${real}, and ${NOT_READABLE}`);
  return real;
}

export function isMarkdown(path: string): boolean {
  return /^[^.].*\.md$/is.test(basename(path));
}
