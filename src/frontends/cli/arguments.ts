// Checks of the command line that its parser cannot make.
import { isUtf8 } from 'node:buffer';
import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { tryStat } from '../../runner/output-paths.ts';
import { orUndefined } from '../../util/errors.ts';

const MAX_NAMED = 5;

/** The index of the first argument that was not UTF-8, or -1. Node has put U+FFFD in it, so only /proc still knows. */
export function findNonUtf8(argv: string[]): number {
  if (!argv.some((word) => word.includes('\ufffd'))) return -1;
  const raw = orUndefined(() => readFileSync('/proc/self/cmdline', 'latin1').split('\0')) ?? [];
  return raw.slice(-argv.length - 1, -1).findIndex((word) => !isUtf8(Buffer.from(word, 'latin1')));
}

/** A warning for `-f a.txt b.txt` or `-f *.txt`, where all but the first file become words of the message. */
export function describeUnattached(
  argv: string[],
  words: string[],
  { dir = '.', file = [] }: { dir?: string; file?: readonly string[] },
): string | undefined {
  if (file.length === 0) return undefined;
  const later = new Set(argv.slice(argv.findIndex((word) => /^(-c*f|--file(=|$))/.test(word)) + 1));
  // The shell expands a pattern in the current folder, while -f starts from the workspace.
  const isFile = (word: string): boolean => [dir, '.'].some((base) => tryStat(resolve(base, word))?.isFile());
  const names = words.filter((word) => later.has(word) && !file.includes(word) && isFile(word));
  if (names.length === 0) return undefined;
  const more = names.length > MAX_NAMED ? ` and ${names.length - MAX_NAMED} more` : '';
  return `Taken as words of the message, and not attached: ${names.slice(0, MAX_NAMED).join(', ')}${more}. Put -f before each file to attach it.`;
}
