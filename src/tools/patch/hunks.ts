// Applies the hunks of a patch to one text. Each goes to the first place that fits after the hunk before it.
import type { Secrets } from '../../core/secrets.ts';
import { Failure } from '../../protocol/failure.ts';
import { BOM } from '../files.ts';
import { explainMismatch } from '../mismatch.ts';
import { countBreaks, splitLines } from '../output.ts';
import type { Hunk } from './parse.ts';

/** The hunk's lines before or after the change. */
export function listSide({ lines }: Hunk, side: '-' | '+'): string[] {
  return lines.filter(({ sign }) => sign === ' ' || sign === side).map(({ text }) => text);
}

/** Gives the new text, and the line of the old text at which each hunk's change starts. Other lines stay as they are. */
export function applyHunks(content: string, hunks: Hunk[], secrets: Secrets): { text: string; places: number[] } {
  const bom = content.startsWith(BOM) ? BOM : '';
  const lines = splitLines(content.slice(bom.length));
  const endingAt = (at: number): string => ((lines[at] ?? lines.at(-1))?.endsWith('\r\n') ? '\r\n' : '\n');
  const lacksLastBreak = lines.length > 0 && !content.endsWith('\n');
  if (lacksLastBreak) lines[lines.length - 1] += endingAt(lines.length - 2);
  const pieces: string[] = [];
  const places: number[] = [];
  const finder = new HunkFinder(lines);
  let copied = 0;
  for (const hunk of hunks) {
    let at = finder.find(hunk, copied);
    if (at === undefined) throw notFound(content, hunk, copied, secrets);
    pieces.push(lines.slice(copied, at).join(''));
    const firstChange = hunk.lines.findIndex(({ sign }) => sign !== ' ');
    if (firstChange >= 0) places.push(at + firstChange + 1);
    for (const { sign, text } of hunk.lines) {
      if (sign === '+') pieces.push(text + endingAt(Math.max(0, at - 1)));
      else if (sign === ' ') pieces.push(lines[at++]!);
      else at++;
    }
    copied = at;
  }
  const text = bom + pieces.join('') + lines.slice(copied).join('');
  return { text: lacksLastBreak ? text.replace(/\r?\n$/, '') : text, places };
}

/** Searches whole lines as one string. White space at their ends is ignored, since a model cannot see it. */
class HunkFinder {
  readonly #lines: string[];
  readonly #text: string;
  /** Where each line's preceding line break is in that string. */
  readonly #offsets = [0];

  constructor(lines: string[]) {
    this.#lines = lines.map((line) => line.trimEnd());
    this.#text = `\n${this.#lines.join('\n')}\n`;
    for (const line of this.#lines) this.#offsets.push(this.#offsets.at(-1)! + line.length + 1);
  }

  /** The index of the hunk's first line, at or after `from`. */
  find(hunk: Hunk, from: number): number | undefined {
    let [start, afterAnchor] = [from, from];
    for (const anchor of hunk.anchors) {
      // Several hunks in one function may each name it, so an anchor may also lie before the last hunk.
      const found = this.#findAnchor(anchor, afterAnchor) ?? this.#findAnchor(anchor, 0);
      if (found === undefined) return undefined;
      [start, afterAnchor] = [Math.max(start, found), Math.max(afterAnchor, found + 1)];
    }
    const old = listSide(hunk, '-');
    if (old.length === 0) return hunk.anchors.length > 0 && !hunk.isAtEnd ? afterAnchor : this.#lines.length;
    const wanted = `\n${old.map((line) => line.trimEnd()).join('\n')}\n`;
    const offset = this.#offsets[start]!;
    const at = this.#text.indexOf(wanted, hunk.isAtEnd ? Math.max(offset, this.#text.length - wanted.length) : offset);
    return at < 0 ? undefined : start + countBreaks(this.#text.slice(offset, at));
  }

  /** A line that is the anchor is preferred to one that only holds it. */
  #findAnchor(anchor: string, from: number): number | undefined {
    let partial: number | undefined;
    for (let at = from; at < this.#lines.length; at++) {
      const line = this.#lines[at]!.trimStart();
      if (line === anchor) return at;
      if (line.includes(anchor)) partial ??= at;
    }
    return partial;
  }
}

function notFound(content: string, hunk: Hunk, from: number, secrets: Secrets): Failure {
  const missing = hunk.anchors.find((anchor) => !secrets.mask(content).includes(anchor));
  if (missing) return new Failure('tool_error', `No line holds "${missing}", which follows @@.`);
  const where = hunk.isAtEnd
    ? ' at its end'
    : hunk.anchors.length > 0
      ? ' after the @@ line'
      : from > 0
        ? ` after line ${from}`
        : '';
  const mismatch = explainMismatch(content, listSide(hunk, '-').join('\n'), secrets);
  return new Failure('tool_error', `The lines of a hunk are not in the file${where}. ${mismatch}`);
}
