import type { Secrets } from '../core/secrets.ts';
import { countBreaks, head } from './output.ts';

const CONTEXT_LINES = 3;
/** The most context on each side, for files whose lines are very long. */
const CONTEXT_CHARACTERS = 1000;
/** Whole blocks compare far faster than their characters one by one. */
const BLOCK = 4096;
/** How much of the text on each side of an excerpt is searched for the rest of a key. */
const MASK_MARGIN = 32 * 1024;

function sharedStart(a: string, b: string): number {
  const most = Math.min(a.length, b.length);
  let start = 0;
  while (start + BLOCK <= most && a.slice(start, start + BLOCK) === b.slice(start, start + BLOCK)) start += BLOCK;
  while (start < most && a.charCodeAt(start) === b.charCodeAt(start)) start++;
  return start;
}

function sharedEnd(a: string, b: string): number {
  const most = Math.min(a.length, b.length);
  let end = 0;
  const block = (text: string): string => text.slice(text.length - end - BLOCK, text.length - end);
  while (end + BLOCK <= most && block(a) === block(b)) end += BLOCK;
  while (end < most && a.charCodeAt(a.length - 1 - end) === b.charCodeAt(b.length - 1 - end)) end++;
  return end;
}

/** How many characters two texts share at their start, and how many more at their end. */
export function sharedEnds(a: string, b: string): [start: number, end: number] {
  const start = sharedStart(a, b);
  return [start, sharedEnd(a.slice(start), b.slice(start))];
}

/** Masks an excerpt, given the text on each side. A key that crosses an end is masked, however little of it is inside. */
export function maskExcerpt(secrets: Secrets, before: string, excerpt: string, after: string): string {
  const [left, right] = [before.slice(-MASK_MARGIN), after.slice(0, MASK_MARGIN)];
  const masked = secrets.mask(left + excerpt + right);
  // A side that is masked on its own differs from the masked whole just where a key crosses into the excerpt.
  return masked.slice(sharedStart(masked, secrets.mask(left)), masked.length - sharedEnd(masked, secrets.mask(right)));
}

/** The changed part of a file, for a front end to show. */
export interface Diff {
  /** Null for a new file. */
  oldText: string | null;
  newText: string;
  /** The line on which both texts start. */
  line: number;
}

/** The changed lines with a little context, masked, and cut like any output. */
export function createDiff(before: string | null, after: string, secrets: Secrets): Diff {
  const excerpt = (text: string, from: number, to: number): string => {
    const kept = head(text.slice(from, to));
    return maskExcerpt(secrets, text.slice(0, from), kept, text.slice(from + kept.length)).toWellFormed();
  };
  if (before === null) return { oldText: null, newText: excerpt(after, 0, after.length), line: 1 };
  const [start, end] = sharedEnds(before, after);
  const above = before.slice(Math.max(0, start - CONTEXT_CHARACTERS), start).split('\n');
  const below = before.slice(before.length - end, before.length - end + CONTEXT_CHARACTERS).split('\n');
  const from = start - above.slice(-CONTEXT_LINES - 1).join('\n').length;
  const left = end - below.slice(0, CONTEXT_LINES + 1).join('\n').length;
  const part = (text: string): string => excerpt(text, from, text.length - Math.max(0, left - 1));
  const line = 1 + countBreaks(before.slice(0, from));
  return { oldText: part(before), newText: part(after), line };
}
