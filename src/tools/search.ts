import { isUtf8 } from 'node:buffer';
import { join, resolve } from 'node:path';
import { Failure } from '../protocol/failure.ts';
import { createQueue } from '../util/concurrency.ts';
import { isInside, findRepositoryRoot, shownPath } from '../util/paths.ts';
import { head, MAX_BYTES, MAX_LINES, NOT_UTF8_NOTE, withNote } from './output.ts';
import type { ToolContext, ToolResult } from './tool.ts';

/** Symlinks are not followed, so every result is a real path. */
const WALK = ['--no-config', '--no-messages', '--hidden', '--no-ignore-dot', '--null'];
/** These follow the caller's glob, since the last one wins. A line break in a name would pass for the end of a result. */
const SKIPPED = ['--glob=!.git', '--glob=!*\n*'];
const MAX_FILES = 1_000_000;
const MAX_SEARCHES = 8;
/** A glob names a place if its first part has no wildcard, as in `dist/*.js` or `run.log`. */
const NAMES_A_PLACE = /^(\.?\/)?[^*?{/]+(\/|$)/;

/** A search has up to two processes, with five pipes between them. */
const queue = createQueue(5, MAX_SEARCHES);

/** Bytes from ripgrep, one to a character. Names and lines need not be UTF-8, and stay distinct in this form. */
export type RawText = string;

/** Decodes ripgrep's bytes as UTF-8. */
export const decodeRawText = (raw: RawText): string => Buffer.from(raw, 'latin1').toString();

/** Waits for its turn, lets `find` add results, and returns them as the tool's output. */
export function runSearch(
  folder: string,
  context: ToolContext,
  find: (search: Search) => Promise<void>,
): Promise<ToolResult> {
  return queue(context.signal, async () => {
    const search = new Search(folder, context);
    await find(search);
    return { output: search.toString() };
  });
}

/** One call of `glob` or `grep`: the ripgrep processes that it runs in a folder, and the results that it keeps. */
export class Search {
  readonly #folder: string;
  readonly #context: ToolContext;
  readonly #notes = new Set<string>();
  #text = '';
  #count = 0;

  constructor(folder: string, context: ToolContext) {
    this.#folder = folder;
    this.#context = context;
  }

  /** Runs ripgrep and yields its records in batches. Leaving the loop ends the process. */
  async *ripgrep(args: string[], separator: string, stdin?: RawText): AsyncGenerator<RawText[]> {
    const { environment, signal } = this.#context;
    const { rgPath } = await import('@vscode/ripgrep');
    // This makes .gitignore count outside a repository. Inside one it would bring in the ignore files above its root.
    const ignoring = findRepositoryRoot(this.#folder) ? [] : ['--no-require-git'];
    signal.throwIfAborted();
    const ripgrep = await environment.startHelper({
      program: rgPath,
      args: [...WALK, ...ignoring, ...args, ...SKIPPED],
      cwd: this.#folder,
      stdio: [stdin === undefined ? 'ignore' : 'pipe', 'pipe', 'pipe'],
    });
    const stop = (): void => void ripgrep.stop();
    signal.addEventListener('abort', stop);
    const [input, output, errors] = ripgrep.stdio;
    let stderr = '';
    // A broken pipe is reported by the exit that comes with it.
    input?.on('error', () => {}).end(stdin!, 'latin1');
    errors!.setEncoding('utf8').on('data', (text: string) => (stderr = head(stderr + text)));
    try {
      signal.throwIfAborted();
      let rest = '';
      for await (const text of output!.setEncoding('latin1') as AsyncIterable<RawText>) {
        const records = text.split(separator);
        records[0] = rest + records[0];
        rest = records.pop()!;
        yield records;
      }
      await ripgrep.closed;
      const { code, signal: killedBy } = await ripgrep.exited;
      signal.throwIfAborted();
      // 1 is no match, and 2 with no stderr is a file that could not be opened.
      if (code === 2 && !stderr) this.#notes.add('Some files or folders could not be read, and were not searched.');
      else if (code !== 0 && code !== 1) {
        throw new Failure('tool_error', `The search failed: ${stderr.trim() || killedBy}`);
      }
    } finally {
      signal.removeEventListener('abort', stop);
      stop();
    }
  }

  /**
   * The files that a glob matches, and the arguments that make ripgrep reach them. Ignored files count only if no other
   * matches and the glob names a place. If it does not, a note says that there are some.
   */
  async matchFiles(glob: string): Promise<{ names: Set<RawText>; args: string[] }> {
    const { dir } = this.#context;
    const args = globArguments(dir, this.#folder, glob);
    // A glob overrides the ignore files, so what it finds is checked against the files that are not ignored.
    const unignored = await this.listFiles();
    const matching = [...(await this.listFiles(MAX_FILES, args))];
    const names = new Set(matching.filter((name) => unignored.has(name)));
    if (names.size > 0) return { names, args };
    const withIgnored = [...args, '--no-ignore'];
    if (NAMES_A_PLACE.test(glob)) return { names: await this.listFiles(MAX_FILES, withIgnored), args: withIgnored };
    const ignored = matching.sort().map((name) => join(this.#folder, decodeRawText(name)));
    const example = ignored.find((file) => this.#context.mayShow(file, this.#folder));
    if (example)
      this.note(`Only ignored files match, such as ${shownPath(dir, example)}. Give its path to include it.`);
    return { names, args };
  }

  async listFiles(maxFiles: number = MAX_FILES, args: string[] = []): Promise<Set<RawText>> {
    const names = new Set<RawText>();
    for await (const batch of this.ripgrep(['--files', ...args], '\0')) {
      for (const name of batch) names.add(name);
      if (names.size > maxFiles) {
        throw new Failure(
          'tool_error',
          `${this.#folder} holds more than ${maxFiles} files. Give a smaller folder as the path.`,
        );
      }
    }
    return names;
  }

  get full(): boolean {
    return this.#count > MAX_LINES || this.#text.length > MAX_BYTES;
  }

  /** Adds a line of output, unless the output is full. `source` is the record that the line was made from. */
  add(line: string, source: RawText): void {
    if (this.full) return;
    if (line.includes('\ufffd') && !isUtf8(Buffer.from(source, 'latin1'))) this.#notes.add(NOT_UTF8_NOTE);
    this.#text += `${line}\n`;
    this.#count++;
  }

  /** Adds a remark of ours after the results. */
  note(text: string): void {
    this.#notes.add(text);
  }

  toString(): string {
    const kept = head(this.#text);
    const more = kept.length < this.#text.length ? ['There is more: narrow the pattern or the path.'] : [];
    return [...this.#notes, ...more].reduce(withNote, kept.replace(/\n$/, '') || '[No matches.]');
  }
}

/**
 * Models also write `./src/*`, `/the/workspace/src/*`, `src/*` for a search in src, `*.ts,*.js`, and `app/[id]/*` for
 * a folder of that very name. No match would look like an answer, so each reading is tried.
 */
export function globArguments(dir: string, folder: string, glob: string): string[] {
  const readings = [glob, ...(glob.includes('{') ? [] : glob.split(/, ?/).filter(Boolean))].flatMap((each) => {
    const whole = resolve(dir, each);
    const fromFolder = isInside(folder, whole) && each.includes('/') ? [whole.slice(folder.length)] : [];
    return [each.replace(/^\.\//, '/'), ...fromFolder];
  });
  const all = readings.flatMap((each) => [each, each.replace(/[[\]]/g, '\\$&')]);
  return [...new Set(all)].map((each) => `--glob=${each}`);
}
