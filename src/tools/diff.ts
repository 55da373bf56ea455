import { head } from './truncate.ts';

const CONTEXT_LINES = 3;
/** The most context on each side, for files whose lines are very long. */
const CONTEXT_CHARACTERS = 1000;
/** Whole blocks compare far faster than their characters one by one. */
const BLOCK = 4096;

/** How many characters two texts share at their start, and how many more at their end. */
export function sharedEnds(a: string, b: string): [start: number, end: number] {
  const most = Math.min(a.length, b.length);
  const same = (inA: number, inB: number): boolean => a.slice(inA, inA + BLOCK) === b.slice(inB, inB + BLOCK);
  let start = 0;
  while (start + BLOCK <= most && same(start, start)) start += BLOCK;
  while (start < most && a.charCodeAt(start) === b.charCodeAt(start)) start++;
  let end = 0;
  while (end + BLOCK <= most - start && same(a.length - end - BLOCK, b.length - end - BLOCK)) end += BLOCK;
  while (end < most - start && a.charCodeAt(a.length - 1 - end) === b.charCodeAt(b.length - 1 - end)) end++;
  return [start, end];
}

export interface Diff {
  /** Null for a new file. */
  oldText: string | null;
  newText: string;
  /** The line on which both texts start. */
  line: number;
}

/** The changed lines with a little context, cut like any output. */
export function diffOf(before: string | null, after: string): Diff {
  if (before === null) return { oldText: null, newText: head(after), line: 1 };
  const [start, end] = sharedEnds(before, after);
  const above = before.slice(Math.max(0, start - CONTEXT_CHARACTERS), start).split('\n');
  const below = before.slice(before.length - end, before.length - end + CONTEXT_CHARACTERS).split('\n');
  const from = start - above.slice(-CONTEXT_LINES - 1).join('\n').length;
  const left = end - below.slice(0, CONTEXT_LINES + 1).join('\n').length;
  const part = (text: string): string => head(text.slice(from, text.length - Math.max(0, left - 1))).toWellFormed();
  let line = 1;
  for (let at = before.indexOf('\n'); at >= 0 && at < from; at = before.indexOf('\n', at + 1)) line++;
  return { oldText: part(before), newText: part(after), line };
}
