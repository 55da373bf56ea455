import { resolve } from 'node:path';
import { Failure } from '../contract/failure.ts';
import { isInside, repositoryOf } from '../permissions/paths.ts';
import { head, MAX_BYTES, MAX_LINES, withNote } from './truncate.ts';

/** Symlinks are not followed, so every result is a real path. */
const WALK = ['--no-config', '--no-messages', '--hidden', '--no-ignore-dot', '--null'];
/** After the caller's glob, since the last one wins. A line break in a name would pass for the end of a result. */
const SKIPPED = ['--glob=!.git', '--glob=!*\n*'];

/** Runs ripgrep in a folder and yields its records in batches. Leaving the loop ends the search. */
export async function* ripgrep(
  folder: string,
  args: string[],
  separator: string,
  signal: AbortSignal,
): AsyncGenerator<string[]> {
  const [{ spawn }, { rgPath }] = await Promise.all([import('node:child_process'), import('@vscode/ripgrep')]);
  // This makes .gitignore count outside a repository. Inside one it would bring in the ignore files above its root.
  const ignoring = repositoryOf(folder) ? [] : ['--no-require-git'];
  const child = spawn(rgPath, [...WALK, ...ignoring, ...args, ...SKIPPED], {
    cwd: folder,
    env: {},
    signal,
    stdio: 'pipe',
  });
  let complaint = '';
  const closed = new Promise((resolve) => child.on('close', resolve));
  child.on('error', (error) => (complaint = error.message));
  child.stderr.setEncoding('utf8').on('data', (text: string) => (complaint = head(complaint + text)));
  try {
    let rest = '';
    for await (const text of child.stdout.setEncoding('utf8')) {
      const records = `${rest}${text}`.split(separator);
      rest = records.pop()!;
      yield records;
    }
    const code = await closed;
    signal.throwIfAborted();
    // 1 is no match, and 2 with no complaint is a file that could not be opened.
    if (code !== 0 && code !== 1 && (complaint || code !== 2)) {
      throw new Failure('tool_error', `The search failed: ${complaint.trim() || child.signalCode}`);
    }
  } finally {
    child.kill();
  }
}

/** The files beneath a folder, relative to it. A glob overrides the ignore files, so only a plain listing obeys them. */
export async function listFiles(folder: string, signal: AbortSignal, globs: string[] = []): Promise<string[]> {
  const batches = [];
  for await (const batch of ripgrep(folder, ['--files', ...globs], '\0', signal)) batches.push(batch);
  return batches.flat();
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

/** Takes results until the output is full. */
export class Results {
  #text = '';
  #count = 0;

  get full(): boolean {
    return this.#count > MAX_LINES || this.#text.length > MAX_BYTES;
  }

  add(line: string): void {
    this.#text += `${line}\n`;
    this.#count++;
  }

  toString(): string {
    const kept = head(this.#text);
    if (kept.length < this.#text.length) return withNote(kept, 'There is more: narrow the pattern or the path.');
    return kept.slice(0, -1) || '[No matches.]';
  }
}
