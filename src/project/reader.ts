import { readdirSync } from 'node:fs';
import { Failure } from '../protocol/failure.ts';
import { MIB } from '../util/bytes.ts';
import { errorCode } from '../util/errors.ts';
import { isPresent, decodeDocument, describeFileError } from '../util/files.ts';
import { shownPath } from '../util/paths.ts';
import { readRealFile } from '../util/real-files.ts';
import { resolveReadableLink } from './links.ts';
import type { ReadRules } from './types.ts';

export const MAX_DOCUMENT_BYTES = MIB;
const MAX_DOCUMENTS = 1000;
const MAX_TOTAL_CHARACTERS = 16 * MIB;
const MAX_WARNINGS = 50;

export interface ReadOptions {
  rules?: ReadRules;
  /** A fault fails the run. This is for the user's own files, which may hold restrictions. */
  required?: boolean;
}

/** Reads instructions, agents, commands and skills. One with a fault is skipped with a warning, unless it is required. */
export class DocumentReader {
  readonly warnings: string[] = [];
  readonly #rules: ReadRules;
  readonly #seen = new Set<string>();
  #tried = 0;
  #characters = 0;

  constructor(rules: ReadRules) {
    this.#rules = rules;
  }

  warn(path: string, problem: string): void {
    const shown = shownPath(this.#rules.dir, path);
    if (this.warnings.length < MAX_WARNINGS) this.warnings.push(`${shown} ${problem}.`);
    else this.warnings[MAX_WARNINGS] = 'More files have faults. Mend these to see the rest.';
  }

  /** The paths in a folder, sorted. One that is not there is empty. */
  list(folder: string, { required }: ReadOptions = {}): string[] {
    try {
      const names = isPresent(folder) ? readdirSync(resolveReadableLink(folder, this.#rules)) : [];
      return names.sort().map((name) => `${folder}/${name}`);
    } catch (error) {
      if (errorCode(error) !== 'ENOTDIR') this.#skip(folder, error, required);
      return [];
    }
  }

  /** Hands `use` the file's text, unless the same file was already read under this `role`. It returns why it was skipped. */
  async read(
    path: string,
    role: string,
    use: (text: string, real: string) => void | Promise<void>,
    { rules = this.#rules, required }: ReadOptions = {},
  ): Promise<string | undefined> {
    try {
      if (++this.#tried > MAX_DOCUMENTS || this.#characters > MAX_TOTAL_CHARACTERS) {
        throw new Error(`a run reads at most ${MAX_DOCUMENTS} such files, of ${MAX_TOTAL_CHARACTERS / MIB} MiB in all`);
      }
      const real = resolveReadableLink(path, rules);
      if (this.#seen.has(`${role}\0${real}`)) return undefined;
      this.#seen.add(`${role}\0${real}`);
      const text = decodeDocument(readRealFile(real, MAX_DOCUMENT_BYTES));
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
