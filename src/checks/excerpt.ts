// Picks the useful part of a command's output: where it first reports failures, and its end.
import { asInTerminal } from '../util/command-text.ts';
import { reportsFailure } from '../util/failure-lines.ts';
import { clip, plural } from '../util/text.ts';

const MAX_LENGTH = 16_000;
const MAX_LINE_LENGTH = 1000;
const [LINES_BEFORE, LINES_AFTER] = [2, 20];

/** Keys must be masked first, since this cuts lines. */
export function excerptOutput(output: string): string {
  const lines = asInTerminal(output)
    .split('\n')
    .map((line) => clip(line.trimEnd(), MAX_LINE_LENGTH));
  const kept = new Set<number>();
  let length = 0;
  const keep = (at: number, limit: number): boolean => {
    if (kept.has(at) || lines[at] === undefined) return true;
    if (length + lines[at].length >= limit) return false;
    length += lines[at].length + 1;
    kept.add(at);
    return true;
  };
  const keepEnd = (limit: number): void => {
    for (let at = lines.length - 1; at >= 0 && keep(at, limit);) at--;
  };

  keepEnd(MAX_LENGTH / 3);
  for (let at = 0, hasRoom = true; at < lines.length && hasRoom; at++) {
    if (!reportsFailure(lines[at]!)) continue;
    for (let near = at - LINES_BEFORE; near <= at + LINES_AFTER && hasRoom; near++) hasRoom = keep(near, MAX_LENGTH);
  }
  keepEnd(MAX_LENGTH);
  return [...kept]
    .toSorted((a, b) => a - b)
    .flatMap((at, place, all) => {
      const gap = at - (all[place - 1] ?? -1) - 1;
      return gap > 0 ? [`[${plural(gap, 'line')} left out]`, lines[at]] : [lines[at]];
    })
    .join('\n');
}
